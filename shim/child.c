#include "shim/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/loop.h"
#include "protocol/status.h"

enum {
	PASSED_FDS_MAX = 8
};

static struct list tracked = LIST_INIT(tracked);
static struct list unclaimed = LIST_INIT(unclaimed);
static unsigned expecting;
static struct watch signals;

static struct child *child_find(const struct list *children, pid_t pid)
{
	list_for_each(struct child, child, children, link)
		if (child->pid == pid)
			return child;
	return NULL;
}

static void note_exit(pid_t pid, int status)
{
	struct child *child = child_find(&tracked, pid);

	if (child) {
		list_remove(&child->link);
		waitq_wake(&child->exits, WAIT_ANY);
	} else if (expecting && (child = calloc(1, sizeof(*child)))) {
		child->pid = pid;
		list_append(&unclaimed, &child->link);
	} else {
		return;
	}
	child->exited = true;
	child->status = status_from_wait(status);
	child->exit_time = clock_read(CLOCK_REALTIME);
}

static void reap(struct watch *watch, UNUSED uint32_t events)
{
	struct signalfd_siginfo news;
	int status;
	pid_t pid;

	if (read(watch->fd, &news, sizeof(news)) < 0)
		return;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		note_exit(pid, status);
}

int children_init(struct error *error)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, NULL);

	int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	if (fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		return error_errno(error, "becoming a subreaper");
	int result = watch_add(&signals, fd, EPOLLIN, reap);
	return result < 0 ? error_wrap(error, result, "watching for SIGCHLD") : 0;
}

/* The copies lie above the descriptors' new places, so that no move overwrites another's source. */
static int arrange_fds(posix_spawn_file_actions_t *actions, const int *fds, int *copies,
		       size_t count)
{
	int cause = 0;

	for (int i = 0; i < (int)count && !cause; i++) {
		if (fds[i] < 0)
			cause = posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR,
								 0);
		else if ((copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, PASSED_FDS_MAX)) < 0)
			cause = errno;
		else
			cause = posix_spawn_file_actions_adddup2(actions, copies[i], i);
	}
	return cause;
}

pid_t child_spawn(const char *const *argv, char *const *environment, const int *fds, size_t count,
		  struct error *error)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int copies[PASSED_FDS_MAX];
	pid_t pid = 0;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	memset(copies, -1, sizeof(copies));

	int cause = arrange_fds(&actions, fds, copies, MIN(count, ARRAY_SIZE(copies)));
	if (!cause)
		cause = posix_spawn(&pid, argv[0], &actions, &attributes, (char **)argv,
				    environment);

	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		fd_close(&copies[i]);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return cause ? error_set(error, -EIO, "%s: %s", argv[0], strerror(cause)) : pid;
}

void children_expect(void)
{
	expecting++;
}

void children_expect_end(void)
{
	if (--expecting > 0)
		return;
	list_for_each_safe(struct child, child, &unclaimed, link)
		free(child);
	list_init(&unclaimed);
}

void child_track(struct child *child, pid_t pid)
{
	const struct child *early = child_find(&unclaimed, pid);

	*child = early ? *early : (struct child){ .pid = pid };
	waitq_init(&child->exits);
	list_init(&child->link);
	if (!early)
		list_append(&tracked, &child->link);
}

void child_wait(struct child *child)
{
	while (!child->exited)
		waitq_wait(&child->exits, WAIT_ANY, NO_DEADLINE);
}
