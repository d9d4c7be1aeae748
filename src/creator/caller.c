#include "creator/caller.h"

#include "base/auto.h"
#include "host/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static int caller = -1;

int caller_receive(struct message *request, struct error *error)
{
	struct pollfd channel = { .fd = CREATOR_CHANNEL_FD };

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    close_range(CREATOR_CHANNEL_FD, UINT_MAX, CLOSE_RANGE_CLOEXEC) < 0 ||
	    (caller = pidfd_open(getppid(), 0)) < 0)
		return error_errno(error, "cannot follow the caller");
	/* One that died before all that has hung up. */
	if (poll(&channel, 1, 0) != 0)
		return error_set(error, -ESRCH, "only Picket's own programs run this");

	int result = message_receive(CREATOR_CHANNEL_FD, request, MSG_DONTWAIT);

	return result < 0 ? error_wrap(error, result, "cannot read the request") : 0;
}

int caller_pidfd(void)
{
	return caller;
}

void caller_warn(UNUSED void *context, const char *text)
{
	AUTO(message_release) struct message notice = { .header.type = MESSAGE_NOTICE };

	buffer_add_text(&notice.body, text);
	message_send(CREATOR_CHANNEL_FD, &notice, 0);
}

int caller_hand_over(enum child_role role, pid_t pid, struct error *error)
{
	AUTO(message_release)
	struct message report = { .header = { .type = MESSAGE_CHILD, .run = role, .value = pid } };
	int pidfd = pidfd_open(pid, 0);
	int result = message_add_fd(&report, pidfd < 0 ? -errno : pidfd)
			     ?: message_send(CREATOR_CHANNEL_FD, &report, 0);

	return result < 0 ? error_wrap(error, result, "cannot hand a process to the caller") : 0;
}

void caller_reply(int result, const struct error *error)
{
	child_report(CREATOR_CHANNEL_FD, result, error);
	_exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
