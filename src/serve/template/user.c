#include "serve/template/user.h"

#include <fcntl.h>
#include <sys/stat.h>

#define ID_FIRST 1000
#define ID_LAST 2999
#define USER_NAME_MAX 32
#define USER_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define SUDOERS "/etc/sudoers"
#define SUDOERS_FOLDER "/etc/sudoers.d"
#define MODE_FOLDER 0755
#define MODE_TABLE 0644
#define MODE_SUDOERS 0440

/* `owner` is NULL for root. */
static long folder_ensure(struct sandbox_files *files, const char *path,
			  const struct oci_process *owner)
{
	long result = FILES_CALL(files, mkdirat, NUMBER(AT_FDCWD), TEXT(path), NUMBER(MODE_FOLDER));

	if (result == 0 && owner)
		result = FILES_CALL(files, fchownat, NUMBER(AT_FDCWD), TEXT(path),
				    NUMBER(owner->uid), NUMBER(owner->gid));
	return result == -EEXIST ? 0 : result;
}

int folders_ensure(struct sandbox_files *files, const char *path, const struct oci_process *owner,
		   struct error *error)
{
	long result = 0;

	for (const char *end = path; result == 0 && *end;) {
		end = strchrnul(end + 1, '/');

		AUTO(free) char *above = strndup(path, end - path);

		result = above ? folder_ensure(files, above, owner) : -ENOMEM;
	}
	return result < 0 ? error_wrap(error, (int)result, "cannot make %s", path) : 0;
}

/* A file that is empty or missing gets `first` before the line. */
static int append_line(struct sandbox_files *files, const char *path, mode_t mode,
		       const char *first, const struct buffer *line, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	long fd = FILES_CALL(files, openat, NUMBER(AT_FDCWD), TEXT(path),
			     NUMBER(O_RDWR | O_CREAT | O_NONBLOCK), NUMBER(mode));
	long size = fd < 0 ? fd : FILES_CALL(files, lseek, NUMBER(fd), NUMBER(0), NUMBER(SEEK_END));
	char last = '\n';
	long result =
		size > 0 ? FILES_CALL(files, pread64, NUMBER(fd), ROOM(&last, 1), NUMBER(size - 1))
			 : size;

	buffer_printf(&text, "%s%s\n",
		      size == 0	     ? first
		      : last == '\n' ? ""
				     : "\n",
		      line->data ?: "");
	if (text.failed || line->failed)
		return -ENOMEM;
	if (result >= 0)
		result = FILES_CALL(files, pwrite64, NUMBER(fd), BYTES(text.data, text.size),
				    NUMBER(text.size), NUMBER(size));
	if (result == (long)text.size)
		return 0;
	return error_wrap(error, result < 0 ? (int)result : -ENOSPC, "cannot add to %s", path);
}

/* Returns 1 or 0, or a negative errno. */
static int is_id_taken(const struct workshop *workshop, uint32_t id, struct error *error)
{
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;
	AUTO(free) char *group = NULL;
	char number[sizeof("4294967295")];

	snprintf(number, sizeof(number), "%u", id);

	int result = workshop_act(workshop, number, &actor, error)
			     ?: sandbox_name_group(&workshop->server->host, workshop->instance->id,
						   id, &group, error);

	return result ?: *actor.account.name || (group && *group);
}

static int choose_id(const struct workshop *workshop, uint32_t *id, struct error *error)
{
	for (*id = ID_FIRST; *id <= ID_LAST; ++*id) {
		int result = is_id_taken(workshop, *id, error);

		if (result <= 0)
			return result;
	}
	return error_raise(error, ERROR_INVALID, "every id from %d to %d is taken", ID_FIRST,
			   ID_LAST);
}

/* A group of that name may be there without its user. */
static int group_ensure(const struct workshop *workshop, struct sandbox_files *files,
			const char *name, uint32_t *gid, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	struct oci_process process = { 0 };

	buffer_printf(&text, "0:%s", name);

	bool is_there = !text.failed &&
			sandbox_find_user(&workshop->server->host, workshop->instance->id,
					  text.data, false, &process, &(struct error){ 0 }) == 0;

	*gid = is_there ? process.gid : *gid;
	oci_process_fini(&process);
	buffer_clear(&text);
	buffer_printf(&text, "%s:x:%u:", name, *gid);
	return is_there ? 0
			: append_line(files, "/etc/group", MODE_TABLE, "root:x:0:\n", &text, error);
}

static bool exists(struct sandbox_files *files, const char *path)
{
	struct stat status;

	return FILES_CALL(files, newfstatat, NUMBER(AT_FDCWD), TEXT(path), RECORD(&status)) == 0;
}

/* The default root has the host's sudo, but hides its rules. Where there is no sudo, the main file
 * is left for its package to bring. */
static int grant_sudo(struct sandbox_files *files, const char *name, struct error *error)
{
	AUTO(buffer_fini) struct buffer line = { 0 };
	int result = folders_ensure(files, SUDOERS_FOLDER, NULL, error);

	buffer_add_text(&line, "@includedir " SUDOERS_FOLDER);
	if (result == 0 && exists(files, "/usr/bin/sudo") && !exists(files, SUDOERS))
		result = append_line(files, SUDOERS, MODE_SUDOERS, "root ALL=(ALL:ALL) ALL\n",
				     &line, error);
	buffer_clear(&line);
	buffer_printf(&line, "\"%s\" ALL=(ALL:ALL) NOPASSWD: ALL", name);
	return result
		       ?: append_line(files, SUDOERS_FOLDER "/picket", MODE_SUDOERS, "", &line,
				      error);
}

/* With * for a password, PAM looks for no line in /etc/shadow, which may be masked. */
static int user_add(const struct workshop *workshop, struct sandbox_files *files, const char *name,
		    struct error *error)
{
	AUTO(buffer_fini) struct buffer account = { 0 };
	size_t length = strspn(name, USER_LETTERS);
	uint32_t uid;

	if (name[length] || length > USER_NAME_MAX || *name == '-')
		return error_raise(error, ERROR_INVALID,
				   "a new user's name is up to %d letters, digits, _ and -",
				   USER_NAME_MAX);

	int result = choose_id(workshop, &uid, error) ?: grant_sudo(files, name, error)
		?: folders_ensure(files, "/home", NULL, error);
	uint32_t gid = uid;

	result = result ?: group_ensure(workshop, files, name, &gid, error);
	buffer_printf(&account, "%s:*:%u:%u::/home/%s:/bin/bash", name, uid, gid, name);
	return result
		       ?: append_line(files, "/etc/passwd", MODE_TABLE,
				      "root:*:0:0::/root:/bin/sh\n", &account, error);
}

int user_ensure(struct workshop *workshop, const char *name, struct error *error)
{
	AUTO(sandbox_files_close) struct sandbox_files files = { 0 };
	AUTO(actor_fini) struct actor before = ACTOR_INIT;
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;
	int result = workshop_files(workshop, &files, error);

	if (result == 0 && workshop_act(workshop, name, &before, &(struct error){ 0 }) < 0)
		result = user_add(workshop, &files, name, error);
	result = result ?: workshop_act(workshop, name, &actor, error);
	if (result == 0 && *actor.account.home == '/')
		result = folders_ensure(&files, actor.account.home, &actor.state.process, error);
	return result < 0 ? error_wrap(error, result, "the user %.40s", name) : 0;
}
