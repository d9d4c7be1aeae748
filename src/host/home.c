#include "host/home.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/hostfile.h"
#include "oci/path.h"
#include "oci/state.h"

#define SYSTEM_ROOT "/var/lib/picket"
/* No container can have this id. */
#define WITHIN_STATE_ROOT "@data"
#define HOMES "sandboxes"
#define WORK_PREFIX "work."
#define MAKE_ATTEMPTS 8

static bool is_own_folder(const char *path)
{
	struct stat status;

	return path && path[0] == '/' && stat(path, &status) == 0 && status.st_uid == geteuid();
}

char *home_default_root(const char *state_root)
{
	const char *state = secure_getenv("XDG_STATE_HOME");
	const char *home = secure_getenv("HOME");
	char *root;

	if (state_root)
		return oci_path_join(state_root, WITHIN_STATE_ROOT);
	if (hostfile_is_host_root())
		return strdup(SYSTEM_ROOT);
	if (state && state[0] == '/')
		return oci_path_join(state, "picket");
	if (is_own_folder(home))
		return oci_path_join(home, ".local/state/picket");
	return asprintf(&root, "/var/tmp/picket-%u", geteuid()) < 0 ? NULL : root;
}

char *home_path(const char *data_root, const char *id)
{
	AUTO(free) char *here = data_root[0] == '/' ? strdup("/") : getcwd(NULL, 0);
	AUTO(free) char *root = here ? oci_path_join(here, data_root) : NULL;
	char *path;

	return root && asprintf(&path, "%s/" HOMES "/%s", root, id) >= 0 ? path : NULL;
}

int home_list(const char *data_root, struct strv *ids, struct error *error)
{
	AUTO(free) char *homes = oci_path_join(data_root, HOMES);

	return homes ? oci_state_list(homes, ids, error) : -ENOMEM;
}

/* Anyone can make a name in /var/tmp first, and a setup says what a sandbox is granted. */
static bool is_strangers(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && status.st_uid != geteuid() && status.st_uid != 0;
}

static bool has_strangers_root(const char *home)
{
	AUTO(free) char *path = strdup(home);

	return !path || is_strangers(path) || is_strangers(dirname(path)) ||
	       is_strangers(dirname(path));
}

int home_make(const char *home, struct error *error)
{
	AUTO(free) char *homes = strndup(home, strrchr(home, '/') - home);
	int result = -ENOENT;

	if (!homes)
		return -ENOMEM;
	/* The removal of another home takes the folders above it along, if they are empty. */
	for (int attempt = 0; result == -ENOENT && attempt < MAKE_ATTEMPTS; attempt++) {
		result = hostfile_make_folders(homes, S_IRWXU);
		if (result == 0 && !hostfile_is_host_root() && has_strangers_root(home))
			return error_set(error, -EPERM,
					 "%s belongs to another user; choose another --data-root",
					 homes);
		result = result ?: mkdir(home, S_IRWXU) < 0 ? -errno : 0;
	}
	if (result == -EEXIST)
		return error_raise(error, ERROR_EXISTS, "another sandbox has its files in %s",
				   home);
	if (result < 0)
		return error_wrap(error, result, "cannot make %s (--data-root chooses the place)",
				  home);
	return 0;
}

int home_hold(const char *home, bool first)
{
	AUTO(close) int folder = open(home, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (folder < 0)
		return -errno;
	if (!hostfile_is_host_root() && has_strangers_root(home))
		return -EPERM;
	if (first && flock(folder, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK ? -EBUSY : -errno;
	return TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) < 0 ? -errno : fd_take(&folder);
}

int home_add_work_folder(const char *home, char **work_folder, struct error *error)
{
	AUTO(free) char *path = oci_path_join(home, WORK_PREFIX "XXXXXX");

	if (!path || !mkdtemp(path))
		return error_errno(error, "cannot make a folder in %s", home);
	*work_folder = TAKE(path);
	return 0;
}

void home_keep_only(const char *home, const char *work_folder)
{
	DIR *folder = opendir(home);

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		AUTO(free) char *path = oci_path_join(home, entry->d_name);

		if (path && strncmp(entry->d_name, WORK_PREFIX, strlen(WORK_PREFIX)) == 0 &&
		    strcmp(entry->d_name, strrchr(work_folder, '/') + 1) != 0)
			hostfile_remove_tree(path);
	}
	if (folder)
		closedir(folder);
}

/* The setup goes first, so that what an interrupted removal leaves cannot pass for whole. */
int home_remove(const char *home, bool done_with, struct error *error)
{
	AUTO(close) int held = home_hold(home, !done_with);
	AUTO(free) char *above = strdup(home);

	if (held == -EBUSY)
		return error_raise(error, ERROR_WRONG_STATUS, "%s is in use", home);
	if (held == -ENOENT)
		return 0;

	int result = held < 0						    ? held
		     : unlinkat(held, HOME_SETUP, 0) < 0 && errno != ENOENT ? -errno
									    : 0;
	result = result ?: hostfile_remove_tree(home);
	if (result < 0)
		return error_wrap(error, result, "cannot remove %s", home);
	if (above && rmdir(dirname(above)) == 0 &&
	    strcmp(strrchr(dirname(above), '/') + 1, WITHIN_STATE_ROOT) == 0)
		rmdir(above);
	return 0;
}
