#include "shim/blocking.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "base/io.h"
#include "base/loop.h"
#include "protocol/status.h"

#define WATCH_RETRY_DELAY (100 * NS_PER_MS)

struct worker {
	int (*work)(void *argument, struct error *error);
	void *argument;
	struct error *error;
	int result;
	int done; /* an eventfd */
};

static void await_input(int fd)
{
	while (io_await_input(fd, 0) == -ETIMEDOUT) {
		if (loop_wait_fd(fd, EPOLLIN, NO_DEADLINE) < 0)
			fiber_suspend_until(clock_now() + WATCH_RETRY_DELAY);
	}
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	worker->result = worker->work(worker->argument, worker->error);
	eventfd_write(worker->done, 1);
	return NULL;
}

int blocking_run(int (*work)(void *argument, struct error *error), void *argument,
		 struct error *error)
{
	AUTO(close) int done = eventfd(0, EFD_CLOEXEC);
	struct worker worker = { .work = work, .argument = argument, .error = error, .done = done };
	pthread_t thread;

	if (done < 0 || (errno = pthread_create(&thread, NULL, worker_main, &worker)) != 0)
		return error_errno(error, "cannot start a thread");
	await_input(done);
	pthread_join(thread, NULL);
	return worker.result;
}

int blocking_reap(struct subprocess *child)
{
	await_input(child->pidfd);

	int status = subprocess_wait(child, NO_DEADLINE);

	return status < 0 ? STATUS_OWN_FAILURE : status;
}

static void reap_disowned(void *argument)
{
	blocking_reap(argument);
	free(argument);
}

void blocking_disown(struct subprocess *child)
{
	struct subprocess *kept = subprocess_is_held(child) ? malloc(sizeof(*kept)) : NULL;

	if (kept && fiber_start(reap_disowned, kept)) {
		*kept = *child;
		child->pidfd = -1;
		return;
	}
	free(kept);
	subprocess_release(child);
}
