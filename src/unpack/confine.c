#include "unpack/confine.h"

#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/auto.h"

#define HEAP_MAX (2 * GIB)

DEFINE_AUTO(scmp_filter_ctx, seccomp_release)

static const char *const calls[] = {
	"read",		 "pread64",	"write",      "lseek",	   "close",   "fstat",
	"newfstatat",	 "openat",	"ftruncate",  "mkdir",	   "mknodat", "symlink",
	"link",		 "readlink",	"unlinkat",   "utimensat", "brk",     "mmap",
	"mremap",	 "munmap",	"madvise",    "getrandom", "futex",   "sysinfo",
	"clock_gettime", "sigaltstack", "exit_group",
};

/* Whoever lacks the privilege for chroot() has it in a user namespace. */
static int enter_root(int root)
{
	if (fchdir(root) < 0)
		return -errno;
	if (chroot(".") < 0 && (errno != EPERM || unshare(CLONE_NEWUSER) < 0 || chroot(".") < 0))
		return -errno;
	return 0;
}

static int drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	return 0;
}

static int bound_heap(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_DATA, &limit) < 0)
		return -errno;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, HEAP_MAX);
	return setrlimit(RLIMIT_DATA, &limit) < 0 ? -errno : 0;
}

static int restrict_calls(void)
{
	AUTO(seccomp_release) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int result = filter ? seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(chmod), 1,
					       SCMP_A1(SCMP_CMP_MASKED_EQ, S_ISUID | S_ISGID, 0))
			    : -ENOMEM;

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(calls); i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
					  seccomp_syscall_resolve_name(calls[i]), 0);
	return result ?: seccomp_load(filter);
}

int unpack_confine(int root, struct error *error)
{
	int result = enter_root(root) ?: drop_privileges() ?: bound_heap() ?: restrict_calls();

	return result < 0 ? error_wrap(error, result,
				       "cannot confine the unpacker (see picket doctor)")
			  : 0;
}
