/* Processes through a snapshot. These are zombies, which need no host process. */
#include "tests/unit/unit.h"

#include <sys/mman.h>

#include "base/io.h"
#include "kernel/container.h"
#include "kernel/process_timer.h"
#include "kernel/rlimit.h"
#include "kernel/scope.h"
#include "kernel/signal_queue.h"
#include "kernel/snapshot_stream.h"
#include "kernel/task_life.h"
#include "process/saved_task.h"

static struct error error;

static struct process *zombie_new(void)
{
	struct container *container = container_new("saved", NULL, NULL);
	struct pid *pid = pid_new(container->pids, 0);
	struct process *process = process_new(pid, scope_new(NULL), signal_actions_new(NULL));
	struct task *task = task_new(pid, cred_new(0, 0));

	process_publish(process, container);
	task_publish(task, process);
	process_set_group(process, pid);
	process_set_session(process, pid);
	rlimits_init(process);
	list_remove(&task->sibling);
	task->state = TASK_DEAD;
	process->task_count = 0;
	process->exiting = process->zombie = true;
	process->unreported = NEWS_EXITED;
	return process;
}

static struct buffer save(struct process *process)
{
	AUTO(close) int state = memfd_create("state", 0);
	AUTO(close) int memory = memfd_create("memory", 0);
	struct snapshot snapshot = { .error = &error,
				     .container = process->container,
				     .state_fd = state };
	struct buffer bytes = { 0 };

	snapshot_open_memory(&snapshot, &memory, 1);
	process_save(&snapshot, process);
	snapshot_drain(&snapshot);
	ck_assert_int_eq(snapshot_finish(&snapshot), 0);
	ck_assert(lseek(state, 0, SEEK_SET) == 0 && io_read_all(state, &bytes) >= 0);
	return bytes;
}

/* NULL if it is refused. */
static struct process *load(const void *bytes, size_t size)
{
	struct snapshot snapshot = { .loading = true,
				     .error = &error,
				     .container = container_new("loaded", NULL, NULL),
				     .in = reader_of(bytes, size) };
	struct process *process = process_load(&snapshot, scope_new(NULL));

	snapshot_drain(&snapshot);
	return snapshot_finish(&snapshot) == 0 ? process : NULL;
}

UNIT_TEST(queued_signals_are_kept_although_their_limit_was_lowered)
{
	const siginfo_t info = { .si_signo = SIGNAL_FIRST_REALTIME, .si_code = SI_QUEUE };
	struct process *process = zombie_new();

	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(signal_queue_add(process, &process->signals.queue, &info), 0);
	process->limits[RLIMIT_SIGPENDING].rlim_cur = 1;

	AUTO(buffer_fini) struct buffer bytes = save(process);
	const struct process *loaded = load(bytes.data, bytes.size);
	ck_assert_ptr_nonnull(loaded);
	ck_assert_uint_eq(loaded->signals.queued, 3);
}

/* Nothing would free them, so they would fire after it had been reaped. */
UNIT_TEST(a_zombie_with_timers_is_refused)
{
	struct process *process = zombie_new();

	ck_assert_int_eq(itimer_set(process, ITIMER_REAL, (struct timer_setting){ 0 }), 0);

	AUTO(buffer_fini) struct buffer bytes = save(process);
	ck_assert_ptr_null(load(bytes.data, bytes.size));
	ck_assert_str_eq(error.text, "damaged: a zombie has timers");
}

UNIT_TEST(a_cpu_limit_gives_no_timer_to_a_process_that_is_about_to_be_a_zombie)
{
	struct process *process = zombie_new();

	process->zombie = false;
	ck_assert_int_eq(rlimit_set(process->leader, process, RLIMIT_CPU, (struct rlimit){ 1, 1 }),
			 0);
	ck_assert_ptr_null(process->timers);
}
