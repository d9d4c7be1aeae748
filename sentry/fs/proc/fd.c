/* /proc/PID/fd and /proc/PID/fdinfo. */
#include "fs/proc/node.h"

#include <fcntl.h>
#include <limits.h>

#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/mount.h"

#define DESCRIPTION_MAX (64 * KIB)

/* Borrows the node's file. With a `viewer`, checks that it may inspect the holder. */
static int find_file(const struct synth_node *node, const struct task *viewer, struct task **holder,
		     struct file **file)
{
	int result = proc_live_task(node, viewer, holder);

	if (result < 0)
		return result;
	*file = fdtable_peek((*holder)->fds, (int)node->subid);
	return *file ? 0 : -ENOENT;
}

static int show_link(const struct synth_node *node, struct task *task, struct buffer *out)
{
	struct task *holder;
	struct file *file;
	char text[PATH_MAX];

	int length = task ? find_file(node, task, &holder, &file) : -ENOENT;
	if (length == 0)
		length = file_format_path(task, file, text, sizeof(text));
	if (length < 0)
		return length;
	buffer_add(out, text, length);
	return 0;
}

static int jump_to_file(const struct synth_node *node, struct task *task, struct path *to)
{
	struct task *holder;
	struct file *file;
	int result = task ? find_file(node, task, &holder, &file) : -ENOENT;

	return result ?: path_of_file(file, to);
}

static int stat_descriptor(const struct synth_node *node, struct inode_attr *attr)
{
	struct task *holder;
	struct file *file;
	int result = find_file(node, NULL, &holder, &file);

	if (result < 0)
		return result;
	if (S_ISLNK(attr->mode))
		attr->mode = S_IFLNK | (file->mode & FILE_READABLE ? S_IRUSR | S_IXUSR : 0) |
			     (file->mode & FILE_WRITABLE ? S_IWUSR | S_IXUSR : 0);
	return proc_stat_owner(node, attr);
}

static int show_info(const struct synth_node *node, struct task *task, struct buffer *out)
{
	struct task *holder;
	struct file *file;
	int result = find_file(node, task, &holder, &file);

	if (result < 0)
		return result;

	bool cloexec = fdtable_cloexec(holder->fds, (int)node->subid) > 0;
	buffer_printf(out, "pos:\t%ld\nflags:\t0%o\nmnt_id:\t%u\nino:\t%lu\n", file->pos,
		      file->flags | (cloexec ? O_CLOEXEC : 0), file->mount ? file->mount->id : 0,
		      file->inode ? file->inode->attr.ino : file->anon.ino);

	char *room = file->ops->describe ? buffer_reserve(out, DESCRIPTION_MAX) : NULL;
	int length = room ? file->ops->describe(file, room, DESCRIPTION_MAX) : 0;
	if (length > 0)
		buffer_commit(out, MIN((size_t)length, DESCRIPTION_MAX - 1));
	return 0;
}

static int lookup_descriptor(const struct synth_entry *entry, const char *name,
			     struct synth_node *child)
{
	struct task *holder;
	struct file *file;

	child->entry = entry;
	child->subid = proc_parse_name(name);
	return find_file(child, NULL, &holder, &file);
}

int proc_lookup_fd(const struct synth_node *dir UNUSED, struct task *task UNUSED, const char *name,
		   struct synth_node *child)
{
	static const struct synth_entry link = {
		.name = "FD",
		.mode = PROC_LINK,
		.show = show_link,
		.jump = jump_to_file,
		.stat = stat_descriptor,
	};

	return lookup_descriptor(&link, name, child);
}

int proc_lookup_fdinfo(const struct synth_node *dir UNUSED, struct task *task UNUSED,
		       const char *name, struct synth_node *child)
{
	static const struct synth_entry info = {
		.name = "FD",
		.mode = PROC_PUBLIC,
		.show = show_info,
		.stat = stat_descriptor,
	};

	return lookup_descriptor(&info, name, child);
}

int proc_list_fd(const struct synth_node *dir, struct task *task UNUSED,
		 struct synth_listing *listing)
{
	mode_t type = dir->entry->lookup == proc_lookup_fd ? S_IFLNK : S_IFREG;
	struct task *holder;
	int result = 0;

	if (proc_live_task(dir, NULL, &holder) < 0)
		return 0;
	for (int fd = -1; result == 0 && (fd = fdtable_next(holder->fds, fd + 1)) >= 0;)
		result = proc_list_number(listing, fd, type);
	return result;
}

/* A process may list its own descriptors even after a change of identity has given them to root. */
int proc_permit_fd(const struct synth_node *node, struct task *task, unsigned mask)
{
	const struct task *holder = proc_task(node);

	return task && holder && holder->process == task->process && !(mask & PERMIT_WRITE);
}
