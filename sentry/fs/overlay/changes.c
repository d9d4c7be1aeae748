#include "fs/overlay/changes.h"

#include <limits.h>
#include <string.h>

#include "base/loop.h"
#include "fs/overlay/survey.h"
#include "fs/tmpfs/inode.h"
#include "kernel/uio.h"
#include "vfs/xattr.h"

#define STREAM_CHUNK_SIZE (64 * KIB)

/* A reader that takes nothing for this long has gone for good. */
#define STREAM_PATIENCE (600 * NS_PER_SECOND)

struct stream {
	int fd;
	bool contents;
	struct buffer out;
	struct hash first_names; /* of the files that have several */
	uint64_t holes; /* how many bytes of them have been filled in */
};

struct first_name {
	struct hash_link link;
	const struct finding *finding;
};

static int flush(struct stream *stream)
{
	if (stream->out.failed)
		return -ENOMEM;
	for (size_t done = 0; done < stream->out.size;) {
		ssize_t count = write(stream->fd, stream->out.data + done, stream->out.size - done);
		int result = count < 0 ? -errno : 0;

		if (result == -EAGAIN)
			result = loop_wait_fd(stream->fd, EPOLLOUT, clock_now() + STREAM_PATIENCE);
		if (result < 0)
			return result;
		done += MAX(count, 0);
	}
	buffer_clear(&stream->out);
	return 0;
}

static int flush_if_full(struct stream *stream)
{
	return stream->out.size >= STREAM_CHUNK_SIZE ? flush(stream) : 0;
}

/* Returns the path under which the file was already written, or NULL. */
static const char *earlier_name(struct stream *stream, const struct finding *finding)
{
	const struct inode *inode = finding->dentry->inode;
	uint64_t hash = hash_number((uintptr_t)inode);

	if (inode_is_dir(inode) || inode->attr.nlink < 2)
		return NULL;
	hash_for_each_match(struct first_name, name, &stream->first_names, link, hash) {
		if (name->finding->dentry->inode == inode)
			return name->finding->path;
	}

	/* Short of memory, the next name gets a copy of its own. */
	struct first_name *name = calloc(1, sizeof(*name));
	if (name) {
		name->finding = finding;
		hash_add(&stream->first_names, &name->link, hash);
	}
	return NULL;
}

static void pack_xattrs(struct dentry *dentry, struct buffer *out)
{
	static char names[XATTR_LIST_MAX];
	static char value[XATTR_SIZE_MAX];
	long total = xattr_list_raw(dentry, true, names);

	for (long at = 0; at < total; at += (long)strlen(names + at) + 1) {
		long size = xattr_get_raw(dentry, names + at, value, sizeof(value));

		if (size >= 0) {
			buffer_pack_string(out, names + at);
			buffer_pack_blob(out, value, size);
		}
	}
}

/* The size has been promised: what a file has lost since is made up with zeroes. */
static int copy_contents(struct stream *stream, struct tmp_inode *inode, uint64_t size)
{
	for (uint64_t pos = 0; pos < size;) {
		size_t length = MIN(size - pos, STREAM_CHUNK_SIZE);
		char *room = buffer_reserve(&stream->out, length);
		if (!room)
			return -ENOMEM;

		struct uio dst = uio_local(room, length);
		long count = tmp_data_read(inode, &dst, (int64_t)pos);
		if (count < 0)
			return (int)count;
		memset(room + count, 0, length - count);
		buffer_commit(&stream->out, length);
		pos += length;

		int result = flush_if_full(stream);
		if (result < 0)
			return result;
	}
	return 0;
}

/* Holes cost a guest nothing to make, and would cost the host's disk their full size. */
static bool holes_fit(struct stream *stream, const struct tmp_inode *inode)
{
	uint64_t size = inode->inode.attr.size;
	uint64_t holes = inode->data.place == DATA_LOWER ? 0 : size - MIN(size, inode->usage);

	if (holes > tmp_superblock_of(inode)->quota->limit - stream->holes)
		return false;
	stream->holes += holes;
	return true;
}

static int omit(struct stream *stream, const struct finding *finding, const char *reason)
{
	change_pack(&stream->out,
		    &(struct change){ CHANGE_OMITTED, finding->path, .target = reason });
	return 0;
}

static int write_open_file(struct stream *stream, const struct finding *finding)
{
	struct dentry *dentry = finding->dentry;
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	const struct inode_attr *attr = &dentry->inode->attr;
	AUTO(buffer_fini) struct buffer xattrs = { .limit = CHANGE_RECORD_MAX / 2 };
	char target[PATH_MAX] = "";

	dentry_refresh(dentry);
	if (S_ISREG(attr->mode) && !holes_fit(stream, inode))
		return omit(stream, finding, "it is mostly holes, and larger than --disk");

	int result = S_ISLNK(attr->mode) ? tmp_target(inode, target, sizeof(target) - 1) : 0;
	pack_xattrs(dentry, &xattrs);
	if (result < 0 || xattrs.failed)
		return omit(stream, finding, strerror(result < 0 ? -result : E2BIG));

	struct change change = { .kind = finding->kind,
				 .path = finding->path,
				 .target = target,
				 .same_as = earlier_name(stream, finding),
				 .mode = attr->mode,
				 .uid = attr->uid,
				 .gid = attr->gid,
				 .rdev = attr->rdev,
				 .mtime = attr->mtime.tv_sec,
				 .mtime_ns = attr->mtime.tv_nsec,
				 .base = finding->base,
				 .xattrs = reader_of(xattrs.data, xattrs.size) };
	if (S_ISREG(attr->mode) && !change.same_as)
		change.size = attr->size;
	change_pack(&stream->out, &change);
	return copy_contents(stream, inode, change.size);
}

/* In a snapshot of an earlier Picket, a changed file may still depend on the host's. */
static int write_file(struct stream *stream, const struct finding *finding)
{
	struct tmp_inode *inode = tmp_inode_of(finding->dentry->inode);

	if (!S_ISREG(inode->inode.attr.mode))
		return write_open_file(stream, finding);
	if (tmp_data_open(inode) < 0)
		return omit(stream, finding, "its data was in a file of the host's that is gone");

	int result = write_open_file(stream, finding);
	tmp_data_close(inode);
	return result;
}

static int write_findings(struct stream *stream, const struct list *findings)
{
	list_for_each(struct finding, finding, findings, link) {
		int result = 0;

		if (finding->dentry && stream->contents)
			result = write_file(stream, finding);
		else
			change_pack(&stream->out,
				    &(struct change){ finding->kind, .path = finding->path,
						      .base = finding->base });
		if (result == 0)
			result = flush_if_full(stream);
		if (result < 0)
			return result;
	}
	change_pack(&stream->out, &(struct change){ .kind = CHANGE_END });
	return flush(stream);
}

static bool is_exported(struct mount *mount)
{
	if (mount->root->sb->ops != &tmpfs_ops || mount->root->parent ||
	    mount_covering(&(struct path){ mount, mount->root }))
		return false;

	const struct tmp_superblock *fs = tmp_superblock_of(tmp_inode_of(mount->root->inode));
	return fs->lower_mount && fs->quota != &fs->own_quota;
}

int overlay_write_changes(struct mount_table *table, int fd, bool contents)
{
	struct stream stream = { .fd = fd, .contents = contents };
	struct list findings = LIST_INIT(findings);
	int result = 0;

	list_for_each(struct mount, mount, &table->mounts, link) {
		if (result == 0 && is_exported(mount))
			result = overlay_survey(mount, &findings);
	}
	if (result == 0)
		result = write_findings(&stream, &findings);

	hash_for_each(struct first_name, name, &stream.first_names, link)
		free(name);
	hash_fini(&stream.first_names);
	buffer_fini(&stream.out);
	findings_free(&findings);
	return result;
}
