#include "host/restriction.h"

#include "base/auto.h"
#include "base/io.h"
#include "base/sysctl.h"

#include <fcntl.h>

#define OWN_PROFILE "picket "

static bool runs_under_own_profile(void)
{
	AUTO(buffer_fini) struct buffer profile = { 0 };

	return io_read_file(AT_FDCWD, "/proc/self/attr/apparmor/current", &profile) == 0 &&
	       profile.size && strncmp(profile.data, OWN_PROFILE, strlen(OWN_PROFILE)) == 0;
}

const char *restriction_on_user_namespaces(void)
{
	if (sysctl_number("user/max_user_namespaces", 1) == 0)
		return "user.max_user_namespaces is 0; raise it, or run as root";
	if (geteuid() == 0)
		return NULL;
	if (sysctl_number("kernel/unprivileged_userns_clone", 1) == 0)
		return "kernel.unprivileged_userns_clone is 0; set it to 1, or run as root";
	if (sysctl_number("kernel/apparmor_restrict_unprivileged_userns", 0) == 1 &&
	    !runs_under_own_profile())
		return "kernel.apparmor_restrict_unprivileged_userns is 1; copy contrib/picket.apparmor "
		       "to /etc/apparmor.d/picket and load it with apparmor_parser -r, or run as root";
	return NULL;
}
