#include "control/identity.h"

#include "kernel/task.h"
#include "kernel/uio.h"
#include "vfs/file.h"
#include "vfs/open.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define PASSWD_SIZE_MAX MIB
#define PASSWD_CHUNK (2 * PAGE_SIZE)

enum passwd_field {
	PASSWD_UID = 2,
	PASSWD_HOME = 5,
	PASSWD_FIELDS
};

struct cred *identity_cred(const struct process_spec *spec)
{
	const struct process_numbers *numbers = &spec->numbers;
	struct cred *cred = cred_new(numbers->uid, numbers->gid);

	if (!cred || cred_set_groups(cred, spec->groups.bytes, spec->groups.size / sizeof(gid_t))) {
		cred_put(cred);
		return NULL;
	}
	cred->cap_bounding = numbers->bounding & CRED_CAPS_ALL;
	cred->cap_permitted = numbers->permitted & CRED_CAPS_ALL;
	cred->cap_effective = numbers->effective & cred->cap_permitted;
	cred->cap_inheritable = numbers->inheritable & CRED_CAPS_ALL;
	cred->cap_ambient = numbers->ambient & cred->cap_permitted & cred->cap_inheritable;
	cred->no_new_privs = numbers->no_new_privileges;
	return cred;
}

void identity_apply_limits(struct task *task, const struct process_numbers *numbers)
{
	struct process *process = task->process;

	for (size_t i = 0; i < ARRAY_SIZE(numbers->rlimits); i++)
		if (numbers->rlimits[i].set)
			process->limits[i] = (struct rlimit){ numbers->rlimits[i].soft,
							      numbers->rlimits[i].hard };
	process->oom_score_adj = numbers->oom_score_adj;
	task->sched.nice = numbers->nice;
}

/* The file is the guest's to replace, so it is opened only if it cannot make the reader wait. */
static void read_passwd(struct task *task, struct buffer *text)
{
	AUTO(path_put) struct path path = { 0 };
	AUTO(file_put) struct file *file = NULL;

	if (path_lookup(task, AT_FDCWD, "/etc/passwd", LOOKUP_FOLLOW, &path) < 0 ||
	    !S_ISREG(path_inode(&path)->attr.mode) || path_open(task, &path, O_RDONLY, &file) < 0)
		return;
	for (void *room; (room = buffer_reserve(text, PASSWD_CHUNK));) {
		struct uio chunk = uio_local(room, PASSWD_CHUNK);
		long size = file_read(task, file, &chunk);

		if (size <= 0)
			return;
		buffer_commit(text, size);
	}
}

static const char *find_home(char *passwd, uid_t uid)
{
	for (char *line; (line = strsep(&passwd, "\n"));) {
		const char *fields[PASSWD_FIELDS];

		for (size_t i = 0; i < PASSWD_FIELDS; i++)
			fields[i] = strsep(&line, ":");
		if (fields[PASSWD_HOME] && *fields[PASSWD_UID] &&
		    strtoul(fields[PASSWD_UID], NULL, DECIMAL) == uid)
			return fields[PASSWD_HOME];
	}
	return "/";
}

int identity_complete_environment(struct task *task, struct strv *environment,
				  const struct strv *more)
{
	AUTO(buffer_fini) struct buffer passwd = { .limit = PASSWD_SIZE_MAX };

	for (size_t i = 0; i < more->count; i++) {
		const char *value = strchr(more->items[i], '=');
		AUTO(free)
		char *key = value ? strndup(more->items[i], value - more->items[i]) : NULL;

		if (!key || strv_assign(environment, key, value + 1) < 0)
			return -ENOMEM;
	}
	if (*(strv_lookup(environment, "HOME") ?: ""))
		return 0;
	read_passwd(task, &passwd);
	return strv_assign(environment, "HOME",
			   find_home(passwd.size ? passwd.data : NULL, task->cred->uid));
}
