#include "warden/pod.h"

#include "base/auto.h"
#include "base/mutex.h"
#include "oci/cgroup_pod.h"
#include "warden/sentry.h"
#include "warden/warden.h"

#include <string.h>

#define MOVE_MAX (30 * NS_PER_SECOND)
/* A call to systemd takes long, so it hears only of a limit that has come to rest. */
#define SYSTEMD_DELAY NS_PER_SECOND
/* Whatever the sentry says, a container keeps one part in so many of its limit. */
#define MEMORY_KEPT 16

static struct {
	struct mutex lock;
	bool formed;
	struct cgroup cgroup; /* the sentry's */
	uint64_t memory; /* its limit */
	struct timer systemd_due;
} pod;

static int cgroup_follow(struct error *error)
{
	struct cgroup_total total = { 0 };

	list_for_each(struct run, run, &runs, link)
		if (run_is_live_container(run))
			cgroup_total_add(&total, &run->cgroup, run->numbers.memory_limit);
	/* It never falls: the sentry may hold a file that has outlived its container. */
	total.memory = pod.memory = MAX(pod.memory, total.memory);

	int result = total.period && pod.cgroup.folders.count
			     ? cgroup_total_apply(&total, &pod.cgroup, error)
			     : 0;

	cgroup_total_fini(&total);
	return result;
}

static int sentry_move(struct error *error)
{
	const struct sandbox_request *first = warden_request();
	AUTO(message_release) struct message request = { .header.type = MESSAGE_POD };
	int own = cgroup_open_entrances(&pod.cgroup, &request.passed, error);
	int result = own < 0 ? own : cgroup_open_entrances(first->cgroup, &request.passed, error);
	struct pod_spec spec = { .cgroup_fd_count = own,
				 .keeps_first = first->extras.changes_path != NULL };

	buffer_add(&request.body, &spec, sizeof(spec));
	return result < 0 ? result : sentry_call(&request, NULL, clock_now() + MOVE_MAX, error);
}

static int pod_form(struct error *error)
{
	const struct sandbox_request *first = warden_request();
	static const struct oci_resources unlimited;
	struct cgroup_request wanted = { .path = first->config->cgroups_path,
					 .resources = &unlimited };

	cgroup_fini(&pod.cgroup);

	int result = cgroup_copy(&pod.cgroup, first->sentry_cgroup);

	result = result ?: cgroup_create(&pod.cgroup, &wanted, error);
	if (result == 0 && pod.cgroup.folders.count < first->cgroup->folders.count)
		result = error_set(error, -EPERM,
				   "this user may not make one beside the first container's");
	result = result ?: cgroup_follow(error);
	result = result ?: sentry_move(error);
	cgroup_settle(&pod.cgroup);
	pod.formed = result == 0;
	return result;
}

/* On v1 this fails while the container uses more. It then keeps the limit that it had. */
static void memory_lower(const struct run *container, bool tell_systemd)
{
	uint64_t limit = container->numbers.memory_limit;
	struct cgroup cgroup = { .folders = container->cgroup.folders };
	const char *folder = cgroup_folder(&cgroup, "memory", NULL);
	struct oci_resources resources = {
		.memory_limit = { true, (int64_t)MAX(limit - MIN(limit, container->held),
						     limit / MEMORY_KEPT) },
	};

	if (!limit || !folder)
		return;
	if (tell_systemd)
		cgroup.unit = basename(folder);
	cgroup_update(&cgroup, &resources, &(struct error){ 0 });
}

static void systemd_tell(UNUSED struct timer *timer)
{
	list_for_each(struct run, run, &runs, link) {
		if (run_is_live_container(run) && run->held_is_news)
			memory_lower(run, true);
		run->held_is_news = false;
	}
}

static void memory_follow(struct run *container)
{
	memory_lower(container, false);
	container->held_is_news = true;
	if (pod.cgroup.unit)
		timer_arm(&pod.systemd_due, clock_now() + SYSTEMD_DELAY, systemd_tell);
}

bool pod_note_held(uint32_t number, uint64_t bytes)
{
	struct run *container = run_find(number);

	if (!container || !run_is_container(container))
		return false;
	container->held = bytes;
	memory_follow(container);
	return true;
}

int pod_balance(struct error *error)
{
	int result = 0;

	mutex_lock(&pod.lock);
	if (pod.formed)
		result = cgroup_follow(error);
	else if (runs_have_joiner())
		result = pod_form(error);
	list_for_each(struct run, run, &runs, link)
		if (run_is_live_container(run) && run->held)
			memory_follow(run);
	mutex_unlock(&pod.lock);
	return result < 0 ? error_wrap(error, result, "the sentry's cgroup") : 0;
}

static void balance(UNUSED void *argument)
{
	struct error error = { 0 };

	if (!warden_is_finishing() && pod_balance(&error) < 0)
		run_notice(run_eldest(), NOTICE_PREFIX "%s\n", error.text);
}

void pod_balance_soon(void)
{
	fiber_start(balance, NULL);
}
