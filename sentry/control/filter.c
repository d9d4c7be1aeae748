#include "control/filter.h"

#include "control/crash.h"
#include "platform/maps_query.h"
#include "platform/pagemap.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define WORKER_CLONE_FLAGS                                                                  \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define IOCTL_TYPE_MASK (_IOC_TYPEMASK << _IOC_TYPESHIFT)
#define SECCOMP_IOCTL_TYPE ('!' << _IOC_TYPESHIFT)

#define ALLOW(call, reason) { .number = SYS_##call },
#define ALLOW_IF(call, argument, value, reason) \
	ALLOW_BITS(call, argument, UINT32_MAX, value, reason)
#define ALLOW_BITS(call, argument, mask, value, reason) \
	{ SYS_##call, { { argument, SCMP_CMP_MASKED_EQ, mask, value } } },

static const struct filter_rule allowed[] = {
#include "control/hostcalls.def"
};

/* What a C library may try by itself, inside malloc(), qsort() or pthread_create(), and can do
 * without. These get ENOSYS and reach no host code, as do the calls from SENTRY_NEWER_CALLS on. */
static const struct filter_rule refused[] = {
	/* Setting up a thread. */
	{ .number = SYS_clone3 },
	{ .number = SYS_set_robust_list },
	{ .number = SYS_rt_sigaction },
	{ .number = SYS_membarrier },
	{ .number = SYS_gettid },
	{ .number = SYS_getpid },
	/* Sizing a heap or a sort, and naming a mapping. */
	{ .number = SYS_sysinfo },
	{ .number = SYS_sched_getaffinity },
	{ .number = SYS_getrlimit },
	{ .number = SYS_prctl },
	{ .number = SYS_open },
	{ .number = SYS_stat },
	{ .number = SYS_fstat },
	/* On a host that has no vDSO. */
	{ .number = SYS_getcpu },
	{ .number = SYS_clock_getres },
#ifdef SENTRY_SANITIZED
	{ .number = SYS_readlink },
	{ .number = SYS_pipe },
#endif
};

const struct filter_table sentry_allowed_calls = FILTER_TABLE(allowed);
const struct filter_table sentry_refused_calls = FILTER_TABLE(refused);
