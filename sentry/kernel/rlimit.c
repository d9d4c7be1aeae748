#include "kernel/rlimit.h"

#include "kernel/process_timer.h"

#define DESCRIPTORS_SOFT 1024
#define DESCRIPTORS_MAX (1 << 20) /* fs.nr_open */
#define SIGNALS_PENDING 32768
#define MESSAGE_QUEUE_BYTES 819200

void rlimits_init(struct process *process)
{
	struct rlimit *limits = process->limits;

	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		limits[resource] = (struct rlimit){ RLIM_INFINITY, RLIM_INFINITY };
	limits[RLIMIT_STACK].rlim_cur = 8 * MIB;
	limits[RLIMIT_CORE].rlim_cur = 0;
	limits[RLIMIT_NOFILE] = (struct rlimit){ DESCRIPTORS_SOFT, DESCRIPTORS_MAX };
	limits[RLIMIT_MEMLOCK] = (struct rlimit){ 8 * MIB, 8 * MIB };
	limits[RLIMIT_SIGPENDING] = (struct rlimit){ SIGNALS_PENDING, SIGNALS_PENDING };
	limits[RLIMIT_MSGQUEUE] = (struct rlimit){ MESSAGE_QUEUE_BYTES, MESSAGE_QUEUE_BYTES };
	limits[RLIMIT_NICE] = limits[RLIMIT_RTPRIO] = (struct rlimit){ 0, 0 };
}

/* Only the host's soft limit moves, since a hard one could not be raised again. The guest cannot
 * reach the host's setrlimit(), so the soft one binds it. */
static void mirror_to_host(const struct process *process, unsigned resource)
{
	const struct task *task = process_any_task(process);
	struct rlimit host;

	if (!task || !task->thread)
		return;

	pid_t host_pid = thread_host_pid(task->thread);
	if (prlimit(host_pid, resource, NULL, &host) < 0)
		return;
	host.rlim_cur = MIN(process->limits[resource].rlim_cur, host.rlim_max);
	prlimit(host_pid, resource, &host, NULL);
}

static int rlimit_apply(struct process *process, unsigned resource)
{
	switch (resource) {
	case RLIMIT_CPU:
		return cpu_limit_watch(process);
	case RLIMIT_STACK:
	case RLIMIT_AS:
	case RLIMIT_DATA:
	case RLIMIT_MEMLOCK:
		mirror_to_host(process, resource);
		return 0;
	default:
		return 0;
	}
}

int rlimit_set(const struct task *caller, struct process *process, unsigned resource,
	       struct rlimit limit)
{
	struct rlimit *current = &process->limits[resource];

	if (limit.rlim_cur > limit.rlim_max)
		return -EINVAL;
	if (resource == RLIMIT_NOFILE && limit.rlim_max > DESCRIPTORS_MAX)
		return -EPERM;
	if (limit.rlim_max > current->rlim_max && !cred_capable(caller->cred, CAP_SYS_RESOURCE))
		return -EPERM;

	*current = limit;
	return rlimit_apply(process, resource);
}

void rlimits_apply(struct process *process)
{
	for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++)
		rlimit_apply(process, resource);
}
