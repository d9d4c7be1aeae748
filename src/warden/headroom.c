#include "warden/headroom.h"

#include "launch/request.h"

/* Its stand-in and its first process. */
#define PIDS_PER_RUN 2

/* For the new run, and the stand-ins of others that are on their way. */
#define PIDS_SPARE 32

/* The execs that are being made in one container share it. */
struct headroom {
	struct list link;
	unsigned references;
	uint32_t container;
	struct cgroup cgroup;
	uint64_t limit, raised;
};

static struct list headrooms = LIST_INIT(headrooms);

static uint64_t limit_read(const struct cgroup *cgroup)
{
	uint64_t limit = UINT64_MAX;

	cgroup_read_number(cgroup, "pids", "pids.max", NULL, &limit);
	return limit;
}

/* If this fails, so may the exec, and it then says why. */
static void limit_write(const struct cgroup *cgroup, uint64_t limit)
{
	struct oci_resources resources = { .pids_limit = { true, (int64_t)limit } };

	cgroup_update(cgroup, &resources, &(struct error){ 0 });
}

/* The rise does not depend on what is in use, which a sentry that is taken over could drive up. */
static uint64_t rise_for(const struct run *container)
{
	uint64_t rise = SANDBOX_OWN_PIDS_MAX + PIDS_SPARE;

	list_for_each(struct run, run, &runs, link)
		rise += run->container == container->number ? PIDS_PER_RUN : 0;
	return rise;
}

struct headroom *headroom_get(const struct run *container)
{
	list_for_each(struct headroom, headroom, &headrooms, link) {
		if (headroom->container == container->number) {
			headroom->references++;
			return headroom;
		}
	}

	uint64_t limit = limit_read(&container->cgroup);
	struct headroom *headroom = limit < UINT64_MAX ? malloc(sizeof(*headroom)) : NULL;

	if (!headroom)
		return NULL;
	*headroom = (struct headroom){ .references = 1,
				       .container = container->number,
				       .limit = limit,
				       .raised = limit + rise_for(container) };
	list_append(&headrooms, &headroom->link);
	if (cgroup_copy(&headroom->cgroup, &container->cgroup) == 0)
		limit_write(&headroom->cgroup, headroom->raised);
	return headroom;
}

void headroom_put(struct headroom *headroom)
{
	if (!headroom || --headroom->references)
		return;
	/* An update that has come in between stays. */
	if (limit_read(&headroom->cgroup) == headroom->raised)
		limit_write(&headroom->cgroup, headroom->limit);
	list_remove(&headroom->link);
	cgroup_fini(&headroom->cgroup);
	free(headroom);
}
