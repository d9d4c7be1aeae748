#include "control/confine.h"

#include "base/auto.h"
#include "base/io.h"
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
	return result < 0 ? error_wrap(error, result, "process.selinuxLabel: %s", label) : 0;
}

int confine_files(const char *apparmor_profile, const char *selinux_label, struct error *error)
{
	/* The old root ends up on top of the new one, whence it is taken off. */
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return error_errno(error, "cannot leave the host's root");

	int result = take_labels(apparmor_profile, selinux_label, error);
	if (result < 0)
		return result;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_errno(error, "cannot give up new privileges");
	return landlock_confine(error);
}

static int keep_file_capabilities(void)
{
	cap_t held = cap_get_proc();
	cap_t kept = cap_init();
	int result = held && kept ? 0 : -ENOMEM;

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(file_capabilities); i++) {
		cap_flag_value_t value = CAP_CLEAR;

		if (cap_get_flag(held, file_capabilities[i], CAP_PERMITTED, &value) < 0 ||
		    cap_set_flag(kept, CAP_PERMITTED, 1, &file_capabilities[i], value) < 0 ||
		    cap_set_flag(kept, CAP_EFFECTIVE, 1, &file_capabilities[i], value) < 0)
			result = -errno;
	}
	if (result == 0 && cap_set_proc(kept) < 0)
		result = -errno;
	cap_free(held);
	cap_free(kept);
	return result;
}

int confine_calls(struct error *error)
{
	int result = keep_file_capabilities();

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
