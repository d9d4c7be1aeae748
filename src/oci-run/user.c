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
#define LINE_SIZE_MAX (256 * KIB)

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

/* Stores the entry's name for the caller to free, if there is one. Otherwise the group is left. */
static int find_user(const char *name, const char *root, struct oci_process *process, char **found,
		     struct error *error)
{
	AUTO(fclose) FILE *users = open_database(root, "/etc/passwd");
	bool numeric = is_number(name, &process->uid);
	struct passwd entry, *next;
	char line[LINE_SIZE_MAX];

	while (users && fgetpwent_r(users, &entry, line, sizeof(line), &next) == 0) {
		if (numeric ? entry.pw_uid != process->uid : strcmp(entry.pw_name, name) != 0)
			continue;
		process->uid = entry.pw_uid;
		process->gid = entry.pw_gid;
		*found = strdup(entry.pw_name);
		return *found ? 0 : -ENOMEM;
	}
	return numeric ? 0 : error_set(error, -EINVAL, "no user \"%s\" in /etc/passwd", name);
}

static int find_group(const char *name, const char *root, uint32_t *gid, struct error *error)
{
	if (is_number(name, gid))
		return 0;

	AUTO(fclose) FILE *groups = open_database(root, "/etc/group");
	struct group entry, *next;
	char line[LINE_SIZE_MAX];

	while (groups && fgetgrent_r(groups, &entry, line, sizeof(line), &next) == 0) {
		if (strcmp(entry.gr_name, name) == 0) {
			*gid = entry.gr_gid;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "no group \"%s\" in /etc/group", name);
}

static int add_group(struct oci_process *process, uint32_t gid)
{
	uint32_t *groups = reallocarray(process->groups, process->group_count + 1, sizeof(gid));

	if (!groups)
		return -ENOMEM;
	process->groups = groups;
	groups[process->group_count++] = gid;
	return 0;
}

static int add_memberships(const char *name, const char *root, struct oci_process *process)
{
	AUTO(fclose) FILE *groups = open_database(root, "/etc/group");
	struct group entry, *next;
	char line[LINE_SIZE_MAX];
	int result = 0;

	while (result == 0 && groups && process->group_count < NGROUPS_MAX &&
	       fgetgrent_r(groups, &entry, line, sizeof(line), &next) == 0) {
		char **member = entry.gr_mem;

		while (*member && strcmp(*member, name) != 0)
			member++;
		result = *member ? add_group(process, entry.gr_gid) : 0;
	}
	return result;
}

static int apply(const char *text, const char *root, bool in_image, struct oci_process *process,
		 struct error *error)
{
	AUTO(free) char *user = strndup(text, strcspn(text, ":"));
	AUTO(free) char *name = NULL;
	const char *colon = strchr(text, ':');
	int result = user ? find_user(user, root, process, &name, error) : -ENOMEM;

	process->group_count = 0;
	if (result < 0 || colon)
		return result ?: find_group(colon + 1, root, &process->gid, error);
	if (!name)
		process->gid = in_image ? 0 : process->uid;
	return name && in_image ? add_memberships(name, root, process) : 0;
}

int user_apply(const char *text, const char *root, struct oci_process *process, struct error *error)
{
	return apply(text, root, false, process, error);
}

int user_apply_in_image(const char *text, const char *root, struct oci_process *process,
			struct error *error)
{
	return apply(text, root, true, process, error);
}
