#include "creator/facade.h"

#include "base/auto.h"
#include "base/buffer.h"
#include "creator/title.h"
#include "launch/grant.h"
#include "launch/idmap.h"
#include "launch/tree.h"
#include "oci/cgroup.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>

static const int namespace_flags[OCI_NS_COUNT] = {
	[OCI_NS_PID] = CLONE_NEWPID,	   [OCI_NS_NETWORK] = CLONE_NEWNET,
	[OCI_NS_MOUNT] = CLONE_NEWNS,	   [OCI_NS_IPC] = CLONE_NEWIPC,
	[OCI_NS_UTS] = CLONE_NEWUTS,	   [OCI_NS_USER] = CLONE_NEWUSER,
	[OCI_NS_CGROUP] = CLONE_NEWCGROUP,
};

bool facade_is_whole(const struct sandbox_request *request)
{
	const struct oci_config *config = request->config;
	bool looked_into = !request->io.foreground || config->hooks[OCI_HOOK_PRESTART].count ||
			   config->hooks[OCI_HOOK_CREATE_RUNTIME].count ||
			   config->hooks[OCI_HOOK_CREATE_CONTAINER].count;

	return looked_into && config->bundle && config->root && idmap_is_privileged();
}

static int join(const char *path, int flag, struct error *error)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || setns(fd, flag) < 0)
		return error_errno(error, "linux.namespaces: cannot join %s", path);
	return 0;
}

static int enter(const struct oci_config *config, enum oci_namespace_kind kind, struct error *error)
{
	const struct oci_namespace *namespace = &config->namespaces[kind];

	if (namespace->path)
		return join(namespace->path, namespace_flags[kind], error);
	if (namespace->listed && idmap_is_privileged() && unshare(namespace_flags[kind]) < 0)
		return error_errno(error, "linux.namespaces: cannot make a namespace");
	return 0;
}

/* A pid namespace is chosen for one's children, so the caller chooses and then goes back. */
static pid_t fork_into(const char *path, const struct cgroup *cgroup, int *entered,
		       struct error *error)
{
	AUTO(close) int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
	pid_t pid = join(path, CLONE_NEWPID, error)
			    ?: cgroup_clone(cgroup, CLONE_PARENT, entered, error);

	if (pid != 0)
		setns(own, CLONE_NEWPID);
	return pid;
}

pid_t facade_fork(const struct sandbox_request *request, int *entered, struct error *error)
{
	const struct oci_namespace *pids = &request->config->namespaces[OCI_NS_PID];

	if (!pids->listed || !facade_is_whole(request))
		return cgroup_clone(request->cgroup, CLONE_PARENT, entered, error);
	return pids->path
		       ? fork_into(pids->path, request->cgroup, entered, error)
		       : cgroup_clone(request->cgroup, CLONE_PARENT | CLONE_NEWPID, entered, error);
}

int facade_enter(const struct sandbox_request *request, struct error *error)
{
	const struct oci_config *config = request->config;
	int result = enter(config, OCI_NS_NETWORK, error);

	if (!facade_is_whole(request))
		return result;
	result = result ?: enter(config, OCI_NS_IPC, error);
	result = result ?: enter(config, OCI_NS_UTS, error);
	return result ?: enter(config, OCI_NS_CGROUP, error);
}

/* A mount point that exists in the sentry alone is passed over. No link leads out of the root. */
static void show_at(int root, const char *destination, int tree)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	AUTO(close) int point = (int)syscall(SYS_openat2, root, destination, &how, sizeof(how));

	if (point >= 0 && tree >= 0)
		move_mount(tree, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int open_fresh(const char *type)
{
	AUTO(close) int context = fsopen(type, FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC);
}

static void show_mounts(const struct oci_config *config, int root)
{
	for (size_t i = 0; i < config->mount_count; i++) {
		const struct oci_mount *mount = &config->mounts[i];
		const char *type = grant_mount_type(mount);
		AUTO(close) int tree = -1;

		/* An overlay cannot be mounted twice. Nothing may be copied in beneath it. */
		if (strcmp(mount->type, "overlay") == 0)
			tree = open_fresh("tmpfs");
		else if (strcmp(type, "bind") == 0)
			tree = tree_open(config, mount, &(struct error){ 0 });
		else if (strcmp(type, "proc") == 0 && config->namespaces[OCI_NS_PID].listed)
			tree = open_fresh("proc");
		show_at(root, mount->destination, tree);
	}
}

static int take_root(const struct oci_config *config, struct error *error)
{
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
		return error_errno(error, "cannot make the stand-in's mount namespace");

	AUTO(close) int root = tree_open_root(config, false, false, error);

	if (root < 0)
		return root;
	if (move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return error_errno(error, "root.path: %s", config->root);
	show_mounts(config, root);
	if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0)
		return error_errno(error, "cannot change the stand-in's root");
	return 0;
}

static void take_title(const struct strv *command)
{
	AUTO(buffer_fini) struct buffer title = { 0 };

	for (size_t i = 0; i < command->count; i++)
		buffer_printf(&title, "%s%s", i ? " " : "", command->items[i]);
	if (title.size)
		title_show(title.data);
}

int facade_finish(const struct sandbox_request *request, struct error *error)
{
	const struct oci_config *config = request->config;
	const char *user_path = config->namespaces[OCI_NS_USER].path;
	AUTO(close) int user = user_path ? open(user_path, O_RDONLY | O_CLOEXEC) : -1;
	const struct oci_namespace *mounts = &config->namespaces[OCI_NS_MOUNT];
	int result = mounts->listed && !mounts->path ? take_root(config, error)
						     : enter(config, OCI_NS_MOUNT, error);

	if (result == 0 && user_path && setns(user, CLONE_NEWUSER) < 0)
		result = error_errno(error, "linux.namespaces: cannot join %s", user_path);
	else if (result == 0 && !user_path)
		result = enter(config, OCI_NS_USER, error);
	if (result == 0)
		take_title(&config->process.args);
	return result;
}
