/*
 * A container's control group, on cgroup v1, hybrid or v2.
 *
 * A struct cgroup is only a list of folders, one for each hierarchy. It is empty where the
 * container has no cgroup, as is usual when rootless; making, entering and removing an empty
 * one then do nothing, and the other calls fail and say why.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/channel.h"
#include "base/error.h"
#include "oci/config.h"

struct cgroup {
	/* CONTROLLER=FOLDER. The v2 hierarchy is "unified"; controllers may share a folder. */
	struct strv folders;
	char *unit; /* the systemd scope, under that driver */
	pid_t keeper; /* holds a new scope open, until cgroup_settle */
};

struct cgroup_request {
	const char *id;
	const char *path; /* linux.cgroupsPath, or NULL */
	const struct oci_resources *resources;
	bool bare; /* with no path: only memory and pids need a hierarchy */
	bool unique; /* with no path: no other caller can choose the same name, even with this id */
	bool systemd; /* path is SLICE:PREFIX:NAME */
};

/*
 * Chooses the folders, and touches nothing. Record them before cgroup_create, so that a
 * crash leaves nothing that `delete` cannot find.
 */
int cgroup_plan(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error);

/*
 * Makes the folders and sets the limits. A user who may not make them gets an empty cgroup
 * if there is no limit to enforce, and otherwise an error with the fix.
 */
int cgroup_create(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error);

/* Whether a cgroup that nobody has asked for would do no harm. On v2 it goes beside the caller's,
 * so it must be possible to enter it, and that must not lead out of a limit. */
bool cgroup_is_on_offer(void);

/* On a host with systemd, moves the caller to a scope of its own, so that what it starts does not
 * end with the service or the login that it came from. It stays in a login that
 * would outlast that scope. */
int cgroup_leave_unit(struct error *error);

/* Call this once a process of the container is inside. */
void cgroup_settle(struct cgroup *cgroup);

int cgroup_update(const struct cgroup *cgroup, const struct oci_resources *resources,
		  struct error *error);

/*
 * Like fork, with `flags` added (CLONE_NEW*), but the child starts inside the
 * cgroup. That is far quicker than moving it. If it cannot get in, the call fails.
 */
pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, struct error *error);

/* The same for a child that cannot be reaped here, as with CLONE_PARENT. Only the child learns
 * whether it got in, from `entered` and `error`, and it must report a failure itself. */
pid_t cgroup_clone(const struct cgroup *cgroup, uint64_t flags, int *entered, struct error *error);

/* Opens cgroup.procs in each hierarchy: whoever has these can move a process in. Appends them to
 * `fds`, and returns how many. */
int cgroup_open_entrances(const struct cgroup *cgroup, struct channel_fds *fds,
			  struct error *error);

/* Narrows it to a cgroup that exists below. Each path is PATH or CONTROLLER[,...]:PATH. */
int cgroup_descend(struct cgroup *cgroup, const struct strv *paths, struct error *error);

/* Converts v1's cpu.shares to v2's cpu.weight, as runc 1.3 and crun do. */
uint64_t cgroup_cpu_weight(uint64_t shares);

/* Whether the host has the v2 hierarchy alone. */
bool cgroup_host_is_v2(void);

/* Returns the folder that serves `controller` ("memory", "pids"...), or NULL. */
const char *cgroup_folder(const struct cgroup *cgroup, const char *controller, bool *is_v2);

/* How many processes the memory limit has killed so far. */
uint64_t cgroup_oom_kills(const struct cgroup *cgroup);

/* Returns a descriptor that polls readable after an OOM; drain it with read. Or -errno. */
int cgroup_oom_watch(const struct cgroup *cgroup);

/* Returns a file of one controller, for the caller to free; NULL if it cannot be read. */
char *cgroup_read(const struct cgroup *cgroup, const char *controller, const char *file);

/* Reads the number after `key`, or the first if that is NULL. "max" reads as UINT64_MAX. */
int cgroup_read_number(const struct cgroup *cgroup, const char *controller, const char *file,
		       const char *key, uint64_t *value);

/* Frees the memory of processes inside that have been killed, which the kernel would wait two
 * seconds to do. Does nothing before Linux 5.15. */
void cgroup_oom_hasten(const struct cgroup *cgroup);

/* Kills what is left inside, and removes the folders. Those already gone are no error. */
int cgroup_destroy(const struct cgroup *cgroup, struct error *error);

int cgroup_copy(struct cgroup *copy, const struct cgroup *cgroup);
void cgroup_fini(struct cgroup *cgroup);
