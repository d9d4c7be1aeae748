/* The order of a snapshot's `state`:
 *
 *	the host's fingerprint, mounts, IPC, processes, calls	and then every object that these
 *mention for each address space, its regions		and then the files that those mention for
 *each task, its registers
 *
 * A load reads all but the last part before it makes a host process. On a host that cannot run the
 * snapshot it reads and checks all the same, so that damage is told from a difference. */
#include "process/checkpoint.h"

#include "ipc/space.h"
#include "kernel/container.h"
#include "kernel/machine.h"
#include "kernel/scope.h"
#include "mm/image.h"
#include "mm/saved.h"
#include "process/fingerprint.h"
#include "process/run.h"
#include "process/saved_task.h"
#include "vfs/snapshot.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* An address space, and the first task that uses it. */
struct space {
	struct hash_link link;
	struct task *task;
	struct mm_plan *plan;
};

struct spaces {
	struct hash by_mm;
	struct buffer shared;
};

static struct space *space_of(const struct spaces *spaces, const struct mm *mm)
{
	hash_for_each_match(struct space, space, &spaces->by_mm, link, hash_number((uintptr_t)mm))
		if (space->task->mm == mm)
			return space;
	return NULL;
}

/* An exec that has not begun is left out, as if it had been asked for a moment later. */
static bool is_saved(const struct process *process)
{
	return !process->leader || !process->leader->launch;
}

static void visit_spaces(struct snapshot *snapshot, struct spaces *spaces)
{
	list_for_each(struct process, process, &snapshot->container->processes, container_link) {
		struct task *task = process_any_task(process);

		if (!task || !is_saved(process) || snapshot_has_failed(snapshot) ||
		    space_of(spaces, task->mm))
			continue;

		struct space *space = calloc(1, sizeof(*space));
		if (!space) {
			snapshot_check_memory(snapshot, space);
			return;
		}
		space->task = task;
		hash_add(&spaces->by_mm, &space->link, hash_number((uintptr_t)task->mm));
		if (snapshot->loading)
			space->plan = mm_plan_load(snapshot, &spaces->shared);
		else
			mm_save(snapshot, task, &spaces->shared);
	}
	snapshot_drain(snapshot);
}

static void spaces_fini(struct spaces *spaces)
{
	hash_for_each(struct space, space, &spaces->by_mm, link)
		free(space);
	hash_fini(&spaces->by_mm);
	buffer_fini(&spaces->shared);
}

/* A thread that is held inside clone() is resumed by way of code that uses registers, as a call
 * may. A restored one can be at any instruction, so it first makes a call that ends normally. */
static void leave_clone(struct snapshot *snapshot, struct task *task)
{
	if (mm_host_call(task, (struct host_call){ .number = SYS_sched_yield }) < 0)
		snapshot_fail(snapshot, -ESRCH, "thread %d has died", task_tid(task));
}

static void visit_registers(struct snapshot *snapshot, struct task *task,
			    const struct fingerprint *print)
{
	char xstate[XSTATE_MAX];

	if (print->result < 0) {
		snapshot_bytes(snapshot, xstate, sizeof(*thread_regs(task->thread)));
		snapshot_bytes(snapshot, xstate, print->xstate_size);
		return;
	}
	if (snapshot->loading) {
		leave_clone(snapshot, task);
	} else {
		thread_leave_patch(task->thread);
		snapshot_check(snapshot, thread_get_xstate(task->thread, xstate) == 0,
			       "a thread has died");
	}
	snapshot_bytes(snapshot, thread_regs(task->thread), sizeof(struct user_regs_struct));
	snapshot_bytes(snapshot, xstate, thread_xstate_size());
	if (snapshot->loading && !snapshot_has_failed(snapshot))
		snapshot_check(snapshot, thread_set_xstate(task->thread, xstate) == 0,
			       "a thread's registers");
}

/* The process list keeps its order through a snapshot. A leader is always first among its tasks. */
static void visit_all_registers(struct snapshot *snapshot, const struct fingerprint *print)
{
	list_for_each(struct process, process, &snapshot->container->processes, container_link)
		list_for_each(struct task, task, &process->tasks, sibling)
			if (!snapshot_has_failed(snapshot) && is_saved(process))
				visit_registers(snapshot, task, print);
}

static void visit_files(struct snapshot *snapshot, struct fingerprint *print, pid_t *last_pid)
{
	snapshot_begin(snapshot);
	fingerprint_visit(snapshot, print);
	SNAPSHOT_FIELD(snapshot, "pids.last", *last_pid);
	if (snapshot_check(snapshot, *last_pid >= 0 && *last_pid < PID_LIMIT, "a process id"))
		mounts_snapshot(snapshot, snapshot->container->mounts);
}

static void visit_container(struct snapshot *snapshot, struct fingerprint *print)
{
	visit_files(snapshot, print, &snapshot->container->pids->last);
	if (!snapshot_has_failed(snapshot))
		ipc_space_snapshot(snapshot, snapshot->container->ipc);
	if (snapshot_has(snapshot, "machine"))
		SNAPSHOT_FIELD(snapshot, "machine.boot_id", machine_boot_id);
}

static void save_processes(struct snapshot *snapshot)
{
	const struct list *processes = &snapshot->container->processes;
	size_t count = 0;

	list_for_each(struct process, process, processes, container_link)
		count += is_saved(process);
	snapshot_count(snapshot, count, PID_LIMIT);
	list_for_each(struct process, process, processes, container_link)
		if (!snapshot_has_failed(snapshot) && is_saved(process))
			process_save(snapshot, process);
}

static void report_use(const struct snapshot_memory *memory, struct memory_use *uses)
{
	memset(uses, 0, MEMORY_FILES_MAX * sizeof(*uses));
	for (size_t i = 0; i < memory->count; i++)
		if (memory->files[i].used)
			uses[memory->files[i].number] =
				(struct memory_use){ i, memory->files[i].used };
}

int checkpoint_save(struct container *container, const struct checkpoint_files *files,
		    const struct checkpoint_extra *extra, struct memory_use uses[MEMORY_FILES_MAX],
		    struct error *error)
{
	struct snapshot snapshot = { .error = error,
				     .container = container,
				     .state_fd = files->state };
	struct spaces spaces = { 0 };
	struct fingerprint print;

	if (!container->pids->init || !is_saved(container->pids->init))
		return error_set(error, -ESRCH, "container not running");
	snapshot_open_memory(&snapshot, files->memory, files->memory_count);
	snapshot_read_indexes(&snapshot);
	visit_container(&snapshot, &print);
	save_processes(&snapshot);
	extra->visit(&snapshot, extra->context);
	snapshot_drain(&snapshot);
	visit_spaces(&snapshot, &spaces);
	visit_all_registers(&snapshot, &print);
	spaces_fini(&spaces);

	int result = snapshot_finish(&snapshot);

	report_use(&snapshot.memory, uses);
	return result;
}

static int make_process(struct snapshot *snapshot, const struct checkpoint_request *request,
			struct task *task, struct space *space)
{
	struct fresh_layout fresh;
	int result;

	if (space->task != task)
		return thread_clone(space->task->thread, THREAD_VFORK, &task->thread);
	result = thread_spawn(&task->thread);
	if (result == 0 && request->on_host_process)
		result = request->on_host_process(request->context, thread_host_pid(task->thread));
	if (result == 0)
		result = thread_exec(task->thread, &fresh);
	if (result == 0)
		mm_restore(snapshot, task, TAKE(space->plan));
	return result;
}

static void make_threads(struct snapshot *snapshot, const struct checkpoint_request *request,
			 struct process *process, const struct spaces *spaces)
{
	struct task *first = process_any_task(process);

	list_for_each(struct task, task, &process->tasks, sibling) {
		if (snapshot_has_failed(snapshot))
			return;

		int result =
			task == first
				? make_process(snapshot, request, task, space_of(spaces, task->mm))
				: thread_clone(first->thread, THREAD_SIBLING, &task->thread);
		if (result < 0) {
			snapshot_fail(snapshot, result, "making thread %d: %s", task_tid(task),
				      strerror(-result));
			return;
		}
		if (task->mm->watched || scope_needs_watching(process->scope)) {
			task->mm->watched = true;
			thread_set_watched(task->thread);
		}
	}
}

static void start_fibers(struct snapshot *snapshot)
{
	list_for_each(struct process, process, &snapshot->container->processes, container_link) {
		list_for_each(struct task, task, &process->tasks, sibling) {
			task->attention = true;
			task->fiber = fiber_start(task_run, task);
			snapshot_check_memory(snapshot, task->fiber);
		}
	}
}

static void load_processes(struct snapshot *snapshot, const struct checkpoint_request *request)
{
	struct pid_space *pids = request->container->pids;

	for (size_t count = snapshot_count(snapshot, 0, PID_LIMIT);
	     count && !snapshot_has_failed(snapshot); count--) {
		struct process *process = process_load(snapshot, request->scope);

		if (!pids->init)
			pids->init = process;
	}
	snapshot_check(snapshot, pids->init && !pids->init->zombie, "it has no first process");
}

static void load_all(struct snapshot *snapshot, const struct checkpoint_request *request)
{
	struct container *container = request->container;
	struct spaces spaces = { 0 };
	struct fingerprint print;

	for (size_t i = 0; i < snapshot->memory.count; i++)
		image_add_inode(snapshot->memory.files[i].inode);
	container->freeze_count++;
	visit_container(snapshot, &print);
	load_processes(snapshot, request);
	request->extra.visit(snapshot, request->extra.context);
	snapshot_drain(snapshot);
	visit_spaces(snapshot, &spaces);
	snapshot_run_stage(snapshot, SNAPSHOT_CONNECT);
	snapshot_check(snapshot, container->pids->init && !container->pids->init->parent,
		       "its first process has a parent");
	list_for_each(struct process, process, &container->processes, container_link)
		snapshot_check(snapshot, process->parent || !process->zombie,
			       "a zombie has no parent");
	snapshot_run_stage(snapshot, SNAPSHOT_ACTIVATE);

	list_for_each(struct process, process, &container->processes, container_link)
		if (print.result == 0)
			make_threads(snapshot, request, process, &spaces);
	visit_all_registers(snapshot, &print);
	snapshot_check(snapshot, !snapshot->in.left, "it goes on past its end");
	if (print.result < 0)
		snapshot_fail(snapshot, print.result, "%s", print.difference.text);
	snapshot_run_stage(snapshot, SNAPSHOT_RESUME);
	mm_shared_close(&spaces.shared);
	spaces_fini(&spaces);
	if (!snapshot_has_failed(snapshot))
		start_fibers(snapshot);
}

/* The files come first in the state, and mention nothing that comes later. */
static void load_files(struct snapshot *snapshot)
{
	struct fingerprint print;

	visit_files(snapshot, &print, &(pid_t){ 0 });
	for (int stage = 0; stage < SNAPSHOT_STAGES; stage++)
		snapshot_run_stage(snapshot, stage);
}

int checkpoint_load(const struct checkpoint_request *request, struct error *error)
{
	struct snapshot snapshot = { .loading = true,
				     .error = error,
				     .container = request->container,
				     .scope = request->scope,
				     .omitted = request->omitted };
	struct stat state;

	if (fstat(request->files.state, &state) < 0)
		return error_errno(error, "reading the snapshot");

	void *bytes = mmap(NULL, state.st_size, PROT_READ, MAP_PRIVATE, request->files.state, 0);
	if (bytes == MAP_FAILED)
		return error_errno(error, "reading the snapshot");
	snapshot.in = reader_of(bytes, state.st_size);
	memcpy(snapshot.stdio, request->stdio, sizeof(snapshot.stdio));
	snapshot_open_memory(&snapshot, request->files.memory, request->files.memory_count);
	if (request->omitted)
		load_files(&snapshot);
	else
		load_all(&snapshot, request);

	int result = snapshot_finish(&snapshot);

	munmap(bytes, state.st_size);
	return result;
}
