/* A host file that has lost its name cannot be found again, so a snapshot takes its contents. They
 * come back as a host memfd, which hostfs can serve like any other file that it holds open. */
#include "vfs/snapshot.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"

static void save_contents(struct snapshot *snapshot, struct dentry *dentry)
{
	int fd = host_node_fd(dentry, HOST_READ);

	if (fd < 0)
		snapshot_fail(snapshot, fd, "the deleted file \"%s\" cannot be read", dentry->name);
	else
		snapshot_memfd(snapshot, &fd);
}

static void load_contents(struct snapshot *snapshot, struct dentry *dentry, struct statx *found)
{
	int fd = -1;

	snapshot_memfd(snapshot, &fd);
	if (fd < 0)
		return;
	host_node_adopt(dentry, HOST_PATH, host_adopt(fd));
	snapshot_check(snapshot, host_stat(fd, "", found) == 0, "a deleted file");
}

void host_snapshot_unlisted(struct snapshot *snapshot, struct dentry *dentry)
{
	bool loading = snapshot_is_loading(snapshot);
	struct inode_attr attr = loading ? (struct inode_attr){ 0 } : dentry->inode->attr;

	snapshot_attr(snapshot, &attr);
	if (!loading) {
		if (S_ISREG(attr.mode))
			save_contents(snapshot, dentry);
		return;
	}

	/* Of any other kind of file, only the attributes remain. No host file is on device 0. */
	struct statx found = { .stx_mode = attr.mode, .stx_ino = attr.ino };
	if (!snapshot_check_memory(snapshot, host_node_attach(dentry)))
		return;
	host_node_fd(dentry->parent, HOST_PATH);
	if (S_ISREG(attr.mode))
		load_contents(snapshot, dentry, &found);
	if (snapshot_has_failed(snapshot) ||
	    host_inode_find(dentry->parent, &found, &dentry->inode) < 0)
		return;
	if (S_ISREG(attr.mode))
		host_change(dentry, &(struct attr_change){ ATTR_MODE | ATTR_UID | ATTR_GID,
							   .mode = attr.mode, .uid = attr.uid,
							   .gid = attr.gid });
}
