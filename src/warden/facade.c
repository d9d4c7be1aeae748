#include "warden/facade.h"

#include "base/auto.h"
#include "oci/cgroup.h"
#include "warden/idmap.h"

#include <fcntl.h>
#include <sched.h>

pid_t facade_fork(const struct sandbox_request *request, struct error *error)
{
	return cgroup_fork(request->cgroup, 0, error);
}

int facade_enter(const struct sandbox_request *request, struct error *error)
{
	const struct oci_namespace *network = &request->config->namespaces[OCI_NS_NETWORK];

	if (network->path) {
		AUTO(close) int fd = open(network->path, O_RDONLY | O_CLOEXEC);

		if (fd < 0 || setns(fd, CLONE_NEWNET) < 0)
			return error_errno(error, "cannot join the namespace %s", network->path);
	} else if (network->listed && idmap_is_privileged() && unshare(CLONE_NEWNET) < 0) {
		return error_errno(error, "cannot make a network namespace");
	}
	return 0;
}

void facade_dress(UNUSED const struct sandbox_request *request)
{
}
