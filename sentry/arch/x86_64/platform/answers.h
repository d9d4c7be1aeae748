/* What the sentry lends to a thread, in its mailbox, so that the stub can answer some calls with no
 * help (guest/answer.c).
 *
 * The guest can write all of it. So it holds nothing that the thread could not have asked for, and
 * what the sentry reads back is no more than the thread could have set by a call. Each loan has one
 * word, which the sentry ends by an exchange and the stub commits to by a compare-and-exchange. An
 * answer thus comes wholly before the end of its loan, or is not given. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* In `mask`. The signal itself is never blocked. */
#define MASK_IS_LENT (UINT64_C(1) << (SIGKILL - 1))

/* In a window's `state`. */
#define WINDOW_OFFSET_MASK UINT64_C(0xfffff)
#define WINDOW_ONE_READ (UINT64_C(1) << 20)
#define WINDOW_READS_MASK (WINDOW_OFFSET_MASK * WINDOW_ONE_READ)
#define WINDOW_IS_EMPTY (UINT64_C(1) << 60) /* it only says that a read would have to wait */
#define WINDOW_NONBLOCK (UINT64_C(1) << 61)
#define WINDOW_FILE_CLOSED (UINT64_C(1) << 62)
#define WINDOW_IS_LENT (UINT64_C(1) << 63)

/* For how long a window's data and attributes hold, in ticks of answers_clock(): under a
 * millisecond. It bounds how late a guest that makes no other call sees a change by the host. */
#define WINDOW_LIFE (UINT64_C(1) << 20)

enum {
	ANSWER_SIGNALS = 64,
	ANSWER_ACTION_WORDS = 4,
	WINDOW_CAPACITY = 44 * 1024,
};

/* One descriptor that is open for reading, and the bytes that come next in it. */
struct file_window {
	_Atomic uint64_t state;
	int fd;
	int set_fd; /* another that is open, for epoll_ctl() to name; or -1 */
	unsigned flags; /* as F_GETFL gives them */
	uint32_t size; /* of the data */
	bool reaches_end; /* of the file */
	bool has_no_entries; /* it is a directory that has been read to its end */
	bool has_attributes;
	int64_t start; /* the file's offset at the first byte */
	uint64_t lent_at;
	struct stat stat;
	struct statx statx;
};

struct answer_ids {
	uint32_t pid, tid, uid, euid, gid, egid;
};

struct answers {
	_Atomic uint64_t are_allowed;
	_Atomic uint64_t actions_are_lent;
	struct answer_ids ids;
	_Alignas(64) _Atomic uint64_t mask;
	_Alignas(64) struct file_window window;
};

/* The large parts, which lie apart so that a thread with no use for them touches few pages. */
struct answer_data {
	uint64_t actions[ANSWER_SIGNALS][ANSWER_ACTION_WORDS]; /* from signal 1 */
	_Alignas(64) char window[WINDOW_CAPACITY];
};

static inline uint64_t answers_clock(void)
{
	return __builtin_ia32_rdtsc();
}
