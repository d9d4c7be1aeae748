/* The owners of host files, when Picket runs without root.
 *
 * The host then knows one user, whom guests see as root, or under that user's own ids. Any other
 * owner that a guest gives a file is noted in an extended attribute, where the next sandbox finds
 * it. A link, a FIFO or a socket can have none, and some file systems have none at all: there the
 * sentry remembers it while it runs. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/hostfs.h"
#include "fs/hostfs/node.h"
#include "kernel/charge.h"
#include "kernel/cred.h"
#include "vfs/xattr.h"

/* How the host shows an id that the sentry's user namespace does not map. */
#define OVERFLOW_ID 65534
#define NOTE_SIZE sizeof("4294967295:4294967295")

bool host_is_rootless;

/* What guests see for the ids that the sentry's user namespace has as 0. */
static uint32_t caller_uid, caller_gid;

void hostfs_show_caller_as(uint32_t uid, uint32_t gid)
{
	caller_uid = uid;
	caller_gid = gid;
}

static uint32_t guest_id(uint32_t id, uint32_t callers)
{
	if (id == 0)
		return callers;
	return host_is_rootless && id == OVERFLOW_ID ? 0 : id;
}

/* Where root is not the caller, it is one more id that the host does not have. */
static uint32_t host_id(uint32_t id, uint32_t callers)
{
	if (id == callers)
		return 0;
	return id == 0 ? OVERFLOW_ID : id;
}

void host_owner_absorb(struct host_inode *host, const struct statx *found)
{
	/* Another user's file cannot have been given away by a guest. */
	host->owner_was_sought |= !host_is_rootless || found->stx_uid != 0;
	if (host->owner != HOST_OWNER_REAL)
		return;
	host->inode.attr.uid = guest_id(found->stx_uid, caller_uid);
	host->inode.attr.gid = guest_id(found->stx_gid, caller_gid);
}

static bool note_parse(const char *note, struct inode_attr *attr)
{
	char *end;
	unsigned long uid = strtoul(note, &end, DECIMAL);
	unsigned long gid = *end == ':' ? strtoul(end + 1, &end, DECIMAL) : CRED_ID_NONE;

	if (*end || uid >= CRED_ID_NONE || gid >= CRED_ID_NONE)
		return false;
	attr->uid = uid;
	attr->gid = gid;
	return true;
}

void host_owner_seek(struct inode *inode, int directory, const char *name)
{
	struct host_inode *host = host_inode_of(inode);
	char fd_name[HOST_FD_NAME_SIZE], path[HOST_FD_NAME_SIZE + NAME_MAX + 1];
	char note[NOTE_SIZE] = "";

	if (host->owner_was_sought || host->owner == HOST_OWNER_REMEMBERED ||
	    !(S_ISREG(inode->attr.mode) || S_ISDIR(inode->attr.mode)))
		return;
	host->owner_was_sought = true;
	snprintf(path, sizeof(path), "%s%s%s", host_fd_name(directory, fd_name), *name ? "/" : "",
		 name);
	if (getxattr(path, XATTR_NAME_OWNER, note, sizeof(note) - 1) > 0 &&
	    note_parse(note, &inode->attr)) {
		host->owner = HOST_OWNER_NOTED;
	} else if (host->owner == HOST_OWNER_NOTED) {
		host->owner = HOST_OWNER_REAL;
		inode->attr.uid = caller_uid;
		inode->attr.gid = caller_gid;
	}
}

void host_owner_release(struct host_inode *host)
{
	if (host->owner != HOST_OWNER_REMEMBERED)
		return;
	host->owner = HOST_OWNER_REAL;
	charge_release(sizeof(*host));
	inode_put(&host->inode);
}

static int remember(struct host_inode *host)
{
	if (host->owner == HOST_OWNER_REMEMBERED)
		return 0;
	if (!charge_take(sizeof(*host)))
		return -ENOMEM;
	host->owner = HOST_OWNER_REMEMBERED;
	inode_get(&host->inode);
	return 0;
}

static int keep(struct host_inode *host, const char *file, uid_t uid, gid_t gid)
{
	char note[NOTE_SIZE];
	int length = snprintf(note, sizeof(note), "%u:%u", uid, gid);

	if (setxattr(file, XATTR_NAME_OWNER, note, length, 0) < 0)
		return errno == ENOSPC || errno == EDQUOT ? -errno : remember(host);
	host_owner_release(host);
	host->owner = HOST_OWNER_NOTED;
	return 0;
}

int host_owner_change(struct host_inode *host, int fd, const struct attr_change *change)
{
	struct inode_attr *attr = &host->inode.attr;
	uid_t uid = change->fields & ATTR_UID ? change->uid : attr->uid;
	gid_t gid = change->fields & ATTR_GID ? change->gid : attr->gid;
	char file[HOST_FD_NAME_SIZE];

	if (fchownat(fd, "", host_id(uid, caller_uid), host_id(gid, caller_gid), AT_EMPTY_PATH) < 0)
		return errno == EINVAL && host_is_rootless
			       ? keep(host, host_fd_name(fd, file), uid, gid)
			       : -errno;
	if (host->owner == HOST_OWNER_NOTED &&
	    removexattr(host_fd_name(fd, file), XATTR_NAME_OWNER) < 0 && errno != ENODATA)
		return -errno;
	host_owner_release(host);
	host->owner = HOST_OWNER_REAL;
	return 0;
}
