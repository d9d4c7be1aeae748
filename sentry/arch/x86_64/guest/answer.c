/* The part of the stub that answers calls by itself, from what the sentry has lent to the thread
 * (platform/answers.h). It runs in the guest, on a small stack in the mailbox, with no library.
 *
 * It changes nothing but the call's own output. It proposes a commit, which stub.S then tries. So
 * a thread that is stopped here, or that faults on a bad pointer, has not begun its call. Whatever
 * is unusual about a call, an error included, is left to the sentry. */
#include "platform/stub.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define UNBLOCKABLE (MASK_IS_LENT | UINT64_C(1) << (SIGSTOP - 1))
#define SETTABLE_FLAGS (O_APPEND | O_ASYNC | O_DIRECT | O_NOATIME)
#define USER_ADDRESS_BITS 47
/* A sleep that is stopped and continued starts again, so it may be late by this much. */
#define DOZE_MAX_NS 10000000

static void copy(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static bool is_user_range(uint64_t address, uint64_t size)
{
	return (address | size | (address + size)) >> USER_ADDRESS_BITS == 0;
}

static bool propose(struct mailbox *mailbox, _Atomic uint64_t *word, uint64_t expected,
		    uint64_t desired, int64_t result)
{
	mailbox->commit = (struct mailbox_commit){ word, expected, desired };
	atomic_store_explicit(&mailbox->result, result, memory_order_relaxed);
	return true;
}

static bool answer_id(struct mailbox *mailbox, uint32_t id)
{
	return propose(mailbox, &mailbox->answers.are_allowed, true, true, id);
}

static bool answer_mask(struct mailbox *mailbox, int how, const uint64_t *set, uint64_t *old)
{
	uint64_t lent = mailbox->answers.mask;
	uint64_t mask = set ? *set : lent;

	/* The old mask is written before the commit, and a second try must find the same input. */
	if (!(lent & MASK_IS_LENT) || (unsigned)how > SIG_SETMASK ||
	    (old && (uintptr_t)old - (uintptr_t)set + sizeof(*set) < 2 * sizeof(*set)))
		return false;
	if (set && how == SIG_BLOCK)
		mask |= lent;
	if (set && how == SIG_UNBLOCK)
		mask = lent & ~mask;
	if (old)
		*old = lent & ~MASK_IS_LENT;
	return propose(mailbox, &mailbox->answers.mask, lent, (mask & ~UNBLOCKABLE) | MASK_IS_LENT,
		       0);
}

static bool answer_action(struct mailbox *mailbox, unsigned signo, void *old)
{
	if (!mailbox->answers.actions_are_lent || signo - 1 >= ANSWER_SIGNALS)
		return false;
	copy(old, mailbox->lent.actions[signo - 1], sizeof(*mailbox->lent.actions));
	return propose(mailbox, &mailbox->answers.actions_are_lent, true, true, 0);
}

/* The only host call here: a wait in the direct lane that nobody wakes. */
static long doze(const struct timespec *duration)
{
	register const struct timespec *timeout __asm__("r10") = duration;
	long result = SYS_futex;
	uint32_t word = 0;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(&word), "S"(FUTEX_WAIT_PRIVATE), "d"(word), "r"(timeout)
			 : "rcx", "r11", "memory");
	return result;
}

/* With nowhere to put the time that is left, an interrupted sleep needs only its error. */
static bool answer_sleep(struct mailbox *mailbox, const struct timespec *wanted, uint64_t left)
{
	if (left || !wanted)
		return false;

	struct timespec duration = *wanted;
	return !duration.tv_sec && duration.tv_nsec <= DOZE_MAX_NS &&
	       doze(&duration) == -ETIMEDOUT &&
	       propose(mailbox, &mailbox->answers.are_allowed, true, true, 0);
}

static bool answer_read(struct mailbox *mailbox, uint64_t state, void *buffer, uint64_t count)
{
	struct file_window *window = &mailbox->answers.window;
	uint64_t offset = state & WINDOW_OFFSET_MASK;
	uint64_t left = window->size - offset;

	if (!is_user_range((uintptr_t)buffer, count) || (count >= left && !window->reaches_end))
		return false;
	count = MIN(count, left);
	copy(buffer, mailbox->lent.window + offset, count);
	return propose(mailbox, &window->state, state, state + count + WINDOW_ONE_READ,
		       (int64_t)count);
}

static bool answer_attributes(struct mailbox *mailbox, uint64_t state, uint64_t buffer,
			      const void *attributes, size_t size)
{
	if (!mailbox->answers.window.has_attributes)
		return false;
	copy((void *)buffer, attributes, size);
	return propose(mailbox, &mailbox->answers.window.state, state, state, 0);
}

static bool answer_control(struct mailbox *mailbox, uint64_t state, int command, unsigned flags)
{
	struct file_window *window = &mailbox->answers.window;

	if (command == F_GETFL)
		return propose(mailbox, &window->state, state, state,
			       window->flags | (state & WINDOW_NONBLOCK ? O_NONBLOCK : 0));
	return command == F_SETFL && !((flags ^ window->flags) & SETTABLE_FLAGS) &&
	       propose(mailbox, &window->state, state,
		       (state & ~WINDOW_NONBLOCK) | (flags & O_NONBLOCK ? WINDOW_NONBLOCK : 0), 0);
}

static bool names_the_descriptor(uint64_t path, unsigned flags)
{
	return flags == AT_EMPTY_PATH && path && !*(const char *)path;
}

/* Beside reading and closing, these are what language runtimes ask of each file that they open. */
static bool answer_file(struct mailbox *mailbox, uint64_t state, unsigned number,
			const uint64_t *args)
{
	struct file_window *window = &mailbox->answers.window;

	switch (number) {
	case SYS_read:
		return answer_read(mailbox, state, (void *)args[1], args[2]);
	case SYS_getdents64:
		return window->has_no_entries && propose(mailbox, &window->state, state, state, 0);
	case SYS_fstat:
		return answer_attributes(mailbox, state, args[1], &window->stat,
					 sizeof(window->stat));
	case SYS_newfstatat:
		return names_the_descriptor(args[1], args[3]) &&
		       answer_attributes(mailbox, state, args[2], &window->stat,
					 sizeof(window->stat));
	case SYS_statx:
		return !(args[3] & STATX__RESERVED) && names_the_descriptor(args[1], args[2]) &&
		       answer_attributes(mailbox, state, args[4], &window->statx,
					 sizeof(window->statx));
	case SYS_fcntl:
		return answer_control(mailbox, state, (int)args[1], args[2]);
	case SYS_lseek:
		return args[1] == 0 && args[2] == SEEK_CUR &&
		       propose(mailbox, &window->state, state, state,
			       window->start + (int64_t)(state & WINDOW_OFFSET_MASK));
	case SYS_ioctl:
		return (args[1] == TCGETS || args[1] == TCGETS2) &&
		       propose(mailbox, &window->state, state, state, -ENOTTY);
	case SYS_epoll_ctl:
		if (args[1] != EPOLL_CTL_ADD || window->set_fd < 0 ||
		    (int)args[0] != window->set_fd)
			return false;
		copy(mailbox->input, (const void *)args[3], sizeof(struct epoll_event));
		return propose(mailbox, &window->state, state, state, -EPERM);
	default:
		return false;
	}
}

static bool answer_empty(struct mailbox *mailbox, uint64_t state, unsigned number,
			 const uint64_t *args)
{
	return (number == SYS_read || (number == SYS_recvfrom && !(args[3] & ~MSG_DONTWAIT))) &&
	       args[2] && is_user_range(args[1], args[2]) &&
	       propose(mailbox, &mailbox->answers.window.state, state, state, -EAGAIN);
}

static bool answer_descriptor(struct mailbox *mailbox, unsigned number, const uint64_t *args)
{
	struct file_window *window = &mailbox->answers.window;
	uint64_t state = window->state;

	if ((state & (WINDOW_IS_LENT | WINDOW_FILE_CLOSED)) != WINDOW_IS_LENT ||
	    (int)args[number == SYS_epoll_ctl ? 2 : 0] != window->fd)
		return false;
	if (number == SYS_close && !(state & WINDOW_IS_EMPTY))
		return propose(mailbox, &window->state, state, state | WINDOW_FILE_CLOSED, 0);
	if (answers_clock() - window->lent_at > WINDOW_LIFE)
		return false;
	return state & WINDOW_IS_EMPTY ? answer_empty(mailbox, state, number, args)
				       : answer_file(mailbox, state, number, args);
}

/* Returns whether it has proposed a commit, with the call's result. */
__attribute__((section(".text.entry"))) bool answer_call(struct mailbox *mailbox)
{
	const struct answer_ids *ids = &mailbox->answers.ids;
	const uint64_t *args = (const uint64_t *)mailbox->args;
	unsigned number = mailbox->number;

	switch (number) {
	case SYS_getpid:
		return answer_id(mailbox, ids->pid);
	case SYS_gettid:
		return answer_id(mailbox, ids->tid);
	case SYS_getuid:
		return answer_id(mailbox, ids->uid);
	case SYS_geteuid:
		return answer_id(mailbox, ids->euid);
	case SYS_getgid:
		return answer_id(mailbox, ids->gid);
	case SYS_getegid:
		return answer_id(mailbox, ids->egid);
	case SYS_rt_sigprocmask:
		return args[3] == sizeof(uint64_t) &&
		       answer_mask(mailbox, (int)args[0], (const uint64_t *)args[1],
				   (uint64_t *)args[2]);
	case SYS_rt_sigaction:
		return args[3] == sizeof(uint64_t) && !args[1] && args[2] &&
		       answer_action(mailbox, args[0], (void *)args[2]);
	case SYS_nanosleep:
		return answer_sleep(mailbox, (const struct timespec *)args[0], args[1]);
	case SYS_clock_nanosleep:
		return (args[0] == CLOCK_REALTIME || args[0] == CLOCK_MONOTONIC) && !args[1] &&
		       answer_sleep(mailbox, (const struct timespec *)args[2], args[3]);
	default:
		return answer_descriptor(mailbox, number, args);
	}
}
