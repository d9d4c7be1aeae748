#include "oci-run/user.h"

#include "base/auto.h"
#include "base/option.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DATABASE_SIZE_MAX (16 * MIB)

DEFINE_AUTO(FILE *, fclose)

/* Returns NULL if there is no such plain file. No link leads out of the root. */
static FILE *open_database(const char *root, const char *name)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	AUTO(close) int folder = open(root, O_PATH | O_CLOEXEC);
	AUTO(close) int file = (int)syscall(SYS_openat2, folder, name, &how, sizeof(how));
	char path[NAME_MAX];
	struct stat status;

	if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (size_t)status.st_size > DATABASE_SIZE_MAX)
		return NULL;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return fopen(path, "re");
}

static bool is_number(const char *text, uint32_t *id)
{
	return id_parse(text, id, &(struct error){ 0 }) == 0;
}

/* A number that no entry has is its own group too. */
static int find_user(const char *name, const char *root, struct oci_process *process,
		     struct error *error)
{
	AUTO(fclose) FILE *users = open_database(root, "/etc/passwd");
	bool numeric = is_number(name, &process->uid);

	for (const struct passwd *entry; users && (entry = fgetpwent(users));) {
		if (numeric ? entry->pw_uid != process->uid : strcmp(entry->pw_name, name) != 0)
			continue;
		process->uid = entry->pw_uid;
		process->gid = entry->pw_gid;
		return 0;
	}
	process->gid = process->uid;
	return numeric ? 0 : error_set(error, -EINVAL, "no user \"%s\" in /etc/passwd", name);
}

static int find_group(const char *name, const char *root, uint32_t *gid, struct error *error)
{
	if (is_number(name, gid))
		return 0;

	AUTO(fclose) FILE *groups = open_database(root, "/etc/group");

	for (const struct group *entry; groups && (entry = fgetgrent(groups));) {
		if (strcmp(entry->gr_name, name) == 0) {
			*gid = entry->gr_gid;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "no group \"%s\" in /etc/group", name);
}

int user_apply(const char *text, const char *root, struct oci_process *process, struct error *error)
{
	AUTO(free) char *user = strndup(text, strcspn(text, ":"));
	const char *colon = strchr(text, ':');
	int result = user ? find_user(user, root, process, error) : -ENOMEM;

	if (result == 0 && colon)
		result = find_group(colon + 1, root, &process->gid, error);
	process->group_count = 0;
	return result < 0 ? error_wrap(error, result, "--user") : 0;
}
