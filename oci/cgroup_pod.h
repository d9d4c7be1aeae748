/*
 * The cgroup of a pod's sentry.
 *
 * The sentry works for every container of its pod, so it belongs in the cgroup of none. Its own
 * lies beside the first container's, which is to say in the pod's, and has limits that follow from
 * those of the containers.
 */
#pragma once

#include "base/buffer.h"
#include "oci/cgroup.h"

/* Chooses its folders, and touches nothing. It is empty if `first` is. */
int cgroup_plan_sentry(struct cgroup *cgroup, const struct cgroup *first, struct error *error);

/* Whether it has been made, and not removed. */
bool cgroup_exists(const struct cgroup *cgroup);

/* The limits of several containers, taken together. Start from all zeroes. */
struct cgroup_total {
	uint64_t weight;
	uint64_t memory, pids; /* UINT64_MAX once any container has no limit */
	uint64_t quota, period; /* of the container that may use the most */
	struct buffer cpus;
	bool any_cpu;
};

/* `memory` is the container's limit, or 0. */
void cgroup_total_add(struct cgroup_total *total, const struct cgroup *cgroup, uint64_t memory);

int cgroup_total_apply(const struct cgroup_total *total, const struct cgroup *sentry,
		       struct error *error);

void cgroup_total_fini(struct cgroup_total *total);
