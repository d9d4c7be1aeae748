/* An open directory lists itself when it is read from the top, and serves that picture until it is
 * rewound. So no entry is missed or repeated whatever happens to the directory meanwhile, and an
 * offset is just an entry's number. */
#include "vfs/directory.h"

#include <dirent.h>
#include <string.h>

#include "kernel/charge.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"
#include "vfs/picture.h"
#include "vfs/snapshot.h"

#define LISTING_MAX (256 * MIB)
#define DOT_ENTRIES 2

struct open_directory {
	struct picture picture;
	size_t cursor;
	int64_t cursor_pos; /* the offset of the entry at `cursor` */
};

void listing_add(struct buffer *listing, const struct listing_entry *entry)
{
	size_t name_size = strlen(entry->name) + 1;
	size_t size = sizeof(entry->ino) + sizeof(entry->type) + name_size;
	char *room = buffer_reserve(listing, size);

	if (!room)
		return;
	room = mempcpy(room, &entry->ino, sizeof(entry->ino));
	room = mempcpy(room, &entry->type, sizeof(entry->type));
	memcpy(room, entry->name, name_size);
	buffer_commit(listing, size);
}

bool listing_next(const struct buffer *listing, size_t *at, struct listing_entry *entry)
{
	/* A buffer ends in a NUL, so even a listing from a damaged snapshot is safe to read. */
	if (*at + sizeof(entry->ino) + sizeof(entry->type) >= listing->size)
		return false;

	const char *record = listing->data + *at;
	memcpy(&entry->ino, record, sizeof(entry->ino));
	entry->type = record[sizeof(entry->ino)];
	entry->name = record + sizeof(entry->ino) + sizeof(entry->type);
	*at = entry->name + strlen(entry->name) + 1 - listing->data;
	return true;
}

int directory_list(struct dentry *dentry, struct task *task, struct buffer *listing)
{
	listing->limit = LISTING_MAX;

	int result = dentry->sb->ops->list(dentry, task, listing);
	if (result < 0)
		return result;
	return listing->failed ? -ENOMEM : 0;
}

static int take_picture(struct file *file, struct task *task)
{
	struct open_directory *open = file->private;
	AUTO(buffer_fini) struct buffer listing = { 0 };

	if (file->dentry->sb->catch_up)
		file->dentry->sb->catch_up();
	open->cursor = 0;

	int result = directory_list(file->dentry, task, &listing);
	return result < 0 ? result : picture_keep(&open->picture, &listing);
}

/* Returns whether there is room for more. */
static bool emit_dots(struct file *file, struct dir_context *context)
{
	const struct dentry *self = file->dentry;

	for (; file->pos < DOT_ENTRIES; file->pos++) {
		const struct dentry *named = file->pos > 0 && self->parent ? self->parent : self;

		if (!context->emit(context, file->pos > 0 ? ".." : ".", named->inode->attr.ino,
				   DT_DIR, file->pos + 1))
			return false;
	}
	return true;
}

static int directory_iterate(struct file *file, struct dir_context *context)
{
	struct open_directory *open = file->private;
	struct listing_entry entry;

	if (file->inode->attr.nlink == 0)
		return -ENOENT;

	int result = !open->picture.taken || file->pos == 0 ? take_picture(file, context->task) : 0;
	if (result < 0 || !emit_dots(file, context))
		return result;
	if (open->cursor == 0 || open->cursor_pos > file->pos) {
		open->cursor = 0;
		open->cursor_pos = DOT_ENTRIES;
	}

	for (size_t next = open->cursor; listing_next(&open->picture.bytes, &next, &entry);) {
		if (open->cursor_pos == file->pos) {
			if (!context->emit(context, entry.name, entry.ino, entry.type,
					   file->pos + 1))
				break;
			file->pos++;
		}
		open->cursor = next;
		open->cursor_pos++;
	}
	return 0;
}

static long directory_read(UNUSED struct file *file, UNUSED struct uio *dst,
			   UNUSED struct file_io *io)
{
	return -EISDIR;
}

static int directory_sync(struct file *file, UNUSED struct task *task, UNUSED bool data_only)
{
	const struct inode_ops *ops = file->dentry->sb->ops;

	return ops->sync ? ops->sync(file->dentry) : 0;
}

static void directory_release(struct file *file)
{
	struct open_directory *open = file->private;

	picture_fini(&open->picture);
	charged_free(open);
}

static void directory_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct open_directory *open = snapshot_file_state(snapshot, file, sizeof(*open));

	if (open && snapshot_opened(snapshot, file, S_IFDIR))
		picture_snapshot(snapshot, &open->picture);
}

static const struct file_ops directory_ops = {
	.name = "directory",
	.read = directory_read,
	.seek = picture_seek,
	.iterate = directory_iterate,
	.sync = directory_sync,
	.snapshot = directory_snapshot,
	.release = directory_release,
};
FILE_KIND(directory_ops);

bool directory_is_exhausted(const struct file *file)
{
	const struct open_directory *open = file->private;

	return file->ops == &directory_ops && open->picture.taken &&
	       open->cursor_pos == file->pos && open->cursor == open->picture.bytes.size;
}

int directory_open(struct file *file)
{
	struct open_directory *open = charged_alloc(sizeof(*open));
	if (!open)
		return -ENOMEM;
	file_set_ops(file, &directory_ops, open);
	return 0;
}
