#include "kernel/pid.h"

#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/snapshot.h"
#include "kernel/task.h"

/* Where numbering goes on after it wraps, as on Linux. */
enum {
	PID_WRAP = 300
};

struct pid_space *pid_space_new(void)
{
	struct pid_space *space = calloc(1, sizeof(*space));

	if (space) {
		space->references = 1;
		waitq_init(&space->thinned);
	}
	return space;
}

struct pid_space *pid_space_get(struct pid_space *space)
{
	space->references++;
	return space;
}

void pid_space_put(struct pid_space *space)
{
	if (!space || --space->references)
		return;
	hash_fini(&space->pids);
	free(space);
}

struct pid *pid_find(const struct pid_space *space, pid_t number)
{
	hash_for_each_match(struct pid, pid, &space->pids, link, hash_number(number))
		if (pid->number == number)
			return pid;
	return NULL;
}

static pid_t next_free(struct pid_space *space)
{
	if (space->pids.count >= PID_LIMIT - PID_WRAP)
		return 0;
	do
		space->last = space->last + 1 < PID_LIMIT ? space->last + 1 : PID_WRAP;
	while (pid_find(space, space->last));
	return space->last;
}

struct pid *pid_new(struct pid_space *space, pid_t number)
{
	if (!number)
		number = next_free(space);
	if (number <= 0 || number >= PID_LIMIT || pid_find(space, number))
		return NULL;

	struct pid *pid = charged_alloc(sizeof(*pid));
	if (!pid)
		return NULL;
	pid->references = 1;
	pid->number = number;
	pid->space = pid_space_get(space);
	list_init(&pid->group);
	list_init(&pid->session);
	waitq_init(&pid->changed);
	hash_add(&space->pids, &pid->link, hash_number(number));
	return pid;
}

struct pid *pid_get(struct pid *pid)
{
	if (pid)
		pid->references++;
	return pid;
}

void pid_put(struct pid *pid)
{
	if (!pid || --pid->references)
		return;
	hash_remove(&pid->space->pids, &pid->link);
	pid_space_put(pid->space);
	charged_free(pid);
}

pid_t pid_number(const struct pid *pid, const struct task *viewer)
{
	return pid && pid->space == viewer->pid->space ? pid->number : 0;
}

static void save_pid(struct snapshot *snapshot, void *object)
{
	struct pid *pid = object;

	SNAPSHOT_FIELD(snapshot, "pid.number", pid->number);
	SNAPSHOT_FIELD(snapshot, "pid.exit_status", pid->exit_status);
}

static void *load_pid(struct snapshot *snapshot)
{
	struct pid saved;

	save_pid(snapshot, &saved);

	struct pid *pid =
		saved.number ? pid_new(snapshot_container(snapshot)->pids, saved.number) : NULL;
	if (snapshot_check(snapshot, pid, "a process id") && pid)
		pid->exit_status = saved.exit_status;
	return pid;
}

static void get_pid(void *pid)
{
	pid_get(pid);
}

static void put_pid(void *pid)
{
	pid_put(pid);
}

void snapshot_pid(struct snapshot *snapshot, struct pid **pid)
{
	static const struct snapshot_kind kind = {
		.name = "a process id",
		.save = save_pid,
		.load = load_pid,
		.get = get_pid,
		.put = put_pid,
	};
	struct pid *none = NULL;
	bool foreign = !snapshot_is_loading(snapshot) && *pid &&
		       (*pid)->space != snapshot_container(snapshot)->pids;

	snapshot_ref(snapshot, &kind, foreign ? &none : pid);
}
