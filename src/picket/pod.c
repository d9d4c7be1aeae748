#include "picket/pod.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"

/* The namespaces whose contents live in the sentry, and their names in /proc/PID/ns. */
static const struct {
	enum oci_namespace_kind kind;
	const char *file;
} shareable[] = {
	{ OCI_NS_NETWORK, "net" },
	{ OCI_NS_IPC, "ipc" },
	{ OCI_NS_PID, "pid" },
	{ OCI_NS_UTS, "uts" },
};

static bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* Whether `path` names a namespace of `other`: through its pid, or one that is not ours too. */
static bool namespace_is_of(const char *path, const char *file, const struct oci_state *other)
{
	char theirs[sizeof("/proc/-2147483648/ns/net")], ours[sizeof(theirs)];

	snprintf(theirs, sizeof(theirs), "/proc/%d/ns/%s", other->stand_in.pid, file);
	snprintf(ours, sizeof(ours), "/proc/self/ns/%s", file);
	return strcmp(path, theirs) == 0 || (same_file(path, theirs) && !same_file(path, ours));
}

/* A bit for each kind of namespace that the config takes from `other`. */
static unsigned shared_with(const struct oci_config *config, const struct oci_state *other)
{
	unsigned shared = 0;

	for (size_t i = 0; i < ARRAY_SIZE(shareable); i++) {
		const char *path = config->namespaces[shareable[i].kind].path;

		if (path && namespace_is_of(path, shareable[i].file, other))
			shared |= 1U << shareable[i].kind;
	}
	return shared;
}

/* Returns 1 after setting `sandbox`, 0 if `id` is not the one, or a negative errno. */
static int candidate_try(const char *root, const char *id, const struct oci_config *config,
			 char **sandbox, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state other = OCI_STATE_INIT;
	struct error ignored = { 0 };

	if (oci_state_open(&other, root, id, false, &ignored) < 0 || other.status == OCI_STOPPED ||
	    other.status == OCI_CREATING)
		return 0;

	unsigned shared = shared_with(config, &other);
	bool own_network =
		config->namespaces[OCI_NS_NETWORK].listed && !(shared & 1U << OCI_NS_NETWORK);

	if (own_network && shared & (1U << OCI_NS_IPC | 1U << OCI_NS_PID))
		return error_set(
			error, -EINVAL,
			"linux.namespaces: sharing ipc or pid with container %s takes sharing its network too",
			id);
	if (!shared || own_network)
		return 0;
	*sandbox = TAKE(other.sandbox);
	return 1;
}

int pod_find(const char *root, const struct oci_config *config, char **sandbox, struct error *error)
{
	const char *hint = oci_config_pod(config);
	struct strv ids = { 0 };
	bool joins = false;

	*sandbox = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(shareable); i++)
		joins |= config->namespaces[shareable[i].kind].path != NULL;
	if (!joins)
		return 0;

	int status = hint ? candidate_try(root, hint, config, sandbox, error) : 0;

	if (status == 0)
		status = oci_state_list(root, &ids, error);
	for (size_t i = 0; i < ids.count && status == 0; i++)
		status = candidate_try(root, ids.items[i], config, sandbox, error);
	strv_fini(&ids);
	return MIN(status, 0);
}
