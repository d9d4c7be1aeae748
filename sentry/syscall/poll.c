/* poll, select and epoll_wait, in all their forms. */
#include "fs/event/poll.h"

#include <limits.h>
#include <sys/personality.h>
#include <sys/time.h>

#include "fs/event/epoll.h"
#include "kernel/charge.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "syscall/handlers.h"
#include "vfs/fdtable.h"
#include "vfs/readiness.h"

#define WORD_BITS 64

enum {
	SELECT_SETS = 3
};

/* The events that each of select()'s sets asks for. The first bit is in no other set. */
static const struct {
	short own, all;
} select_events[SELECT_SETS] = {
	{ POLLIN, POLL_READABLE | POLLRDBAND | POLLHUP | POLLERR },
	{ POLLOUT, POLL_WRITABLE | POLLWRBAND | POLLERR },
	{ POLLPRI, POLLPRI },
};

/* A timeout of 0 gives the deadline 0, without a look at the clock. */
static int64_t deadline_after(struct task *task, int64_t timeout)
{
	return timeout ? task_deadline(task, timeout) : 0;
}

static int64_t deadline_after_ms(struct task *task, int timeout)
{
	return deadline_after(task, timeout < 0 ? NO_DEADLINE : timeout * NS_PER_MS);
}

/* Reads the timeout and sets the signal mask of a "p" call. */
static int prepare_wait(struct task *task, uaddr_t timeout, uaddr_t sigmask, size_t sigsetsize,
			int64_t *deadline)
{
	int64_t span = NO_DEADLINE;
	int result = timeout.value ? copy_timespec_from_guest(task, &span, timeout) : 0;

	if (result < 0)
		return result;
	*deadline = deadline_after(task, span);
	return signal_set_call_mask(task, sigmask, sigsetsize);
}

/* Whether the guest's timeout is to be updated, and to what. */
static bool has_time_left(const struct task *task, int64_t deadline, int64_t *left)
{
	if (deadline == 0 || deadline == NO_DEADLINE || (task->personality & STICKY_TIMEOUTS))
		return false;
	*left = deadline - clock_now();
	*left = MAX(*left, 0);
	return true;
}

/* Linux lets this fail quietly: the timeout may be in read-only memory. */
static void store_time_left(struct task *task, uaddr_t timeout, int64_t deadline)
{
	int64_t left;

	if (has_time_left(task, deadline, &left))
		(void)copy_timespec_to_guest(task, timeout, left);
}

static long poll_array(struct task *task, uaddr_t array, unsigned count, int64_t deadline)
{
	if (count > (unsigned)fd_limit(task))
		return -EINVAL;

	size_t size = count * sizeof(struct pollfd);
	AUTO(charged_free) struct pollfd *fds = charged_alloc(size + 1);

	if (!fds)
		return -ENOMEM;
	if (count && copy_from_guest(task, fds, array, size) < 0)
		return -EFAULT;

	long ready = poll_descriptors(task, &(struct poll_request){ fds, count, false, deadline });

	return count && copy_to_guest(task, array, fds, size) < 0 ? -EFAULT : ready;
}

long sys_poll(struct task *task, uaddr_t fds, unsigned nfds, int timeout)
{
	return poll_array(task, fds, nfds, deadline_after_ms(task, timeout));
}

long sys_ppoll(struct task *task, uaddr_t fds, unsigned nfds, uaddr_t timeout, uaddr_t sigmask,
	       size_t sigsetsize)
{
	int64_t deadline;
	long result = prepare_wait(task, timeout, sigmask, sigsetsize, &deadline);

	if (result < 0)
		return result;
	result = poll_array(task, fds, nfds, deadline);
	store_time_left(task, timeout, deadline);
	return result;
}

/* The sentry's copy of select()'s sets, one after another. */
struct fd_sets {
	const uaddr_t *addresses;
	int size; /* in bits, of each */
	size_t words; /* of each */
	uint64_t *bits;
};

static uint64_t *set_word(const struct fd_sets *sets, int set, int fd)
{
	return &sets->bits[set * sets->words + fd / WORD_BITS];
}

static int sets_copy(struct task *task, const struct fd_sets *sets, bool to_guest)
{
	size_t size = sets->words * sizeof(uint64_t);

	for (int set = 0; set < SELECT_SETS && size; set++) {
		uaddr_t address = sets->addresses[set];

		if (!address.value)
			continue;
		if (to_guest ? copy_to_guest(task, address, set_word(sets, set, 0), size)
			     : copy_from_guest(task, set_word(sets, set, 0), address, size))
			return -EFAULT;
	}
	return 0;
}

/* Moves the sets' members into `fds`, leaving the sets empty, and returns how many there were. */
static long sets_to_array(struct task *task, const struct fd_sets *sets, struct pollfd *fds)
{
	long count = 0;

	for (int fd = 0; fd < sets->size; fd++) {
		int events = 0;

		for (int set = 0; set < SELECT_SETS; set++)
			if (*set_word(sets, set, fd) >> fd % WORD_BITS & 1)
				events |= select_events[set].all;
		if (events && !fdtable_peek(task->fds, fd))
			return -EBADF;
		if (events)
			fds[count++] = (struct pollfd){ .fd = fd, .events = (short)events };
	}
	for (size_t word = 0; word < SELECT_SETS * sets->words; word++)
		sets->bits[word] = 0;
	return count;
}

static long sets_from_array(const struct fd_sets *sets, const struct pollfd *fds, long count)
{
	long ready = 0;

	for (const struct pollfd *fd = fds; fd < fds + count; fd++) {
		for (int set = 0; set < SELECT_SETS; set++) {
			if (!(fd->events & select_events[set].own) ||
			    !(fd->revents & (select_events[set].all | POLLNVAL)))
				continue;
			*set_word(sets, set, fd->fd) |= UINT64_C(1) << fd->fd % WORD_BITS;
			ready++;
		}
	}
	return ready;
}

static long select_sets(struct task *task, int nfds, const uaddr_t *addresses, int64_t deadline)
{
	if (nfds < 0)
		return -EINVAL;

	int size = MIN(nfds, fdtable_capacity(task->fds));
	size_t words = align_up(size, WORD_BITS) / WORD_BITS;
	AUTO(charged_free)
	uint64_t *bits = charged_alloc((SELECT_SETS * words + 1) * sizeof(*bits));
	AUTO(charged_free) struct pollfd *fds = charged_alloc((size + 1) * sizeof(*fds));
	const struct fd_sets sets = { addresses, size, words, bits };

	if (!bits || !fds)
		return -ENOMEM;

	long count = sets_copy(task, &sets, false) ?: sets_to_array(task, &sets, fds);

	if (count < 0)
		return count;

	long ready = poll_descriptors(task, &(struct poll_request){ fds, count, true, deadline });

	if (ready < 0)
		return ready;
	ready = sets_from_array(&sets, fds, count);
	return sets_copy(task, &sets, true) ?: ready;
}

static int copy_timeval_from_guest(struct task *task, int64_t *ns, uaddr_t from)
{
	struct timeval time;

	if (copy_from_guest(task, &time, from, sizeof(time)) < 0)
		return -EFAULT;

	struct timespec carried = { ns_add(time.tv_sec, time.tv_usec / US_PER_SECOND),
				    time.tv_usec % US_PER_SECOND * NS_PER_US };

	if (time.tv_sec < 0 || time.tv_usec < 0)
		return -EINVAL;
	*ns = ns_from_timespec(carried);
	return 0;
}

long sys_select(struct task *task, int nfds, uaddr_t readfds, uaddr_t writefds, uaddr_t exceptfds,
		uaddr_t timeout)
{
	int64_t span = NO_DEADLINE;
	long result = timeout.value ? copy_timeval_from_guest(task, &span, timeout) : 0;

	if (result < 0)
		return result;

	int64_t deadline = deadline_after(task, span);

	result = select_sets(task, nfds, (uaddr_t[]){ readfds, writefds, exceptfds }, deadline);
	if (has_time_left(task, deadline, &span)) {
		struct timeval left = { span / NS_PER_SECOND, span % NS_PER_SECOND / NS_PER_US };

		(void)copy_to_guest(task, timeout, &left, sizeof(left));
	}
	return result;
}

long sys_pselect6(struct task *task, int nfds, uaddr_t readfds, uaddr_t writefds, uaddr_t exceptfds,
		  uaddr_t timeout, uaddr_t sigmask)
{
	struct {
		uaddr_t address;
		size_t size;
	} mask = { 0 };
	int64_t deadline;

	if (sigmask.value && copy_from_guest(task, &mask, sigmask, sizeof(mask)) < 0)
		return -EFAULT;

	long result = prepare_wait(task, timeout, mask.address, mask.size, &deadline);

	if (result < 0)
		return result;
	result = select_sets(task, nfds, (uaddr_t[]){ readfds, writefds, exceptfds }, deadline);
	store_time_left(task, timeout, deadline);
	return result;
}

static long wait_for_events(struct task *task, int epfd, uaddr_t events, int maxevents,
			    int64_t deadline)
{
	AUTO(file_put) struct file *set = fdtable_get(task->fds, epfd);

	if (maxevents <= 0 || (size_t)maxevents > INT_MAX / sizeof(struct epoll_event))
		return -EINVAL;
	if (events.value >= UADDR_LIMIT)
		return -EFAULT;
	return set ? epoll_collect(task, set, events, maxevents, deadline) : -EBADF;
}

long sys_epoll_wait(struct task *task, int epfd, uaddr_t events, int maxevents, int timeout)
{
	return wait_for_events(task, epfd, events, maxevents, deadline_after_ms(task, timeout));
}

long sys_epoll_pwait(struct task *task, int epfd, uaddr_t events, int maxevents, int timeout,
		     uaddr_t sigmask, size_t sigsetsize)
{
	return signal_set_call_mask(task, sigmask, sigsetsize)
		       ?: sys_epoll_wait(task, epfd, events, maxevents, timeout);
}

long sys_epoll_pwait2(struct task *task, int epfd, uaddr_t events, int maxevents, uaddr_t timeout,
		      uaddr_t sigmask, size_t sigsetsize)
{
	int64_t deadline;
	int result = prepare_wait(task, timeout, sigmask, sigsetsize, &deadline);

	return result < 0 ? result : wait_for_events(task, epfd, events, maxevents, deadline);
}
