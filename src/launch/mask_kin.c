/* The kin of the files that are masked: earlier logs beside the log, and other hard links. Looking
 * for them takes time, so it is done only where one can be within a grant. */
#include "launch/mask.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/parts.h"
#include "base/auto.h"
#include "launch/grant.h"
#include "launch/hostroot.h"
#include "policy/settings.h"

#define LOG_OPENING "{\"seq\":0,\"type\":\"start\""

static bool is_granted(const struct grants *grants, const char *path)
{
	for (const struct grant *grant = grants->items; grant < grants->items + grants->count;
	     grant++)
		for (size_t i = 0; i < grant->sources.count; i++)
			if (mask_path_below(path, grant->sources.items[i]))
				return true;
	return false;
}

static bool is_log(const char *path)
{
	char opening[sizeof(LOG_OPENING)] = "";
	AUTO(close) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	return fd >= 0 && pread(fd, opening, strlen(LOG_OPENING), 0) > 0 &&
	       strcmp(opening, LOG_OPENING) == 0;
}

/* Whether `name` is `log`, or any ID.jsonl if that is NULL, with or without an ending after it. */
static bool is_named_after(const char *name, const char *log)
{
	if (!log)
		return strstr(name, ".jsonl");
	return strncmp(name, log, strlen(log)) == 0 && name[strlen(log)] == '.';
}

static int add_logs_in(struct strv *masked, const char *folder, const char *log)
{
	DIR *listing = opendir(folder);
	char path[PATH_MAX];
	int result = listing || errno == EACCES || errno == ENOENT || errno == ENOTDIR ? 0 : -errno;

	for (struct dirent *entry; listing && result == 0 && (entry = readdir(listing));) {
		snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name);
		if (is_named_after(entry->d_name, log) && !strv_contains(masked, path) &&
		    (fnmatch("*" PARTS_SUFFIX, entry->d_name, 0) == 0 || is_log(path)))
			result = strv_add(masked, path);
	}
	if (listing)
		closedir(listing);
	return result;
}

static int add_earlier_logs(struct grants *grants, const char *audit)
{
	AUTO(free) char *folder = realpath(audit, NULL);
	char *log = NULL;
	struct stat status;

	if (!folder || stat(folder, &status) < 0)
		return 0;
	if (S_ISREG(status.st_mode)) {
		log = strrchr(folder, '/');
		*log++ = '\0';
	} else if (!S_ISDIR(status.st_mode)) {
		return 0;
	}
	if (!is_granted(grants, folder))
		return 0;

	/* oci-run --from puts the logs of a sandbox's heirs there. */
	char heirs[PATH_MAX];
	int result = add_logs_in(&grants->masked, *folder ? folder : "/", log);

	snprintf(heirs, sizeof(heirs), "%s/%s.d", folder, log ?: "");
	return result < 0 || !log ? result : add_logs_in(&grants->masked, heirs, NULL);
}

/* The sandbox that wrote an inherited log could not read those beside it, and nor may its heir. */
static int add_beside_inherited(struct grants *grants, const char *path)
{
	AUTO(free) char *folder = strdup(path);

	if (!folder || !is_granted(grants, path) || !is_log(path))
		return folder ? 0 : -ENOMEM;
	return add_earlier_logs(grants, path) ?: add_earlier_logs(grants, dirname(folder));
}

/* A file with several names, and how many of them are still to be found. */
struct hunt {
	struct stat file;
	dev_t folder_device; /* on overlayfs it is not the file's */
	nlink_t missing;
};

static int add_links_below(struct strv *masked, char *source, struct hunt *hunt)
{
	FTS *walk = fts_open((char *[]){ source, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	int result = walk ? 0 : -errno;

	for (FTSENT *entry; result == 0 && hunt->missing && (entry = fts_read(walk));) {
		const struct stat *found = entry->fts_statp;

		if (entry->fts_info == FTS_D && entry->fts_level > 0 &&
		    found->st_dev != hunt->folder_device &&
		    found->st_dev != entry->fts_parent->fts_statp->st_dev)
			fts_set(walk, entry, FTS_SKIP);
		if (entry->fts_info == FTS_F && found->st_ino == hunt->file.st_ino &&
		    found->st_dev == hunt->file.st_dev && !strv_contains(masked, entry->fts_path)) {
			result = strv_add(masked, entry->fts_path);
			hunt->missing--;
		}
	}
	if (walk)
		fts_close(walk);
	return result;
}

static int add_links(struct grants *grants, const char *path)
{
	char parent[PATH_MAX];
	struct stat folder;
	struct hunt hunt;
	int result = 0;

	snprintf(parent, sizeof(parent), "%s", path);
	if (stat(path, &hunt.file) < 0 || !S_ISREG(hunt.file.st_mode) || hunt.file.st_nlink < 2 ||
	    stat(dirname(parent), &folder) < 0)
		return 0;
	hunt.folder_device = folder.st_dev;
	hunt.missing = hunt.file.st_nlink - 1;
	for (const struct grant *grant = grants->items; grant < grants->items + grants->count;
	     grant++)
		for (size_t i = 0; result == 0 && i < grant->sources.count; i++)
			result = add_links_below(&grants->masked, grant->sources.items[i], &hunt);
	return result;
}

/* These are masked at every start in the default root, which must never wait for a search. */
static bool is_system_file(const char *path)
{
	for (size_t i = 0; hostroot_private[i]; i++)
		if (strcmp(path, hostroot_private[i]) == 0)
			return true;
	return false;
}

int masks_add_kin(struct grants *grants, struct error *error)
{
	const struct settings *settings = grants->request->settings;
	bool has_own_file = settings->audit && !grants->request->extras.lent[LENT_LOG];
	int result = has_own_file ? add_earlier_logs(grants, settings->audit) : 0;

	if (result < 0)
		return error_wrap(error, result, "cannot look for earlier logs beside %s",
				  settings->audit);
	for (size_t i = 0; i < settings->masks.count; i++) {
		result = add_beside_inherited(grants, settings->masks.items[i]);
		if (result < 0)
			return error_wrap(error, result, "cannot look for earlier logs beside %s",
					  settings->masks.items[i]);
	}
	for (size_t i = 0, count = grants->masked.count; i < count; i++) {
		result = is_system_file(grants->masked.items[i])
				 ? 0
				 : add_links(grants, grants->masked.items[i]);
		if (result < 0)
			return error_wrap(error, result, "cannot look for the other names of %s",
					  grants->masked.items[i]);
	}
	return 0;
}
