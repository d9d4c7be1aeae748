#include "vfs/context.h"

#include "kernel/cred.h"
#include "kernel/task.h"
#include "vfs/mount.h"

#define DEFAULT_UMASK (S_IWGRP | S_IWOTH)

struct fs_context *fs_context_new(struct mount_table *mounts)
{
	struct path root = mount_table_root(mounts);

	return fs_context_copy(&(struct fs_context){
		.mounts = mounts, .root = root, .cwd = root, .umask = DEFAULT_UMASK });
}

struct fs_context *fs_context_copy(const struct fs_context *context)
{
	struct fs_context *copy = malloc(sizeof(*copy));
	if (!copy)
		return NULL;

	*copy = (struct fs_context){
		.references = 1,
		.mounts = context->mounts,
		.root = path_get(&context->root),
		.cwd = path_get(&context->cwd),
		.umask = context->umask,
	};
	return copy;
}

struct fs_context *fs_context_share(struct fs_context *context)
{
	context->references++;
	return context;
}

void fs_context_put(struct fs_context *context)
{
	if (!context || --context->references > 0)
		return;
	path_put(&context->root);
	path_put(&context->cwd);
	free(context);
}

int fs_context_unshare(struct fs_context **context)
{
	if ((*context)->references == 1)
		return 0;

	struct fs_context *copy = fs_context_copy(*context);
	if (!copy)
		return -ENOMEM;
	fs_context_put(*context);
	*context = copy;
	return 0;
}

static int may_enter(struct task *task, const struct path *path)
{
	return inode_is_dir(path_inode(path)) ? path_permits(task, path, PERMIT_EXEC) : -ENOTDIR;
}

static void replace(struct path *slot, const struct path *path)
{
	struct path old = *slot;

	*slot = path_get(path);
	path_put(&old);
}

int fs_change_directory(struct task *task, const struct path *path)
{
	int result = may_enter(task, path);
	if (result == 0)
		replace(&task->fs->cwd, path);
	return result;
}

int fs_change_root(struct task *task, const struct path *path)
{
	int result = may_enter(task, path);
	if (result < 0)
		return result;
	if (!cred_capable(task->cred, CAP_SYS_CHROOT))
		return -EPERM;
	replace(&task->fs->root, path);
	return 0;
}
