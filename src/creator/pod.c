#include "creator/pod.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "sandbox/control.h"

/* The namespaces whose contents live in the sentry, and their names in /proc/PID/ns. */
static const struct {
	enum oci_namespace_kind kind;
	const char *file;
} shareable[] = {
	[POD_TIE_PIDS] = { OCI_NS_PID, "pid" },
	[POD_TIE_IPC] = { OCI_NS_IPC, "ipc" },
	[POD_TIE_UTS] = { OCI_NS_UTS, "uts" },
	[POD_TIE_COUNT] = { OCI_NS_NETWORK, "net" },
};

#define NETWORK POD_TIE_COUNT

/* For each of those, the first running container found to have the one that the config names. */
struct search {
	const char *root;
	const struct oci_config *config;
	struct oci_state holders[ARRAY_SIZE(shareable)];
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

static bool is_sought(const struct search *search, size_t kind)
{
	return search->config->namespaces[shareable[kind].kind].path && !search->holders[kind].id;
}

static bool search_is_over(const struct search *search)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(shareable); kind++)
		if (is_sought(search, kind))
			return false;
	return true;
}

static void candidate_try(struct search *search, const char *id)
{
	AUTO(oci_state_fini) struct oci_state other = OCI_STATE_INIT;
	struct error ignored = { 0 };

	for (size_t kind = 0; kind < ARRAY_SIZE(shareable); kind++) {
		if (!is_sought(search, kind))
			continue;
		if (!other.id && (oci_state_open(&other, search->root, id, false, &ignored) < 0 ||
				  other.status == OCI_STOPPED || other.status == OCI_CREATING))
			return;
		if (namespace_is_of(search->config->namespaces[shareable[kind].kind].path,
				    shareable[kind].file, &other)) {
			search->holders[kind] = other;
			other = (struct oci_state)OCI_STATE_INIT;
		}
	}
}

static int search_run(struct search *search, struct error *error)
{
	const char *hint = oci_config_pod(search->config);
	struct strv ids = { 0 };

	if (hint)
		candidate_try(search, hint);

	int status = search_is_over(search) ? 0 : oci_state_list(search->root, &ids, error);

	for (size_t i = 0; i < ids.count && !search_is_over(search); i++)
		candidate_try(search, ids.items[i]);
	strv_fini(&ids);
	return status;
}

static bool same_sandbox(const struct oci_state *a, const struct oci_state *b)
{
	return a->warden.pid && b->warden.pid ? a->warden.pid == b->warden.pid
					      : strcmp(a->sandbox, b->sandbox) == 0;
}

/* The network decides, since a sandbox has only one. A host name can do without the sandbox. */
static int pod_choose(struct pod *pod, struct search *search, struct error *error)
{
	struct oci_state *sponsor = &search->holders[NETWORK];

	if (!search->config->namespaces[OCI_NS_NETWORK].listed)
		for (size_t tie = 0; tie < POD_TIE_COUNT && !sponsor->id; tie++)
			sponsor = &search->holders[tie];
	for (size_t tie = 0; tie < POD_TIE_COUNT; tie++) {
		const struct oci_state *holder = &search->holders[tie];

		if (holder->id && sponsor->id && same_sandbox(holder, sponsor)) {
			pod->ties[tie] = strdup(holder->id);
			if (!pod->ties[tie])
				return error_set(error, -ENOMEM, "out of memory");
		} else if (holder->id && tie != POD_TIE_UTS) {
			return error_set(
				error, -EINVAL,
				"linux.namespaces: sharing ipc or pid with container %s takes sharing its network too",
				holder->id);
		}
	}
	pod->sponsor = *sponsor;
	*sponsor = (struct oci_state)OCI_STATE_INIT;
	return 0;
}

int pod_find(struct pod *pod, const char *root, const struct oci_config *config,
	     struct error *error)
{
	struct search search = { .root = root, .config = config };

	for (size_t kind = 0; kind < ARRAY_SIZE(shareable); kind++)
		search.holders[kind] = (struct oci_state)OCI_STATE_INIT;

	int status = search_run(&search, error) ?: pod_choose(pod, &search, error);

	for (size_t kind = 0; kind < ARRAY_SIZE(shareable); kind++)
		oci_state_fini(&search.holders[kind]);
	return status;
}

const char *pod_sponsor_id(const struct pod *pod)
{
	return pod->sponsor.warden.pid ? pod->sponsor.id : pod->sponsor.sandbox;
}

int pod_enter(const struct pod *pod, struct oci_state *state, struct error *error)
{
	if (!pod->sponsor.warden.pid)
		return 0;

	int status = control_share(pod->sponsor.folder, state->folder, error);

	if (status < 0)
		return status;
	state->warden = pod->sponsor.warden;
	return cgroup_copy(&state->sentry_cgroup, &pod->sponsor.sentry_cgroup);
}

void pod_fini(struct pod *pod)
{
	oci_state_fini(&pod->sponsor);
	for (size_t tie = 0; tie < POD_TIE_COUNT; tie++)
		free(pod->ties[tie]);
}
