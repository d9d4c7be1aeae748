#include "control/users.h"

#include "base/buffer.h"
#include "base/option.h"
#include "kernel/uio.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/mount.h"
#include "vfs/open.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#define DATABASE_SIZE_MAX MIB
#define DATABASE_CHUNK (16 * KIB)

enum database_field {
	FIELD_NAME,
	FIELD_ID = 2,
	FIELD_GROUP, /* in /etc/passwd */
	FIELD_MEMBERS = FIELD_GROUP, /* in /etc/group */
	FIELD_HOME = 5,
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

static char *database_start(struct buffer *text)
{
	return text->size ? text->data : NULL;
}

/* Splits the next line off `*rest`. The fields that it lacks are NULL. */
static bool database_next(char **rest, char *fields[FIELD_COUNT])
{
	char *line = strsep(rest, "\n");

	for (size_t i = 0; i < FIELD_COUNT; i++)
		fields[i] = strsep(&line, ":");
	return fields[FIELD_NAME];
}

static bool group_find(struct mount_table *mounts, const char *name, uint32_t *gid)
{
	AUTO(buffer_fini) struct buffer text = { .limit = DATABASE_SIZE_MAX };
	char *fields[FIELD_COUNT];

	if (is_id(name, gid))
		return true;
	database_read(mounts, "/etc/group", &text);
	for (char *rest = database_start(&text); database_next(&rest, fields);)
		if (strcmp(fields[FIELD_NAME], name) == 0 && is_id(fields[FIELD_ID], gid))
			return true;
	return false;
}

static bool is_listed(const char *name, char *members)
{
	for (char *member; (member = strsep(&members, ","));)
		if (strcmp(member, name) == 0)
			return true;
	return false;
}

static void memberships_pack(struct mount_table *mounts, const char *name, struct buffer *ids)
{
	AUTO(buffer_fini) struct buffer text = { .limit = DATABASE_SIZE_MAX };
	char *fields[FIELD_COUNT];
	size_t count = 0;
	uint32_t gid;

	database_read(mounts, "/etc/group", &text);
	for (char *rest = database_start(&text);
	     count < NGROUPS_MAX && database_next(&rest, fields);) {
		if (is_listed(name, fields[FIELD_MEMBERS]) && is_id(fields[FIELD_ID], &gid)) {
			buffer_pack_u32(ids, gid);
			count++;
		}
	}
}

/* A line of /etc/passwd, into whose text it points. A number that has no line has no name. */
struct passwd_entry {
	const char *name, *home;
	uint32_t uid, gid;
};

/* Finds `user` by name or by number. */
static bool user_find(struct buffer *passwd, const char *user, struct passwd_entry *entry)
{
	char *fields[FIELD_COUNT];
	uint32_t number = 0, id, group;
	bool is_number = is_id(user, &number);

	for (char *rest = database_start(passwd); database_next(&rest, fields);) {
		if (is_id(fields[FIELD_ID], &id) && is_id(fields[FIELD_GROUP], &group) &&
		    (is_number ? id == number : strcmp(fields[FIELD_NAME], user) == 0)) {
			*entry = (struct passwd_entry){ fields[FIELD_NAME], fields[FIELD_HOME], id,
							group };
			return true;
		}
	}
	*entry = (struct passwd_entry){ .uid = number };
	return is_number;
}

/* `text` is USER[:GROUP]. */
static int resolve(struct mount_table *mounts, const char *text, struct buffer *passwd,
		   struct passwd_entry *entry, struct error *error)
{
	AUTO(free) char *user = strndup(text, strcspn(text, ":"));
	const char *colon = strchr(text, ':');

	if (!user)
		return -ENOMEM;
	database_read(mounts, "/etc/passwd", passwd);
	if (!user_find(passwd, user, entry))
		return error_raise(error, ERROR_INVALID, "no user \"%s\" in /etc/passwd", user);
	if (colon && !group_find(mounts, colon + 1, &entry->gid))
		return error_raise(error, ERROR_INVALID, "no group \"%s\" in /etc/group",
				   colon + 1);
	return 0;
}

static void ids_pack(struct mount_table *mounts, const struct passwd_entry *entry,
		     bool has_memberships, struct buffer *ids)
{
	buffer_pack_u32(ids, entry->uid);
	buffer_pack_u32(ids, entry->gid);
	if (has_memberships && entry->name)
		memberships_pack(mounts, entry->name, ids);
}

int users_resolve(struct mount_table *mounts, const char *text, bool in_image, struct buffer *ids,
		  struct error *error)
{
	AUTO(buffer_fini) struct buffer passwd = { .limit = DATABASE_SIZE_MAX };
	struct passwd_entry entry = { 0 };
	int result = resolve(mounts, text, &passwd, &entry, error);

	if (result == 0)
		ids_pack(mounts, &entry, in_image && !strchr(text, ':'), ids);
	return result;
}

int users_describe(struct mount_table *mounts, const char *text, struct buffer *reply,
		   struct error *error)
{
	AUTO(buffer_fini) struct buffer passwd = { .limit = DATABASE_SIZE_MAX };
	struct passwd_entry entry = { 0 };
	int result = resolve(mounts, text, &passwd, &entry, error);

	if (result < 0)
		return result;
	buffer_pack_string(reply, entry.name);
	buffer_pack_string(reply, entry.home);
	ids_pack(mounts, &entry, !strchr(text, ':'), reply);
	return reply->failed ? -ENOMEM : 0;
}

void users_name_group(struct mount_table *mounts, uint32_t gid, struct buffer *reply)
{
	AUTO(buffer_fini) struct buffer text = { .limit = DATABASE_SIZE_MAX };
	char *fields[FIELD_COUNT];
	const char *name = NULL;
	uint32_t id;

	database_read(mounts, "/etc/group", &text);
	for (char *rest = database_start(&text); !name && database_next(&rest, fields);)
		if (is_id(fields[FIELD_ID], &id) && id == gid)
			name = fields[FIELD_NAME];
	buffer_pack_string(reply, name);
}
