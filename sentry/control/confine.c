#include "control/confine.h"

#include "base/auto.h"
#include "base/io.h"
#include "base/sysctl.h"
#include "control/filter.h"
#include "control/landlock.h"
#include "protocol/spec.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define OWN_LABELS "/" SENTRY_PROC "/self/attr/"

/* What it takes to act for any guest user on a granted file. */
static const cap_value_t file_capabilities[] = { CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER,
						 CAP_FSETID, CAP_SETFCAP };

/* The values of kernel.yama.ptrace_scope under which a parent may not simply trace its child. */
enum {
	YAMA_CAPABILITY_ONLY = 2,
	YAMA_NOBODY = 3,
};

static bool tracing_needs_capability;

static bool holds(cap_value_t capability)
{
	cap_t held = cap_get_proc();
	cap_flag_value_t value = CAP_CLEAR;

	cap_get_flag(held, capability, CAP_PERMITTED, &value);
	cap_free(held);
	return value == CAP_SET;
}

int confine_survey(struct error *error)
{
	long scope = sysctl_number("kernel/yama/ptrace_scope", 0);

	if (scope >= YAMA_NOBODY)
		return error_set(
			error, -EPERM,
			"kernel.yama.ptrace_scope is 3, so guests cannot be traced; set it to 2 or less, which takes a reboot");
	tracing_needs_capability = scope == YAMA_CAPABILITY_ONLY;
	if (tracing_needs_capability && !holds(CAP_SYS_PTRACE))
		return error_set(
			error, -EPERM,
			"kernel.yama.ptrace_scope is 2; set it to 1, or give Picket CAP_SYS_PTRACE");
	return 0;
}

static int take_labels(const char *profile, const char *label, struct error *error)
{
	AUTO(buffer_fini) struct buffer command = { 0 };
	int result = 0;

	if (*profile) {
		buffer_printf(&command, "changeprofile %s", profile);
		result = command.failed ? -ENOMEM
					: io_write_file(AT_FDCWD, OWN_LABELS "apparmor/current",
							command.data);
	}
	if (result < 0)
		return error_wrap(error, result, "process.apparmorProfile: %s", profile);
	result = *label ? io_write_file(AT_FDCWD, OWN_LABELS "current", label) : 0;
	if (result == -EINVAL)
		return error_set(error, result,
				 "process.selinuxLabel: no SELinux policy of this host knows %s",
				 label);
	return result < 0 ? error_wrap(error, result, "process.selinuxLabel: %s", label) : 0;
}

int confine_files(const char *apparmor_profile, const char *selinux_label, int stub,
		  struct error *error)
{
	/* The old root ends up on top of the new one, whence it is taken off. */
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return error_errno(error, "cannot leave the host's root");

	int result = take_labels(apparmor_profile, selinux_label, error);
	if (result < 0)
		return result;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_errno(error, "cannot give up new privileges");
	return landlock_confine(stub, error);
}

static int keep_if_held(cap_t kept, cap_value_t capability)
{
	cap_flag_value_t value = holds(capability) ? CAP_SET : CAP_CLEAR;

	if (cap_set_flag(kept, CAP_PERMITTED, 1, &capability, value) < 0 ||
	    cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, value) < 0)
		return -errno;
	return 0;
}

static int drop_capabilities(void)
{
	cap_t kept = cap_init();
	int result = kept ? 0 : -ENOMEM;

	for (size_t i = 0; i < ARRAY_SIZE(file_capabilities); i++)
		result = result ?: keep_if_held(kept, file_capabilities[i]);
	/* Yama asks for it at each copy from a guest. The pid namespace holds no other target. */
	if (tracing_needs_capability)
		result = result ?: keep_if_held(kept, CAP_SYS_PTRACE);
	if (result == 0 && cap_set_proc(kept) < 0)
		result = -errno;
	cap_free(kept);
	return result;
}

int confine_calls(struct error *error)
{
	int result = drop_capabilities();

	if (result < 0)
		return error_wrap(error, result, "cannot drop capabilities");
	/* A change of ids clears this. Had the warden died since, the channel would say so. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return error_errno(error, "cannot tie the sentry to the warden");
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
		    &sentry_filter))
		return error_errno(error, "cannot load the sentry's filter");
	return 0;
}
