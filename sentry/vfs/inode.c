#include "vfs/inode.h"

#include <sys/sysmacros.h>

#include "kernel/cred.h"
#include "kernel/upcalls.h"
#include "vfs/notify.h"

/* Major 0 is for file systems with no device. The host's own use low minors, and hostfs shows
 * those, so the sentry's start well above. */
#define FIRST_MINOR 0x80000

#define MODE_OWNER_SHIFT 6
#define MODE_GROUP_SHIFT 3

void superblock_init(struct superblock *sb, const char *type, uint32_t magic,
		     const struct inode_ops *ops)
{
	static unsigned next_minor = FIRST_MINOR;

	sb->type = type;
	sb->magic = magic;
	sb->ops = ops;
	sb->references = 1;
	sb->dev = makedev(0, next_minor++);
}

void superblock_put(struct superblock *sb)
{
	if (--sb->references == 0)
		sb->destroy(sb);
}

void inode_init(struct inode *inode, struct superblock *sb)
{
	inode->sb = sb;
	inode->references = 1;
	inode->attr.dev = sb->dev;
	list_init(&inode->watches);
	sb->references++;
}

void inode_put(struct inode *inode)
{
	if (!inode || --inode->references > 0)
		return;

	struct superblock *sb = inode->sb;
	sb->ops->destroy(inode);
	superblock_put(sb);
}

struct timespec inode_now(void)
{
	struct timespec now = { 0 };

	/* Coarse, as the host's are: time(2) must never seem older than a file just written. */
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now;
}

void inode_attr_apply(struct inode_attr *attr, const struct attr_change *change)
{
	struct timespec now = inode_now();

	if (change->fields & ATTR_MODE)
		attr->mode = (attr->mode & S_IFMT) | (change->mode & ALLPERMS);
	if (change->fields & ATTR_UID)
		attr->uid = change->uid;
	if (change->fields & ATTR_GID)
		attr->gid = change->gid;
	if (change->fields & ATTR_ATIME)
		attr->atime = change->atime.tv_nsec == UTIME_NOW ? now : change->atime;
	if (change->fields & ATTR_MTIME)
		attr->mtime = change->mtime.tv_nsec == UTIME_NOW ? now : change->mtime;
	attr->ctime = now;
}

bool capabilities_permit(mode_t mode, const struct cred *cred, unsigned mask)
{
	bool only_reads = S_ISDIR(mode) ? !(mask & PERMIT_WRITE) : mask == PERMIT_READ;

	if (only_reads && cred_capable(cred, CAP_DAC_READ_SEARCH))
		return true;
	if (!S_ISDIR(mode) && (mask & PERMIT_EXEC) && !(mode & MODE_EXEC_ANY))
		return false;
	return cred_capable(cred, CAP_DAC_OVERRIDE);
}

int attr_permits(const struct inode_attr *attr, const struct cred *cred, unsigned mask)
{
	mode_t granted = attr->mode;

	if (cred->fsuid == attr->uid)
		granted >>= MODE_OWNER_SHIFT;
	else if (cred_in_group(cred, attr->gid))
		granted >>= MODE_GROUP_SHIFT;
	if ((granted & mask) == mask || capabilities_permit(attr->mode, cred, mask))
		return 0;
	return -EACCES;
}

void inode_check_gone(struct inode *inode)
{
	if (inode->attr.nlink || inode->opens)
		return;
	notify_inode_gone(inode);
	upcalls.inode_gone(inode);
}
