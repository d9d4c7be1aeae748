/* Changes to directories. Each function makes all of Linux's checks, in Linux's order, before the
 * file system is asked; then it brings the cache of names into line and tells the watchers. */
#include "vfs/name.h"

#include <stdio.h>
#include <sys/inotify.h>

#include "kernel/audit.h"
#include "kernel/cred.h"
#include "kernel/task.h"
#include "vfs/acl.h"
#include "vfs/attr.h"
#include "vfs/context.h"
#include "vfs/deny.h"
#include "vfs/mount.h"
#include "vfs/notify.h"
#include "vfs/walk.h"

#define MODE_SETGID_PROGRAM (S_ISGID | S_IXGRP)

/* The last component of a name, and the walk that led to its directory. */
struct last {
	struct walk walk;
	struct dentry *dentry;
};

static void last_fini_auto(struct last *last)
{
	dentry_put(last->dentry);
	walk_end(&last->walk);
}

static struct path last_path(const struct last *last)
{
	return (struct path){ last->walk.at.mount, last->dentry };
}

/* The log must name the file itself, whatever links and dots led to it. Afterwards it may be gone.
 */
static void last_audit(const struct last *last, struct task *task, struct name_at at)
{
	static char text[PATH_MAX];
	struct path path = last_path(last);

	if (task && audit_scope() != AUDIT_SCOPE_NONE &&
	    path_format_name(&path, &last->walk.root, text, sizeof(text)) >= 0)
		audit_name_resolved(task, at.dirfd, at.name, text);
}

/* Leaves `dentry` NULL unless the component is a WALK_NAME. */
static int last_find(struct last *last, struct task *task, struct name_at at)
{
	int result = walk_begin(&last->walk, task, at.dirfd, at.name, 0);
	if (result == 0)
		result = walk_to_parent(&last->walk);
	if (result == 0 && last->walk.kind == WALK_NAME)
		result = walk_child(&last->walk, &last->dentry);
	if (result == 0 && last->dentry)
		last_audit(last, task, at);
	return result;
}

static int last_find_absent(struct last *last, struct task *task, struct name_at at, bool directory)
{
	int result = last_find(last, task, at);
	if (result < 0)
		return result;
	if (!last->dentry || last->dentry->inode || last->dentry->mounts > 0)
		return -EEXIST;
	return last->walk.slash && !directory ? -ENOENT : 0;
}

static void announce(const struct dentry *child, const struct inode *inode, uint32_t mask,
		     uint32_t cookie)
{
	notify_inode(child->parent->inode, mask | (inode_is_dir(inode) ? IN_ISDIR : 0), child->name,
		     cookie);
}

static int may_add(struct task *task, const struct path *path)
{
	struct inode *directory = path->dentry->parent->inode;

	int result = path_may_change(task, path);
	if (result < 0)
		return result;
	if (directory->attr.nlink == 0 || directory->sb->synthetic)
		return -ENOENT;
	return dentry_permits(path->dentry->parent, task, task->cred, PERMIT_WRITE | PERMIT_EXEC);
}

static int may_take(struct task *task, const struct path *path)
{
	struct inode *directory = path->dentry->parent->inode;

	int result =
		dentry_permits(path->dentry->parent, task, task->cred, PERMIT_WRITE | PERMIT_EXEC);
	if (result < 0)
		return result;
	if ((directory->attr.mode & S_ISVTX) && directory->attr.uid != task->cred->fsuid &&
	    !attr_is_owner(&path_inode(path)->attr, task->cred))
		return -EPERM;
	return 0;
}

static int kind_matches(const struct inode *inode, bool directory)
{
	if (inode_is_dir(inode) == directory)
		return 0;
	return directory ? -ENOTDIR : -EISDIR;
}

static void set_ownership(struct inode_spec *spec, const struct task *task,
			  const struct inode_attr *directory)
{
	const struct cred *cred = task->cred;
	bool inherits = directory->mode & S_ISGID;

	spec->uid = cred->fsuid;
	spec->gid = inherits ? directory->gid : cred->fsgid;
	if (inherits && S_ISDIR(spec->mode))
		spec->mode |= S_ISGID;
	else if ((spec->mode & MODE_SETGID_PROGRAM) == MODE_SETGID_PROGRAM &&
		 !cred_in_group(cred, spec->gid) && !cred_capable(cred, CAP_FSETID))
		spec->mode &= ~S_ISGID;
}

static bool needs_cap_mknod(const struct inode_spec *spec)
{
	/* Character device 0:0 is a whiteout, which anyone may make. */
	return S_ISBLK(spec->mode) || (S_ISCHR(spec->mode) && spec->rdev != 0);
}

int name_make(struct task *task, const struct path *path, const struct inode_spec *spec,
	      bool unnamed)
{
	struct dentry *child = path->dentry;
	struct inode_spec owned = *spec;
	struct acl_heritage heritage;

	int result = may_add(task, path);
	if (result < 0)
		return result;
	if (!child->sb->ops->create ||
	    (needs_cap_mknod(spec) && !cred_capable(task->cred, CAP_MKNOD)))
		return -EPERM;

	set_ownership(&owned, task, &child->parent->inode->attr);
	owned.heritage = &heritage;
	result = acl_inherit(child->parent, task->fs->umask, &owned.mode, &heritage)
			 ?: child->sb->ops->create(child, &owned, unnamed, &child->inode);
	if (result == 0 && !unnamed)
		announce(child, child->inode, IN_CREATE, 0);
	return result;
}

int name_create(struct task *task, struct name_at at, const struct inode_spec *spec,
		struct path *made)
{
	AUTO(last_fini) struct last last = { 0 };

	int result = last_find_absent(&last, task, at, S_ISDIR(spec->mode));
	if (result < 0)
		return result;

	struct path path = last_path(&last);
	result = name_make(task, &path, spec, false);
	if (result == 0 && made)
		*made = path_get(&path);
	return result;
}

/* Linux's fs.protected_hardlinks: others' files can be pinned only by those who could change them.
 */
static bool may_pin(struct task *task, struct dentry *dentry)
{
	const struct inode *inode = dentry->inode;
	mode_t mode = inode->attr.mode;

	if (attr_is_owner(&inode->attr, task->cred))
		return true;
	return S_ISREG(mode) && !(mode & S_ISUID) &&
	       (mode & MODE_SETGID_PROGRAM) != MODE_SETGID_PROGRAM &&
	       dentry_permits(dentry, task, task->cred, PERMIT_READ | PERMIT_WRITE) == 0;
}

static int may_link(struct task *task, const struct path *existing, const struct path *path)
{
	struct inode *inode = path_inode(existing);

	int result = path_may_change(task, path);
	if (result < 0)
		return result;
	if (existing->mount != path->mount)
		return -EXDEV;
	result = deny_check(task, existing, false);
	if (result == 0)
		result = may_add(task, path);
	if (result < 0)
		return result;
	if (!may_pin(task, existing->dentry) || inode_is_dir(inode) || !inode->sb->ops->link)
		return -EPERM;
	return inode->attr.nlink == 0 && !inode->linkable ? -ENOENT : 0;
}

int name_link(struct task *task, const struct path *existing, struct name_at at)
{
	AUTO(last_fini) struct last last = { 0 };
	struct inode *inode = path_inode(existing);

	int result = last_find_absent(&last, task, at, false);
	if (result < 0)
		return result;

	struct path path = last_path(&last);
	result = may_link(task, existing, &path);
	if (result == 0)
		result = deny_before_move(existing);
	if (result == 0)
		result = inode->sb->ops->link(existing->dentry, last.dentry);
	if (result < 0)
		return result;

	last.dentry->inode = inode_get(inode);
	inode->linkable = false;
	notify_inode(inode, IN_ATTRIB, NULL, 0);
	announce(last.dentry, inode, IN_CREATE, 0);
	return 0;
}

static void lost_a_name(struct inode *inode)
{
	if (!inode_is_dir(inode))
		notify_inode(inode, IN_ATTRIB, NULL, 0);
	inode_check_gone(inode);
}

static int refuse_removal(enum walk_last kind, bool directory)
{
	if (!directory)
		return -EISDIR;
	if (kind == WALK_DOT)
		return -EINVAL;
	return kind == WALK_DOT_DOT ? -ENOTEMPTY : -EBUSY;
}

static int may_remove(struct task *task, const struct last *last, bool directory)
{
	struct path path = last_path(last);
	struct inode *inode = last->dentry->inode;

	int result = path_may_change(task, &path);
	if (result < 0)
		return result;
	if (!inode)
		return last->dentry->mounts > 0 ? -EBUSY : -ENOENT;
	if (last->walk.slash && !directory)
		return inode_is_dir(inode) ? -EISDIR : -ENOTDIR;

	result = may_take(task, &path);
	if (result == 0)
		result = kind_matches(inode, directory);
	if (result < 0)
		return result;
	if (!inode->sb->ops->remove)
		return -EPERM;
	return last->dentry->mounts > 0 ? -EBUSY : 0;
}

int name_remove(struct task *task, struct name_at at, bool directory)
{
	AUTO(last_fini) struct last last = { 0 };

	int result = last_find(&last, task, at);
	if (result < 0)
		return result;
	if (!last.dentry)
		return refuse_removal(last.walk.kind, directory);

	result = may_remove(task, &last, directory);
	if (result == 0)
		result = last.dentry->sb->ops->remove(last.dentry);
	if (result < 0)
		return result;
	dentry_drop(last.dentry);
	lost_a_name(last.dentry->inode);
	announce(last.dentry, last.dentry->inode, IN_DELETE, 0);
	return 0;
}

/* The checks that need no credentials. */
static int rename_makes_sense(const struct last *from, const struct last *to, unsigned flags)
{
	const struct inode *source = from->dentry->inode;
	const struct inode *target = to->dentry->inode;
	bool exchange = flags & RENAME_EXCHANGE;

	if (!source || (exchange && !target))
		return -ENOENT;
	if ((flags & RENAME_NOREPLACE) && target)
		return -EEXIST;
	if ((from->walk.slash && !inode_is_dir(source)) ||
	    (to->walk.slash && !inode_is_dir(exchange ? target : source)))
		return -ENOTDIR;
	if (dentry_is_under(to->dentry->parent, from->dentry))
		return -EINVAL;
	if (dentry_is_under(from->dentry->parent, to->dentry))
		return exchange ? -EINVAL : -ENOTEMPTY;
	return 0;
}

/* A directory that changes parents has its ".." rewritten. */
static int may_carry(struct task *task, const struct path *path, const struct dentry *other)
{
	struct inode *inode = path_inode(path);

	int result = may_take(task, path);
	if (result == 0 && inode_is_dir(inode) && path->dentry->parent != other->parent)
		result = dentry_permits(path->dentry, task, task->cred, PERMIT_WRITE);
	return result < 0 ? result : deny_before_move(path);
}

static int may_rename(struct task *task, const struct path *from, const struct path *to,
		      bool exchange)
{
	int result = may_carry(task, from, to->dentry);
	if (result < 0)
		return result;

	if (!path_inode(to))
		result = may_add(task, to);
	else if (exchange)
		result = may_carry(task, to, from->dentry);
	else if ((result = may_take(task, to)) == 0)
		result = kind_matches(path_inode(to), inode_is_dir(path_inode(from)));
	if (result < 0)
		return result;
	if (!from->dentry->sb->ops->rename)
		return -EPERM;
	return from->dentry->mounts > 0 || to->dentry->mounts > 0 ? -EBUSY : 0;
}

static void announce_move(const struct dentry *from, const struct dentry *to)
{
	uint32_t cookie = notify_new_cookie();

	announce(from, from->inode, IN_MOVED_FROM, cookie);
	announce(to, from->inode, IN_MOVED_TO, cookie);
	notify_inode(from->inode, IN_MOVE_SELF, NULL, 0);
}

static int rename_paths(struct task *task, const struct path *from, const struct path *to,
			unsigned flags)
{
	bool exchange = flags & RENAME_EXCHANGE;

	if (path_inode(from) == path_inode(to))
		return 0;

	int result = may_rename(task, from, to, exchange);
	if (result == 0)
		result = from->dentry->sb->ops->rename(from->dentry, to->dentry, flags);
	if (result < 0)
		return result;

	announce_move(from->dentry, to->dentry);
	if (exchange)
		announce_move(to->dentry, from->dentry);
	else if (path_inode(to))
		lost_a_name(path_inode(to));
	dentry_move(from->dentry, to->dentry, exchange);
	return 0;
}

int name_rename(struct task *task, struct name_at from, struct name_at to, unsigned flags)
{
	AUTO(last_fini) struct last source = { 0 };
	AUTO(last_fini) struct last target = { 0 };

	int result = last_find(&source, task, from);
	if (result == 0)
		result = last_find(&target, task, to);
	if (result < 0)
		return result;
	if (source.walk.at.mount != target.walk.at.mount)
		return -EXDEV;
	if (!source.dentry || !target.dentry)
		return source.dentry && (flags & RENAME_NOREPLACE) ? -EEXIST : -EBUSY;

	struct path source_path = last_path(&source);
	struct path target_path = last_path(&target);
	result = path_may_change(task, &source_path);
	if (result == 0)
		result = path_may_change(task, &target_path);
	if (result == 0)
		result = rename_makes_sense(&source, &target, flags);
	return result < 0 ? result : rename_paths(task, &source_path, &target_path, flags);
}
