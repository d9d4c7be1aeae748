/* Most polls find something ready or do not wait, so the first scan registers nothing. Only a
 * call that must sleep takes references to its files and joins their queues. */
#include "fs/event/poll.h"

#include "kernel/charge.h"
#include "kernel/signal.h"
#include "kernel/wait.h"
#include "vfs/fdtable.h"
#include "vfs/readiness.h"

struct poll_entry {
	struct readiness readiness;
	struct file *file;
	struct fiber *fiber;
};

static short scan_one(struct task *task, const struct pollfd *fd, bool only_asked)
{
	if (fd->fd < 0)
		return 0;

	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd->fd);

	if (!file)
		return POLLNVAL;
	return (short)(file_poll(file, NULL) & (fd->events | (only_asked ? 0 : POLL_ALWAYS)));
}

static long scan(struct task *task, const struct poll_request *request)
{
	long ready = 0;

	for (size_t i = 0; i < request->count; i++) {
		request->fds[i].revents = scan_one(task, &request->fds[i], request->only_asked);
		ready += request->fds[i].revents != 0;
	}
	return ready;
}

static void wake_poller(struct readiness *readiness, UNUSED uint32_t events)
{
	fiber_wake(container_of(readiness, struct poll_entry, readiness)->fiber);
}

static long sleep_and_scan(struct task *task, const struct poll_request *request)
{
	for (;;) {
		int result = task_sleep(task, request->deadline);
		long ready = scan(task, request);

		if (ready || result == -ETIMEDOUT)
			return ready;
		if (result < 0)
			return -ERESTARTNOHAND;
	}
}

long poll_descriptors(struct task *task, const struct poll_request *request)
{
	long ready = scan(task, request);

	if (ready)
		return ready;
	/* Even without a wait, a signal that ppoll()'s mask lets in interrupts it. */
	if (request->deadline == 0)
		return task->signals.has_saved_mask && signal_pending(task) ? -ERESTARTNOHAND : 0;

	AUTO(charged_free)
	struct poll_entry *entries = charged_alloc((request->count + 1) * sizeof(*entries));

	if (!entries)
		return -ENOMEM;
	for (size_t i = 0; i < request->count; i++) {
		entries[i].fiber = task->fiber;
		entries[i].file = fdtable_get(task->fds, request->fds[i].fd);
		if (entries[i].file)
			readiness_start(&entries[i].readiness, entries[i].file,
					(uint16_t)request->fds[i].events, wake_poller);
	}
	ready = sleep_and_scan(task, request);
	for (size_t i = 0; i < request->count; i++) {
		readiness_stop(&entries[i].readiness);
		file_put(entries[i].file);
	}
	return ready;
}
