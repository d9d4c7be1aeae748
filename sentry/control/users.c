#include "control/users.h"

#include "base/buffer.h"
#include "base/option.h"
#include "kernel/uio.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/mount.h"
#include "vfs/open.h"

#include <fcntl.h>
#include <sys/stat.h>

#define DATABASE_SIZE_MAX MIB
#define DATABASE_CHUNK (16 * KIB)

enum database_field {
	FIELD_NAME,
	FIELD_ID = 2,
	FIELD_GROUP, /* in /etc/passwd */
	FIELD_COUNT
};

/* The name is the guest's to point anywhere, and only a stored file can be read with no task. */
static void database_read(struct mount_table *mounts, const char *name, struct buffer *text)
{
	AUTO(path_put) struct path path = { 0 };
	AUTO(file_put) struct file *file = NULL;

	if (mount_lookup(mounts, name, &path) < 0 || !S_ISREG(path_inode(&path)->attr.mode) ||
	    !path.mount->table || path.dentry->sb->synthetic ||
	    path_open_plain(NULL, &path, O_RDONLY, &file) < 0)
		return;
	for (void *room; (room = buffer_reserve(text, DATABASE_CHUNK));) {
		struct uio chunk = uio_local(room, DATABASE_CHUNK);
		long size = file_read_now(file, &chunk, (int64_t)text->size);

		if (size <= 0)
			return;
		buffer_commit(text, size);
	}
}

static bool is_id(const char *text, uint32_t *id)
{
	return text && id_parse(text, id, &(struct error){ 0 }) == 0;
}

/* `group` may be NULL. */
static bool database_find(struct mount_table *mounts, const char *file, const char *name,
			  uint32_t *id, uint32_t *group)
{
	AUTO(buffer_fini) struct buffer text = { .limit = DATABASE_SIZE_MAX };

	if (is_id(name, id))
		return true;
	database_read(mounts, file, &text);
	for (char *line, *rest = text.size ? text.data : NULL; (line = strsep(&rest, "\n"));) {
		const char *fields[FIELD_COUNT];

		for (size_t i = 0; i < FIELD_COUNT; i++)
			fields[i] = strsep(&line, ":");
		if (strcmp(fields[FIELD_NAME], name) == 0 && is_id(fields[FIELD_ID], id) &&
		    (!group || is_id(fields[FIELD_GROUP], group)))
			return true;
	}
	return false;
}

int users_resolve(struct mount_table *mounts, const char *text, uint32_t *uid, uint32_t *gid,
		  struct error *error)
{
	AUTO(free) char *user = strndup(text, strcspn(text, ":"));
	const char *colon = strchr(text, ':');

	if (!user)
		return -ENOMEM;
	if (is_id(user, uid))
		*gid = *uid;
	if (!database_find(mounts, "/etc/passwd", user, uid, gid))
		return error_raise(error, ERROR_INVALID, "no user \"%s\" in /etc/passwd", user);
	if (colon && !database_find(mounts, "/etc/group", colon + 1, gid, NULL))
		return error_raise(error, ERROR_INVALID, "no group \"%s\" in /etc/group",
				   colon + 1);
	return 0;
}
