/* Every host call that a guest's process can make is in the tables of this file, or has
 * NOTIFIED in its row (syscall/table.h).
 *
 * Any other traps, and a trapped call can never be made to run. A notified one can, by a sentry
 * that has been taken over, so only calls that the sentry itself may make are notified by their
 * own number. The stub carries the rest under numbers that the host does not have. */
#include "platform/filter.h"

#include "platform/stub.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define IS(index, value)                     \
	{                                    \
		index, SCMP_CMP_EQ, value, 0 \
	}
#define MASKED(index, mask, value)                     \
	{                                              \
		index, SCMP_CMP_MASKED_EQ, mask, value \
	}
#define INT_IS(index, value) MASKED(index, UINT32_MAX, value)
#define PRIVATE_FUTEX(operation) \
	MASKED(1, UINT32_MAX & ~FUTEX_CLOCK_REALTIME, (operation) | FUTEX_PRIVATE_FLAG)

#define MAP_NEVER (MAP_HUGETLB | MAP_SYNC)
#define MAP_NOT_DIRECT (MAP_NEVER | MAP_LOCKED)

/* The direct lane: calls that touch only the caller's own memory and scheduling. */
static const struct filter_rule direct_rules[] = {
	{ SYS_mmap,
	  { MASKED(3, MAP_TYPE | MAP_ANONYMOUS | MAP_NOT_DIRECT, MAP_PRIVATE | MAP_ANONYMOUS) } },
	{ .number = SYS_munmap },
	{ .number = SYS_mprotect },
	{ SYS_madvise, { INT_IS(2, MADV_HUGEPAGE) } },
	{ SYS_madvise, { INT_IS(2, MADV_NOHUGEPAGE) } },
	{ SYS_madvise, { INT_IS(2, MADV_DONTFORK) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAIT) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAKE) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAIT_BITSET) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAKE_BITSET) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_REQUEUE) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_CMP_REQUEUE) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAKE_OP) } },
	{ .number = SYS_sched_yield },
};

/* These two tables are direct too, except in a restored sandbox. There, memory that the guest takes
 * for anonymous is mapped from the snapshot: discarding it would bring the old contents back, and
 * growing it would reach other processes' pages. So mremap() then needs the tracer's leave. */
static const struct filter_rule discard_rules[] = {
	{ SYS_madvise, { INT_IS(2, MADV_DONTNEED) } },
	{ SYS_madvise, { INT_IS(2, MADV_FREE) } },
};

static const struct filter_rule remap_rules[] = {
	{ .number = SYS_mremap },
};

/* What the sentry does inside a guest's process, beyond the direct lane's memory calls. The
 * guest can do the same, by jumping into the stub. Its clones and execs stop for the tracer, who
 * kills a process that makes one unasked. */
static const struct filter_rule stub_rules[] = {
	{ SYS_mmap, { MASKED(3, MAP_ANONYMOUS | MAP_NEVER, MAP_ANONYMOUS) } },
	{ SYS_mmap, { MASKED(3, MAP_NEVER, 0), { 4, SCMP_CMP_LT, STUB_LOAN_FDS, 0 } } },
	{ SYS_madvise, { IS(2, MADV_DOFORK) } },
	{ SYS_madvise, { IS(2, MADV_WIPEONFORK) } },
	{ SYS_madvise, { IS(2, MADV_KEEPONFORK) } },
	{ SYS_madvise, { IS(2, MADV_REMOVE) } },
	{ SYS_madvise, { IS(2, MADV_POPULATE_WRITE) } },
	{ .number = SYS_msync },
	{ .number = SYS_mlock2 },
	{ .number = SYS_munlock },
	{ .number = SYS_mlockall },
	{ .number = SYS_munlockall },
	{ SYS_close_range, { IS(0, HOST_SLOT_FIRST), IS(1, HOST_SLOTS - 1), IS(2, 0) } },
	{ SYS_clone, { IS(0, HOST_CLONE_FORK) } },
	{ SYS_clone, { IS(0, HOST_CLONE_VFORK) } },
	{ SYS_clone, { IS(0, HOST_CLONE_THREAD) } },
	{ SYS_execveat, { IS(0, STUB_PROGRAM_FD), IS(4, AT_EMPTY_PATH) } },
	{ .number = SYS_exit },
};

/* Without a listener, loans arrive by this call, which waits for the tracer's leave. */
static const struct filter_rule loan_rules[] = {
	{ SYS_recvmsg, { IS(0, STUB_SOCKET_FD), IS(2, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) } },
};

const struct filter_table guest_direct_calls = FILTER_TABLE(direct_rules);
const struct filter_table guest_discard_calls = FILTER_TABLE(discard_rules);
const struct filter_table guest_remap_calls = FILTER_TABLE(remap_rules);
const struct filter_table guest_stub_calls = FILTER_TABLE(stub_rules);
const struct filter_table guest_loan_calls = FILTER_TABLE(loan_rules);

bool guest_filter_is_direct(int number)
{
	return filter_table_has(&guest_direct_calls, number) ||
	       filter_table_has(&guest_remap_calls, number);
}
