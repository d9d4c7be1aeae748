#include "serve/core/reaper.h"

#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static int children = -1; /* an epoll of pidfds */

static void *reaper_main(UNUSED void *argument)
{
	for (;;) {
		struct epoll_event event;
		siginfo_t status;

		if (epoll_wait(children, &event, 1, -1) != 1)
			continue;
		/* A child that has yet to exec may hold a copy, so closing would not remove it. */
		epoll_ctl(children, EPOLL_CTL_DEL, event.data.fd, NULL);
		waitid(P_PIDFD, event.data.fd, &status, WEXITED);
		close(event.data.fd);
	}
	return NULL;
}

int reaper_start(struct error *error)
{
	pthread_t thread;

	children = epoll_create1(EPOLL_CLOEXEC);
	if (children < 0 || (errno = pthread_create(&thread, NULL, reaper_main, NULL)))
		return error_errno(error, "cannot watch for children");
	return -pthread_detach(thread);
}

static void adopt(struct subprocess *child)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = child->pidfd };

	if (subprocess_is_held(child) &&
	    epoll_ctl(children, EPOLL_CTL_ADD, child->pidfd, &event) < 0)
		subprocess_release(child);
}

void reaper_adopt(struct sandbox_run *run)
{
	adopt(&run->stand_in);
	adopt(&run->warden);
	*run = (struct sandbox_run){ 0 };
}
