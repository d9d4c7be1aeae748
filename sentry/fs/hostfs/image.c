/* The tree of an unpacked image, whose owners, modes, devices and extended attributes are in notes
 * (store/note.h). It never changes, so a file's note is read once. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"

void host_image_absorb(struct host_inode *host)
{
	struct inode_attr *attr = &host->inode.attr;

	if (!host->note.mode)
		return;
	attr->mode = host->note.mode;
	attr->uid = host->note.uid;
	attr->gid = host->note.gid;
	attr->rdev = makedev(host->note.major, host->note.minor);
}

int host_image_seek(struct host_inode *host, int directory, const char *name)
{
	struct note note;

	if (host->note.mode)
		return 0;

	int result = note_read(directory, name, host->inode.attr.mode, &note);
	if (result < 0)
		return result;
	host->note = note;
	host_image_absorb(host);
	return 0;
}

unsigned char host_image_entry_type(int directory, const char *name, unsigned char host_type)
{
	struct note note;

	if (host_type != DT_FIFO || note_read(directory, name, S_IFIFO, &note) < 0)
		return host_type;
	return IFTODT(note.mode);
}

static int read_xattrs(struct dentry *dentry, struct buffer *xattrs)
{
	char name[NOTE_NAME_SIZE];

	if (!host_inode_of(dentry->inode)->note.has_xattrs)
		return 0;

	int directory = host_node_fd(dentry->parent ?: dentry, HOST_PATH);
	if (directory < 0)
		return directory;
	note_name(NOTE_XATTRS, dentry->parent ? dentry->name : "", name);

	AUTO(host_close) int fd = host_open(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
	return fd < 0 ? fd : io_read_all(fd, xattrs);
}

/* As the calls do, a size of 0 only asks how much there is. */
static long hand_out(const void *bytes, size_t length, void *out, size_t size)
{
	if (size > 0 && length > size)
		return -ERANGE;
	if (size > 0 && length > 0)
		memcpy(out, bytes, length);
	return (long)length;
}

long host_image_xattr(struct dentry *dentry, const char *wanted, void *out, size_t size)
{
	AUTO(buffer_fini) struct buffer xattrs = { .limit = NOTE_XATTRS_MAX };
	AUTO(buffer_fini) struct buffer names = { 0 };
	int result = read_xattrs(dentry, &xattrs);

	if (result < 0)
		return result;
	for (struct reader list = reader_of(xattrs.data, xattrs.size); list.left > 0;) {
		size_t length = 0;
		const char *name = reader_string(&list);
		const void *value = reader_blob(&list, &length);

		if (list.failed)
			return -EIO;
		if (wanted && strcmp(name, wanted) == 0)
			return hand_out(value, length, out, size);
		buffer_add(&names, name, strlen(name) + 1);
	}
	if (wanted)
		return -ENODATA;
	return names.failed ? -ENOMEM : hand_out(names.data, names.size, out, size);
}
