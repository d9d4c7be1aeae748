/* Path resolution.
 *
 * The walk is a loop with no recursion: following a symbolic link puts its target in front of what
 * is left of the name. ".." goes by the sentry's own tree of dentries and mounts and is never shown
 * to a file system, so neither a link nor a rename on the host can lead a walk out of its root. */
#include "vfs/walk.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "kernel/cred.h"
#include "kernel/task.h"
#include "vfs/context.h"
#include "vfs/deny.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/mount.h"

#define WALK_LINKS_MAX 40
#define LOOKUP_SCOPED (LOOKUP_BENEATH | LOOKUP_IN_ROOT)

static void catch_up(struct walk *walk)
{
	void (*wanted)(void) = walk->at.dentry->sb->catch_up;

	if (wanted && wanted != walk->caught_up) {
		wanted();
		walk->caught_up = wanted;
	}
}

static int move_to(struct walk *walk, const struct path *path)
{
	if ((walk->flags & LOOKUP_NO_XDEV) && path->mount != walk->at.mount)
		return -EXDEV;

	struct path next = path_get(path);
	path_put(&walk->at);
	walk->at = next;
	catch_up(walk);
	return 0;
}

void walk_begin_at(struct walk *walk, const struct path *root, const struct path *start,
		   const char *name, unsigned flags)
{
	walk->flags = flags;
	walk->rest = name;
	walk->root = path_get(root);
	walk->at = path_get(name[0] == '/' ? root : start);
	catch_up(walk);
}

static int find_start(struct task *task, int dirfd, const char *name, struct path *start)
{
	if (dirfd == AT_FDCWD) {
		*start = path_get(&task->fs->cwd);
		return 0;
	}

	struct file *file = fdtable_peek(task->fds, dirfd);
	if (!file)
		return -EBADF;
	if (name[0] && file_type(file) != S_IFDIR)
		return -ENOTDIR;
	return path_of_file(file, start);
}

int walk_begin(struct walk *walk, struct task *task, int dirfd, const char *name, unsigned flags)
{
	AUTO(path_put) struct path start = { 0 };

	if (!name[0] && !(flags & LOOKUP_EMPTY))
		return -ENOENT;
	if (name[0] == '/' && (flags & LOOKUP_BENEATH))
		return -EXDEV;
	if (name[0] != '/' || (flags & LOOKUP_IN_ROOT)) {
		int result = find_start(task, dirfd, name, &start);
		if (result < 0)
			return result;
	}

	walk->task = task;
	walk->cred = flags & LOOKUP_REAL_IDS ? cred_for_access(task->cred) : cred_get(task->cred);
	if (!walk->cred)
		return -ENOMEM;
	walk_begin_at(walk, flags & LOOKUP_SCOPED ? &start : &task->fs->root, &start, name, flags);
	return 0;
}

void walk_end(struct walk *walk)
{
	path_put(&walk->at);
	path_put(&walk->root);
	cred_put(walk->cred);
	free(walk->expansion);
}

/* Takes the next component, and returns whether it is the last. */
static bool take_component(struct walk *walk)
{
	const char *next = walk->rest;

	while (*next == '/')
		next++;
	walk->name = next;
	while (*next && *next != '/')
		next++;
	walk->length = next - walk->name;
	walk->slash = *next == '/';
	walk->rest = next;

	if (walk->length == 0)
		walk->kind = WALK_NOTHING;
	else if (walk->length == 1 && walk->name[0] == '.')
		walk->kind = WALK_DOT;
	else if (walk->length == 2 && walk->name[0] == '.' && walk->name[1] == '.')
		walk->kind = WALK_DOT_DOT;
	else
		walk->kind = WALK_NAME;

	while (*next == '/')
		next++;
	return *next == '\0';
}

/* Replaces a borrowed path with the root of the topmost mount that covers it. */
static void cross_mounts(struct path *path)
{
	struct mount *mount;

	while (path->dentry->mounts > 0 && (mount = mount_covering(path)))
		*path = (struct path){ mount, mount->root };
}

static int step_up(struct walk *walk)
{
	struct path up = walk->at;

	while (!path_equal(&up, &walk->root) && up.dentry == up.mount->root &&
	       up.mount->point.mount)
		up = up.mount->point;
	if (path_equal(&up, &walk->root))
		return walk->flags & LOOKUP_BENEATH ? -EXDEV : 0;
	if (up.dentry == up.mount->root)
		return 0;

	/* A directory that was moved out from under a bind mount has no parent within it. */
	if (up.mount->root->parent && !dentry_is_under(up.dentry, up.mount->root))
		return -ENOENT;
	up.dentry = up.dentry->parent;
	cross_mounts(&up);
	return move_to(walk, &up);
}

/* Returns 1 if the link led to an object, and 0 if it is an ordinary one. */
static int jump(struct walk *walk, struct dentry *link)
{
	AUTO(path_put) struct path to = { 0 };

	int result = link->sb->ops->jump ? link->sb->ops->jump(link, walk->task, &to) : 0;
	if (result <= 0)
		return result;
	if (walk->flags & LOOKUP_NO_JUMPS)
		return -ELOOP;
	if (walk->flags & LOOKUP_SCOPED)
		return -EXDEV;
	result = move_to(walk, &to);
	return result < 0 ? result : 1;
}

static int expand_link(struct walk *walk, struct dentry *link)
{
	char target[PATH_MAX];

	int length = link->sb->ops->read_link(link, walk->task, target, sizeof(target));
	if (length <= 0)
		return length < 0 ? length : -ENOENT;

	size_t rest = strlen(walk->rest) + 1;
	char *expansion = malloc(length + rest);
	if (!expansion)
		return -ENOMEM;
	memcpy(mempcpy(expansion, target, length), walk->rest, rest);
	free(walk->expansion);
	walk->rest = walk->expansion = expansion;

	if (target[0] != '/')
		return 0;
	return walk->flags & LOOKUP_BENEATH ? -EXDEV : move_to(walk, &walk->root);
}

/* Returns 1 if `rest` has grown, and 0 if the walk has arrived. */
static int follow_link(struct walk *walk, const struct path *link)
{
	if (++walk->links > WALK_LINKS_MAX || (walk->flags & LOOKUP_NO_SYMLINKS) ||
	    (link->mount->flags & MOUNT_NOSYMFOLLOW))
		return -ELOOP;

	/* A rule judges what is used by its real path, which need not be the denied link's. */
	int result = walk->task ? deny_check(walk->task, link, false) : 0;
	if (result == 0)
		result = jump(walk, link->dentry);
	if (result != 0)
		return result < 0 ? result : 0;
	result = expand_link(walk, link->dentry);
	return result < 0 ? result : 1;
}

int walk_child(struct walk *walk, struct dentry **child)
{
	return dentry_lookup(walk->at.dentry, walk->name, walk->length, walk->task, child);
}

/* Takes the current component. Returns as follow_link() does. */
static int step(struct walk *walk, struct dentry *child, bool follow)
{
	AUTO(dentry_put) struct dentry *found = NULL;

	if (walk->kind != WALK_NAME)
		return walk->kind == WALK_DOT_DOT ? step_up(walk) : 0;
	if (!child) {
		int result = walk_child(walk, &found);
		if (result < 0)
			return result;
		child = found;
	}

	struct path next = { walk->at.mount, child };
	cross_mounts(&next);
	if (!next.dentry->inode)
		return -ENOENT;
	if (follow && S_ISLNK(next.dentry->inode->attr.mode))
		return follow_link(walk, &next);
	return move_to(walk, &next);
}

int walk_to_parent(struct walk *walk)
{
	for (;;) {
		bool last = take_component(walk);
		if (walk->kind == WALK_NOTHING)
			return 0;

		struct inode *directory = path_inode(&walk->at);
		if (!inode_is_dir(directory))
			return -ENOTDIR;

		int result = dentry_permits(walk->at.dentry, walk->task, walk->cred, PERMIT_EXEC);
		if (result < 0 || last)
			return result;
		result = step(walk, NULL, true);
		if (result < 0)
			return result;
	}
}

int walk_last(struct walk *walk, struct dentry *child)
{
	int result = step(walk, child, walk->slash || (walk->flags & LOOKUP_FOLLOW));
	if (result != 0)
		return result;

	bool needs_directory = walk->slash || (walk->flags & LOOKUP_DIRECTORY);
	return needs_directory && !inode_is_dir(path_inode(&walk->at)) ? -ENOTDIR : 0;
}

int walk_finish(struct walk *walk, struct path *found)
{
	int result;

	do {
		result = walk_to_parent(walk);
		if (result == 0)
			result = walk_last(walk, NULL);
	} while (result > 0);

	if (result == 0)
		*found = path_get(&walk->at);
	return result;
}

int path_lookup(struct task *task, int dirfd, const char *name, unsigned flags, struct path *found)
{
	int result = -ESTALE;

	for (unsigned races = 0; result == -ESTALE && races <= WALK_RACES_MAX; races++) {
		AUTO(walk_end) struct walk walk = { 0 };

		result = walk_begin(&walk, task, dirfd, name, flags);
		if (result == 0)
			result = walk_finish(&walk, found);
	}
	return result;
}
