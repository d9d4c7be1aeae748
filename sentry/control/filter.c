#include "control/filter.h"

#include "base/auto.h"
#include "base/io.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define WORKER_CLONE_FLAGS                                                                  \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define IOCTL_TYPE_MASK (_IOC_TYPEMASK << _IOC_TYPESHIFT)
#define SECCOMP_IOCTL_TYPE ('!' << _IOC_TYPESHIFT)

/* Makes libseccomp search the calls as a tree. */
#define OPTIMIZE_AS_TREE 2

static const struct rule {
	int call;
	uint32_t action;
	unsigned argument;
	uint64_t mask, value; /* with a mask of 0, there is no condition */
} rules[] = {
#define ALLOW(call, reason) ALLOW_BITS(call, 0, 0, 0, reason)
#define ALLOW_IF(call, argument, value, reason) \
	ALLOW_BITS(call, argument, UINT32_MAX, value, reason)
#define ALLOW_BITS(call, argument, mask, value, reason) \
	{ SCMP_SYS(call), SCMP_ACT_ALLOW, argument, mask, value },
#define REFUSE(call) { SCMP_SYS(call), SCMP_ACT_ERRNO(ENOSYS), 0, 0, 0 },
#include "control/hostcalls.def"
};

static int add_rule(scmp_filter_ctx filter, const struct rule *rule)
{
	struct scmp_arg_cmp condition = { rule->argument, SCMP_CMP_MASKED_EQ, rule->mask,
					  rule->value };

	return seccomp_rule_add_array(filter, rule->action, rule->call, rule->mask ? 1 : 0,
				      &condition);
}

static int export(scmp_filter_ctx filter, struct buffer *program)
{
	AUTO(close) int file = memfd_create("filter", MFD_CLOEXEC);
	int result = file < 0 ? -errno : seccomp_export_bpf(filter, file);

	if (result == 0 && lseek(file, 0, SEEK_SET) < 0)
		result = -errno;
	return result ?: io_read_all(file, program);
}

int sentry_filter_build(struct buffer *program)
{
	/* A trap runs no host code, and lets the sentry name the call as it dies. */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);

	if (!filter)
		return -ENOMEM;

	int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

	result = result ?: seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		result = result ?: add_rule(filter, &rules[i]);
	result = result ?: export(filter, program);
	seccomp_release(filter);
	return result;
}

bool sentry_filter_reaches_host(int number)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (rules[i].call == number && rules[i].action == SCMP_ACT_ALLOW)
			return true;
	return false;
}
