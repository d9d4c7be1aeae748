#include "vfs/file_snapshot.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "kernel/charge.h"
#include "vfs/async.h"
#include "vfs/dnotify.h"
#include "vfs/fdtable.h"
#include "vfs/lease.h"
#include "vfs/open.h"
#include "vfs/snapshot.h"

#define KIND_NAME_SIZE 32

/* The linker gathers what FILE_KIND() defines between these two. */
extern const struct file_ops *const first_kind[] __asm__("__start_file_kinds");
extern const struct file_ops *const end_of_kinds[] __asm__("__stop_file_kinds");

static const struct file_ops *kind_named(const char *name)
{
	for (const struct file_ops *const *kind = first_kind; kind != end_of_kinds; kind++)
		if (strcmp((*kind)->name, name) == 0 && (*kind)->snapshot)
			return *kind;
	return NULL;
}

static const struct file_ops *visit_kind(struct snapshot *snapshot, const struct file *file)
{
	char name[KIND_NAME_SIZE] = "";

	if (file->ops)
		snprintf(name, sizeof(name), "%s", file->ops->name);
	snapshot_text(snapshot, name, sizeof(name));

	const struct file_ops *ops = kind_named(name);

	if (!ops && !snapshot_is_loading(snapshot))
		snapshot_fail(snapshot, -EOPNOTSUPP, "an open file of kind %s cannot be saved",
			      name);
	return snapshot_check(snapshot, ops, "the kind of a file") ? ops : NULL;
}

/* Any other type would promise an inode. */
static bool is_anonymous_mode(mode_t mode)
{
	return !(mode & S_IFMT) || S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode);
}

static void file_visit(struct snapshot *snapshot, void *object)
{
	struct file *file = object;
	const struct file_ops *ops = visit_kind(snapshot, file);
	bool executing = file->mode & FILE_EXECUTING;

	SNAPSHOT_FIELD(snapshot, "file.flags", file->flags);
	SNAPSHOT_FIELD(snapshot, "file.pos", file->pos);
	SNAPSHOT_FIELD(snapshot, "file.mode", file->anon.mode);
	SNAPSHOT_FIELD(snapshot, "file.uid", file->anon.uid);
	SNAPSHOT_FIELD(snapshot, "file.gid", file->anon.gid);
	SNAPSHOT_FIELD(snapshot, "file.ino", file->anon.ino);
	snapshot_bool(snapshot, &executing);
	if (!snapshot_check(snapshot, file->pos >= 0, "the offset of a file") ||
	    !snapshot_check(snapshot, is_anonymous_mode(file->anon.mode), "the type of a file"))
		return;
	if (snapshot_is_loading(snapshot)) {
		file->mode = file_access_mode(file->flags) | (executing ? FILE_EXECUTING : 0);
		file_set_ops(file, ops, NULL);
		file_reserve_ino(file->anon.ino);
	}
	ops->snapshot(snapshot, file);
	snapshot_check(snapshot, file->inode || !executing, "a program without an inode");
	file_async_snapshot(snapshot, file);
	lease_snapshot(snapshot, file);
	dnotify_snapshot(snapshot, file);
}

static void *file_create(UNUSED struct snapshot *snapshot)
{
	return file_new(NULL, 0, NULL);
}

static void file_hold(void *file)
{
	file_get(file);
}

static void file_drop(void *file)
{
	file_put(file);
}

/* The stream is new, but a program that made it non-blocking still counts on that. */
static void visit_standard_stream(struct snapshot *snapshot, int number, struct file **file)
{
	bool nonblock = !snapshot_is_loading(snapshot) && ((*file)->flags & O_NONBLOCK);

	snapshot_bool(snapshot, &nonblock);
	if (!snapshot_is_loading(snapshot))
		return;
	*file = snapshot_stdio(snapshot, number);
	if (!*file) {
		snapshot_fail(snapshot, -EBADF, "it needs a host stream as descriptor %d", number);
		return;
	}
	file_get(*file)->flags |= nonblock ? O_NONBLOCK : 0;
}

void snapshot_file(struct snapshot *snapshot, struct file **file)
{
	static const struct snapshot_kind kind = { "file", file_create, file_visit,
						   .get = file_hold, .put = file_drop };
	uint8_t stream = !snapshot_is_loading(snapshot) && *file ? (*file)->standard_stream : 0;

	SNAPSHOT_FIELD(snapshot, "file.stream", stream);
	if (stream)
		visit_standard_stream(snapshot, stream - 1, file);
	else
		snapshot_ref(snapshot, &kind, file);
}

void snapshot_file_path(struct snapshot *snapshot, struct file *file)
{
	struct path path = { file->mount, file->dentry };

	snapshot_path(snapshot, &path);
	if (!snapshot_is_loading(snapshot) || !path.dentry)
		return;
	if (snapshot_check(snapshot, path_inode(&path), "the name of a file"))
		file_attach_path(file, &path);
	path_put(&path);
}

void *snapshot_file_state(struct snapshot *snapshot, struct file *file, size_t size)
{
	if (snapshot_is_loading(snapshot))
		file->private = charged_alloc(size);
	return snapshot_check_memory(snapshot, file->private) ? file->private : NULL;
}

static void visit_slot(struct snapshot *snapshot, struct fdtable *table, int fd)
{
	struct file *file = fdtable_peek(table, fd);
	bool cloexec = fdtable_cloexec(table, fd) == 1;

	SNAPSHOT_FIELD(snapshot, "file.fd", fd);
	snapshot_bool(snapshot, &cloexec);
	snapshot_file(snapshot, &file);
	if (!snapshot_is_loading(snapshot) ||
	    !snapshot_check(snapshot, file && !fdtable_peek(table, fd), "a descriptor"))
		return;
	snapshot_check(snapshot, fdtable_replace(table, fd, file, cloexec) >= 0, "a descriptor");
	file_put(file);
}

static void table_visit(struct snapshot *snapshot, void *table)
{
	size_t count = 0;
	int fd = -1;

	while ((fd = fdtable_next(table, fd + 1)) >= 0)
		count++;
	for (count = snapshot_count(snapshot, count, FDTABLE_MAX); count > 0; count--) {
		fd = snapshot_is_loading(snapshot) ? -1 : fdtable_next(table, fd + 1);
		visit_slot(snapshot, table, fd);
	}
}

static void *table_create(UNUSED struct snapshot *snapshot)
{
	return fdtable_new();
}

static void table_hold(void *table)
{
	fdtable_share(table);
}

static void table_drop(void *table)
{
	fdtable_put(table);
}

void snapshot_fdtable(struct snapshot *snapshot, struct fdtable **table)
{
	static const struct snapshot_kind kind = { "descriptor table", table_create, table_visit,
						   .get = table_hold, .put = table_drop };

	snapshot_ref(snapshot, &kind, table);
}
