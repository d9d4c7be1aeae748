#include "layer/confine.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/auto.h"

/* All that the first version of Landlock knows. The filter allows none of what came later. */
#define ACCESS_ALL (2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1)
#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_SEAL                                                                  \
	(ACCESS_READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG | \
	 LANDLOCK_ACCESS_FS_REMOVE_FILE)

DEFINE_AUTO(scmp_filter_ctx, seccomp_release)

static const char *const reading_calls[] = {
	"read",		 "pread64",	"write",      "lseek",	    "close",
	"fcntl",	 "fstat",	"newfstatat", "statx",	    "getdents64",
	"flistxattr",	 "brk",		"mmap",	      "mremap",	    "munmap",
	"madvise",	 "getrandom",	"geteuid",    "sysinfo",    "futex",
	"clock_gettime", "sigaltstack", "exit_group", "readlinkat", NULL,
};

static const char *const sealing_calls[] = {
	"pwrite64", "copy_file_range", "ftruncate", "fchmod",
	"fsync",    "sync_file_range", "unlinkat",  NULL,
};

static bool allow_beneath(int ruleset, int folder, uint64_t access)
{
	struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = folder };

	return folder < 0 ||
	       syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

static int restrict_files(int top, int sealed, const struct bases *bases, bool seals)
{
	struct landlock_ruleset_attr handled = { .handled_access_fs = ACCESS_ALL };

	if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0)
		return 0;

	AUTO(close)
	int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	bool works = ruleset >= 0 && allow_beneath(ruleset, top, ACCESS_READ) &&
		     allow_beneath(ruleset, sealed, seals ? ACCESS_SEAL : ACCESS_READ);

	for (size_t i = 0; works && i < bases->count; i++)
		works = allow_beneath(ruleset, bases->items[i].fd, ACCESS_READ);
	return works && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 ? 0 : -errno;
}

static int allow_calls(scmp_filter_ctx filter, const char *const *names)
{
	int result = 0;

	for (; result == 0 && *names; names++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
					  seccomp_syscall_resolve_name(*names), 0);
	return result;
}

static int allow_open(scmp_filter_ctx filter, int flags)
{
	return seccomp_rule_add(
		filter, SCMP_ACT_ALLOW, SCMP_SYS(openat), 1,
		SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC, flags));
}

/* Even a sealer can write only to a file that it has just made. */
static int restrict_calls(bool seals)
{
	AUTO(seccomp_release) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int result = filter ? allow_calls(filter, reading_calls) ?: allow_open(filter, O_RDONLY)
			    : -ENOMEM;

	if (seals)
		result = result ?: allow_calls(filter, sealing_calls) ?: allow_open(filter, O_RDWR | O_CREAT | O_EXCL);
	return result ?: seccomp_load(filter);
}

int layer_confine(int top, int sealed, const struct bases *bases, bool seals, struct error *error)
{
	int result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0;

	result = result ?: restrict_files(top, sealed, bases, seals) ?: restrict_calls(seals);
	return result < 0 ? error_wrap(error, result, "cannot confine the reader of the store") : 0;
}
