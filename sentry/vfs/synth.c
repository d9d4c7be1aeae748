/* The inodes and files behind a table of synthetic entries.
 *
 * An inode is only a node with attributes, and lasts while it is in use. Every use of its name asks
 * the table again, so nothing has to be told when a process or a terminal goes away. */
#include "vfs/synth.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/buffer.h"
#include "kernel/charge.h"
#include "kernel/uio.h"
#include "vfs/directory.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"
#include "vfs/picture.h"
#include "vfs/readiness.h"
#include "vfs/snapshot.h"

#define SYNTH_TEXT_MAX (32 * MIB)
#define SYNTH_ROOT_INO 1

struct synth_superblock {
	struct superblock sb;
	const struct synth_type *type;
	void *context;
	struct timespec birth;
};

struct synth_inode {
	struct inode inode;
	struct synth_node node;
};

struct synth_listing {
	struct buffer *entries;
	const struct inode *directory;
};

static const struct inode_ops synth_ops;

const struct synth_node *synth_node_of(const struct inode *inode)
{
	if (inode->sb->ops != &synth_ops)
		return NULL;
	return &container_of(inode, struct synth_inode, inode)->node;
}

static uint64_t child_ino(const struct inode *directory, const char *name)
{
	/* Kept to 32 bits, for the programs that read them back from /proc as such. */
	uint32_t ino = (uint32_t)hash_stable_bytes(name, strlen(name), directory->attr.ino);

	return MAX(ino, SYNTH_ROOT_INO + 1);
}

static int update(struct inode *inode, const struct inode *directory)
{
	const struct synth_node *node = synth_node_of(inode);

	if (node->entry->stat)
		return node->entry->stat(node, &inode->attr);
	if (directory) {
		inode->attr.uid = directory->attr.uid;
		inode->attr.gid = directory->attr.gid;
	}
	return 0;
}

static struct inode *synth_inode_new(struct superblock *sb, const struct synth_node *node,
				     uint64_t ino)
{
	struct synth_inode *made = calloc(1, sizeof(*made));
	if (!made)
		return NULL;

	struct inode_attr *attr = &made->inode.attr;
	inode_init(&made->inode, sb);
	made->node = *node;
	attr->ino = ino;
	attr->mode = node->entry->mode;
	attr->nlink = 1;
	attr->atime = attr->mtime = attr->ctime =
		container_of(sb, struct synth_superblock, sb)->birth;
	return &made->inode;
}

static const struct synth_entry *find_fixed(const struct synth_entry *table, const char *name)
{
	for (; table && table->name; table++) {
		if (strcmp(table->name, name) == 0)
			return table;
	}
	return NULL;
}

static int find_node(const struct dentry *child, struct task *task, struct synth_node *node)
{
	const struct synth_node *directory = synth_node_of(child->parent->inode);
	const struct synth_entry *entry = directory->entry;
	const struct synth_entry *fixed = find_fixed(entry->children, child->name);

	*node = *directory;
	if (!fixed)
		fixed = find_fixed(entry->more_children, child->name);
	if (!fixed)
		return entry->lookup ? entry->lookup(directory, task, child->name, node) : -ENOENT;
	node->entry = fixed;
	return 0;
}

static bool node_equal(const struct synth_node *a, const struct synth_node *b)
{
	return a->entry == b->entry && a->context == b->context && a->id == b->id &&
	       a->subid == b->subid;
}

static int synth_lookup(struct dentry *child, struct task *task, struct inode **found)
{
	const struct inode *directory = child->parent->inode;
	AUTO(inode_put) struct inode *inode = NULL;
	struct synth_node node;

	int result = find_node(child, task, &node);
	if (result < 0)
		return result;

	if (child->inode && node_equal(synth_node_of(child->inode), &node))
		inode = inode_get(child->inode);
	else
		inode = synth_inode_new(child->sb, &node, child_ino(directory, child->name));
	if (!inode)
		return -ENOMEM;
	if (update(inode, directory) < 0)
		return -ENOENT;
	*found = TAKE(inode);
	return 0;
}

static bool synth_is_current(UNUSED struct dentry *child, UNUSED struct task *task)
{
	return false;
}

static int synth_refresh(struct dentry *dentry)
{
	return update(dentry->inode, dentry->parent ? dentry->parent->inode : NULL);
}

static int synth_permit(struct inode *inode, struct task *task, unsigned mask)
{
	const struct synth_node *node = synth_node_of(inode);

	return node->entry->permit ? node->entry->permit(node, task, mask) : 0;
}

static int synth_change(struct dentry *dentry, const struct attr_change *change)
{
	const struct synth_node *node = synth_node_of(dentry->inode);

	if (!(change->fields & (ATTR_MODE | ATTR_UID | ATTR_GID))) {
		inode_attr_apply(&dentry->inode->attr, change);
		return 0;
	}

	int result = node->entry->change ? node->entry->change(node, change) : -EPERM;
	return result < 0 ? result : synth_refresh(dentry);
}

static int generate_text(const struct synth_node *node, struct task *task, struct buffer *out)
{
	if (node->entry->show)
		return node->entry->show(node, task, out);
	if (!node->entry->text)
		return -EINVAL;
	buffer_add_text(out, node->entry->text);
	return 0;
}

static int synth_read_link(struct dentry *dentry, struct task *task, char *target, size_t size)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	int result = generate_text(synth_node_of(dentry->inode), task, &text);
	if (result < 0 || text.failed)
		return result < 0 ? result : -ENOMEM;
	size = MIN(size, text.size);
	if (size > 0)
		memcpy(target, text.data, size);
	return (int)size;
}

static int synth_jump(struct dentry *dentry, struct task *task, struct path *to)
{
	const struct synth_node *node = synth_node_of(dentry->inode);

	if (!node->entry->jump)
		return 0;

	int result = node->entry->jump(node, task, to);
	return result < 0 ? result : 1;
}

int synth_list(struct synth_listing *listing, const char *name, mode_t mode)
{
	listing_add(
		listing->entries,
		&(struct listing_entry){ name, child_ino(listing->directory, name), IFTODT(mode) });
	return listing->entries->failed ? -ENOMEM : 0;
}

static void list_fixed(struct synth_listing *listing, const struct synth_entry *table)
{
	for (; table && table->name; table++)
		synth_list(listing, table->name, table->mode);
}

static int synth_list_all(struct dentry *dentry, struct task *task, struct buffer *entries)
{
	const struct synth_node *node = synth_node_of(dentry->inode);
	struct synth_listing listing = { entries, dentry->inode };

	list_fixed(&listing, node->entry->children);
	list_fixed(&listing, node->entry->more_children);
	return node->entry->list ? node->entry->list(node, task, &listing) : 0;
}

/* Takes a fresh picture when reading starts from the top, and keeps to it until then. */
static long synth_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct picture *picture = file->private;

	if (!picture->taken || io->pos == 0) {
		AUTO(buffer_fini) struct buffer text = { .limit = SYNTH_TEXT_MAX };

		int result = generate_text(synth_node_of(file->inode), io->task, &text);
		if (result >= 0)
			result = picture_keep(picture, &text);
		if (result < 0)
			return result;
	}
	if ((uint64_t)io->pos >= picture->bytes.size)
		return 0;

	long moved =
		uio_copy_out(dst, picture->bytes.data + io->pos, picture->bytes.size - io->pos);
	if (moved > 0)
		io->pos += moved;
	return moved;
}

static long synth_write(struct file *file, struct uio *src, struct file_io *io)
{
	const struct synth_node *node = synth_node_of(file->inode);
	char text[PAGE_SIZE + 1];

	if (!node->entry->store)
		return -EIO;

	long length = uio_copy_in(src, text, PAGE_SIZE);
	if (length <= 0)
		return length;
	text[length] = '\0';

	int result = node->entry->store(node, io->task, text, length);
	return result < 0 ? result : length;
}

static enum synth_polling polling_of(const struct dentry *dentry)
{
	for (; dentry; dentry = dentry->parent) {
		enum synth_polling polling = synth_node_of(dentry->inode)->entry->polling;

		if (polling != SYNTH_POLL_AS_PARENT)
			return polling;
	}
	return SYNTH_POLL_READY;
}

static unsigned synth_poll(struct file *file, UNUSED struct poll_table *table)
{
	return POLL_READABLE | (polling_of(file->dentry) == SYNTH_POLL_READY ? POLL_WRITABLE : 0);
}

static void synth_release(struct file *file)
{
	picture_fini(file->private);
	charged_free(file->private);
}

static void synth_file_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct picture *picture = snapshot_file_state(snapshot, file, sizeof(*picture));

	if (picture && snapshot_opened(snapshot, file, S_IFREG) &&
	    snapshot_check(snapshot, synth_node_of(file->inode), "a synthetic file"))
		picture_snapshot(snapshot, picture);
}

static const struct file_ops synth_file_ops = {
	.name = "synthetic",
	.read = synth_read,
	.write = synth_write,
	.seek = picture_seek,
	.poll = synth_poll,
	.snapshot = synth_file_snapshot,
	.release = synth_release,
};
FILE_KIND(synth_file_ops);

static const struct file_ops synth_unpollable_ops = {
	.name = "synthetic-unpollable",
	.read = synth_read,
	.write = synth_write,
	.seek = picture_seek,
	.snapshot = synth_file_snapshot,
	.release = synth_release,
};
FILE_KIND(synth_unpollable_ops);

static int synth_open(struct file *file, struct task *task)
{
	const struct synth_node *node = synth_node_of(file->inode);

	if (node->entry->open)
		return node->entry->open(node, task, file);
	if ((file->mode & FILE_WRITABLE) && !node->entry->store)
		return -EACCES;

	struct picture *picture = charged_alloc(sizeof(*picture));
	if (!picture)
		return -ENOMEM;
	bool pollable = polling_of(file->dentry) != SYNTH_POLL_REFUSED;
	file_set_ops(file, pollable ? &synth_file_ops : &synth_unpollable_ops, picture);
	return 0;
}

static int show_gone(UNUSED const struct synth_node *node, UNUSED struct task *task,
		     UNUSED struct buffer *out)
{
	return -ESRCH;
}

static void find_again(UNUSED struct snapshot *snapshot, void *object)
{
	AUTO(dentry_put) struct dentry *dentry = object;
	struct synth_node node;

	if (find_node(dentry, NULL, &node) == 0 &&
	    (node.entry->mode & S_IFMT) == (dentry->inode->attr.mode & S_IFMT))
		container_of(dentry->inode, struct synth_inode, inode)->node = node;
}

/* What a name describes may be loaded after it. Until then, and if it never is, it has gone. */
static void synth_snapshot(struct snapshot *snapshot, struct dentry *dentry)
{
	static const struct synth_entry gone = { .name = "", .show = show_gone };

	if (snapshot_is_loading(snapshot)) {
		dentry->inode =
			synth_inode_new(dentry->sb, &(struct synth_node){ .entry = &gone }, 0);
		if (!snapshot_check_memory(snapshot, dentry->inode))
			return;
		snapshot_later(snapshot, SNAPSHOT_ACTIVATE, find_again, dentry_get(dentry));
	}
	snapshot_attr(snapshot, &dentry->inode->attr);
}

static void synth_destroy(struct inode *inode)
{
	free(container_of(inode, struct synth_inode, inode));
}

static const struct inode_ops synth_ops = {
	.lookup = synth_lookup,
	.is_current = synth_is_current,
	.refresh = synth_refresh,
	.permit = synth_permit,
	.change = synth_change,
	.read_link = synth_read_link,
	.jump = synth_jump,
	.open = synth_open,
	.list = synth_list_all,
	.snapshot = synth_snapshot,
	.destroy = synth_destroy,
};

static void synth_superblock_destroy(struct superblock *sb)
{
	struct synth_superblock *synth = container_of(sb, struct synth_superblock, sb);

	if (synth->type && synth->type->release)
		synth->type->release(synth->context);
	free(synth);
}

int synth_new(const struct synth_type *type, void *context, struct dentry **root)
{
	struct synth_superblock *synth = calloc(1, sizeof(*synth));
	if (!synth)
		return -ENOMEM;

	superblock_init(&synth->sb, type->name, type->magic, &synth_ops);
	synth->sb.synthetic = true;
	synth->sb.destroy = synth_superblock_destroy;
	synth->birth = inode_now();

	struct synth_node node = { .entry = type->root, .context = context };
	struct inode *inode = synth_inode_new(&synth->sb, &node, SYNTH_ROOT_INO);
	struct dentry *made = inode ? dentry_new(NULL, "", 0, inode) : NULL;
	if (made) {
		synth->type = type;
		synth->context = context;
		synth_refresh(made);
		*root = made;
	}
	inode_put(inode);
	superblock_put(&synth->sb);
	return made ? 0 : -ENOMEM;
}
