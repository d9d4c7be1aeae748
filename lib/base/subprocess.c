#include "base/subprocess.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#define DEATH_MAX (10 * NS_PER_SECOND)
#define SHELL_SIGNAL_BASE 128

/* The copies lie above the descriptors' new places, so that no move overwrites another's source. */
static int arrange_fds(posix_spawn_file_actions_t *actions,
		       const struct subprocess_command *command, int *copies)
{
	int count = (int)command->fd_count;
	int cause = 0;

	for (int i = 0; i < count && !cause; i++) {
		if (command->fds[i] < 0)
			cause = posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR,
								 0);
		else if ((copies[i] = fcntl(command->fds[i], F_DUPFD_CLOEXEC, count)) < 0)
			cause = errno;
		else
			cause = posix_spawn_file_actions_adddup2(actions, copies[i], i);
	}
	return cause ?: posix_spawn_file_actions_addclosefrom_np(actions, count);
}

static void attributes_init(posix_spawnattr_t *attributes)
{
	sigset_t none;
	sigset_t all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(attributes);
	posix_spawnattr_setsigmask(attributes, &none);
	posix_spawnattr_setsigdefault(attributes, &all);
	posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						     POSIX_SPAWN_SETPGROUP);
}

int subprocess_start(struct subprocess *child, const struct subprocess_command *command,
		     struct error *error)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int copies[SUBPROCESS_FDS_MAX] = { [0 ... SUBPROCESS_FDS_MAX - 1] = -1 };
	pid_t pid = 0;

	attributes_init(&attributes);
	posix_spawn_file_actions_init(&actions);

	int cause = arrange_fds(&actions, command, copies);

	if (!cause)
		cause = posix_spawnp(&pid, command->path, &actions, &attributes, command->arguments,
				     command->environment ?: environ);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		fd_close(&copies[i]);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (!cause)
		return subprocess_adopt(child, pid, error);
	errno = cause;
	return error_errno(error, "%s", command->path);
}

int subprocess_adopt(struct subprocess *child, pid_t pid, struct error *error)
{
	int pidfd = pidfd_open(pid, 0);

	if (pidfd >= 0) {
		*child = (struct subprocess){ pid, pidfd };
		return 0;
	}

	int result = error_errno(error, "cannot keep track of a child process");

	/* ESRCH means that it has been reaped, and that its pid may be another's. */
	if (result != -ESRCH && kill(pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return result;
}

int subprocess_signal(const struct subprocess *child, int signo)
{
	if (!subprocess_is_held(child))
		return -ESRCH;
	return pidfd_send_signal(child->pidfd, signo, NULL, 0) < 0 ? -errno : 0;
}

int subprocess_wait(struct subprocess *child, int64_t deadline)
{
	siginfo_t news = { 0 };
	int result = subprocess_is_held(child) ? io_await_input(child->pidfd, deadline) : -ECHILD;

	if (result < 0)
		return result;
	if (TEMP_FAILURE_RETRY(waitid(P_PIDFD, child->pidfd, &news, WEXITED)) < 0)
		result = -errno;
	fd_close(&child->pidfd);
	return result ?: news.si_status + (news.si_code == CLD_EXITED ? 0 : SHELL_SIGNAL_BASE);
}

void subprocess_end(struct subprocess *child)
{
	subprocess_signal(child, SIGKILL);
	subprocess_wait(child, clock_now() + DEATH_MAX);
	subprocess_release(child);
}

void subprocess_release(struct subprocess *child)
{
	if (subprocess_wait(child, 0) == -ETIMEDOUT)
		fd_close(&child->pidfd);
}
