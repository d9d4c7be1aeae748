/* The child made here becomes the sentry. It clones the granted trees, builds a root around them,
 * makes that its working directory and executes picket-sentry. The sentry pivots into the root
 * itself, since its libraries must be loaded while the host is still in view. */
#include "launch/launch.h"

#include "base/auto.h"
#include "base/part.h"
#include "host/child.h"
#include "host/restriction.h"
#include "launch/grant.h"
#include "launch/idmap.h"
#include "launch/tree.h"
#include "oci/cgroup.h"
#include "protocol/spec.h"
#include "snapshot/image.h"
#include "snapshot/timens.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define SENTRY_PROGRAM "picket-sentry"
#define SENTRY_NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/* Through a read-only mount, so that the sentry cannot alter its program by way of /proc. */
static int open_program(struct error *error)
{
	char path[PATH_MAX];
	int result = part_path(SENTRY_PROGRAM, path, error);

	if (result < 0)
		return result;

	int tree = tree_clone(path, MS_RDONLY);
	return tree < 0 ? error_wrap(error, tree, "%s", path) : tree;
}

static int become_root(struct error *error)
{
	/* A namespace of one id may not change its groups. */
	if ((setgroups(0, NULL) < 0 && errno != EPERM) || setresgid(0, 0, 0) < 0 ||
	    setresuid(0, 0, 0) < 0)
		return error_errno(error, "cannot become the sandbox's root user");
	umask(0);
	return 0;
}

/* A process with a container's SELinux label can use only files with its mount label. */
static int tmpfs_open(const char *mode, const char *label, unsigned attributes)
{
	AUTO(close) int context = fsopen("tmpfs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "mode", mode, 0) < 0 ||
	    fsconfig(context, FSCONFIG_SET_STRING, "size", "100%", 0) < 0 ||
	    (label && fsconfig(context, FSCONFIG_SET_STRING, "context", label, 0) < 0) ||
	    ((attributes & MOUNT_ATTR_RDONLY) &&
	     fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0) ||
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | attributes);
}

/* One tmpfs holds the mount points and the store. The sentry's quotas bound its size. */
static int make_root(const char *label, struct error *error)
{
	AUTO(close) int root = tmpfs_open("700", label, 0);

	if (root < 0 && label)
		return error_errno(error, "linux.mountLabel: %s", label);
	if (root < 0 || move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
	    fchdir(root) < 0 || mkdir(SENTRY_GRANTS, S_IRWXU) < 0 ||
	    mkdir(SENTRY_STORE, S_IRWXU) < 0 || mkdir(SENTRY_PROC, S_IRWXU) < 0)
		return error_errno(error, "cannot mount the sentry's root");
	if (mount("proc", SENTRY_PROC, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "subset=pid") < 0)
		return error_errno(error, "cannot mount the sentry's /proc");

	AUTO(close) int empty = tmpfs_open("555", label, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC);
	if (empty < 0 || mkdir(SENTRY_EMPTY, S_IRWXU) < 0 ||
	    move_mount(empty, "", AT_FDCWD, SENTRY_EMPTY, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return error_errno(error, "cannot mount the guests' empty root");
	return 0;
}

/* The sentry sees none of the caller's environment, but the sanitized build's options. */
static int make_environment(struct strv *environment)
{
	static const char *const names[] = { "ASAN_OPTIONS", "UBSAN_OPTIONS", "PICKET_YIELD_SEED" };
	/* The C library would need the rseq call for each worker. Huge pages begin only once the
	 * heap has grown, and spare it most of its faults. */
	int result = strv_assign(environment, "GLIBC_TUNABLES",
				 "glibc.pthread.rseq=0:glibc.malloc.hugetlb=1");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (getenv(names[i]))
			result = result ?: strv_assign(environment, names[i], getenv(names[i]));
	return result;
}

static int execute_sentry(int program, const char *id, struct error *error)
{
	char *arguments[] = { SENTRY_PROGRAM, (char *)id, NULL };
	struct strv environment = { 0 };
	int result = make_environment(&environment);

	if (result < 0)
		return result;
	if (close_range(SENTRY_CHANNEL_FD + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC) == 0)
		fexecve(program, arguments, environment.items);
	return error_errno(error, "cannot run " SENTRY_PROGRAM);
}

/* Returns only on failure. */
static int become_sentry(struct grants *grants, bool mapped, struct error *error)
{
	const struct sandbox_request *request = grants->request;
	int result = mapped ? child_await_report(SENTRY_CHANNEL_FD, "the warden", error) : 0;

	if (extras_restoration(&request->extras) == RESTORE_ALL)
		result = result ?: timens_catch_up(&request->extras.snapshot->clocks, error);
	result = result ?: grants_open(grants, error);

	int program = result ?: open_program(error);
	if (program < 0)
		return program;
	result = become_root(error) ?: make_root(request->config->mount_label, error);
	result = result ?: grants_attach(grants, error);
	return result ?: execute_sentry(program, request->ref.id, error);
}

static _Noreturn void run_child(struct grants *grants, int channel, bool mapped)
{
	struct error error = { 0 };
	char ignored;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (dup2(channel, SENTRY_CHANNEL_FD) < 0 || fcntl(SENTRY_CHANNEL_FD, F_SETFD, 0) < 0)
		_exit(EXIT_FAILURE);
	grants_close_others(grants, SENTRY_CHANNEL_FD);
	child_report(SENTRY_CHANNEL_FD, become_sentry(grants, mapped, &error), &error);
	/* Closing a socket with a message unread would reset it, and lose the report. */
	while (read(SENTRY_CHANNEL_FD, &ignored, sizeof(ignored)) > 0)
		continue;
	_exit(EXIT_FAILURE);
}

static int join_user_namespace(const char *path, struct error *error)
{
	AUTO(close) int namespace = open(path, O_RDONLY | O_CLOEXEC);

	if (namespace < 0 || setns(namespace, CLONE_NEWUSER) < 0)
		return error_errno(error, "cannot join the user namespace %s", path);
	return 0;
}

static int boot_child(const struct sandbox_request *request, const struct message *boot, pid_t pid,
		      int channel, struct error *error)
{
	int result = 0;

	if (idmap_is_needed(request->config)) {
		result = idmap_write(pid, request->config, error);
		if (result < 0)
			return result;
		child_report(channel, 0, error);
	}
	result = message_send(channel, boot, 0);
	if (result < 0)
		return error_wrap(error, result, "cannot reach the sentry");
	return child_await_report(channel, "the sentry", error);
}

static int launch(struct grants *grants, const struct message *boot, pid_t *pid, int *channel,
		  struct error *error)
{
	const struct sandbox_request *request = grants->request;
	const char *joined = request->config->namespaces[OCI_NS_USER].path;
	bool mapped = idmap_is_needed(request->config);
	AUTO(close) int ours = -1;
	AUTO(close) int theirs = -1;
	int result = joined ? join_user_namespace(joined, error) : 0;

	result = result ?: child_socket_pair(&ours, &theirs, error);
	if (result < 0)
		return result;

	pid_t child = cgroup_fork(request->cgroup, SENTRY_NAMESPACES | (mapped ? CLONE_NEWUSER : 0),
				  error);
	if (child < 0)
		return error_wrap(error, child,
				  "cannot make namespaces (`picket doctor` says why)");
	if (child == 0)
		run_child(grants, theirs, mapped);
	fd_close(&theirs);
	result = boot_child(request, boot, child, ours, error);
	if (result < 0) {
		kill(child, SIGKILL);
		child_reap(child);
		return result;
	}
	*pid = child;
	*channel = fd_take(&ours);
	return 0;
}

/* AppArmor lets the namespace be made, and refuses whatever is first done in it. */
static int blame_restriction(const struct sandbox_request *request, int result, struct error *error)
{
	bool refused = result == -EPERM || result == -EACCES || result == -ENOSPC;
	const char *restriction = refused && idmap_is_needed(request->config)
					  ? restriction_on_user_namespaces()
					  : NULL;

	return restriction
		       ? error_set(error, result, "cannot use a user namespace: %s", restriction)
		       : result;
}

int launch_sentry(const struct sandbox_request *request, const struct message *boot, pid_t *pid,
		  int *channel, struct error *error)
{
	struct grants grants;
	int result = grants_prepare(&grants, request, 0, error)
			     ?: launch(&grants, boot, pid, channel, error);

	grants_close_prepared(&grants);
	return blame_restriction(request, result, error);
}
