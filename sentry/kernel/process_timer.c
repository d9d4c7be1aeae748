/* A timer's expiry is a reading of its own clock. The event loop only says when to look at that
 * clock again, so expiries are counted by arithmetic and never by wake-ups: a timer whose signal
 * nobody takes can be looked at rarely, however short its interval. */
#include "kernel/process_timer.h"

#include <limits.h>

#include "base/timer.h"
#include "kernel/charge.h"
#include "kernel/clock_step.h"
#include "kernel/signal.h"
#include "kernel/snapshot.h"

/* The least time between two looks, when the last signal was wanted and when it was not. */
#define REST_SHORT (20 * NS_PER_US)
#define REST_LONG (20 * NS_PER_MS)

#define BUILTIN_CPU_LIMIT (ITIMER_PROF + 1)
#define BUILTIN_COUNT (BUILTIN_CPU_LIMIT + 1)
#define NOT_POSIX (-1)

struct process_timer {
	struct process *process;
	int id;
	struct hash_link link;
	struct guest_clock clock;
	struct timer_notice notice;
	bool armed;
	bool is_duration; /* it was set relative to CLOCK_REALTIME, whose steps it must ignore */
	int64_t expiry, interval;
	int overrun; /* of the last signal that was taken */
	int64_t idle_rest; /* see rest_while_idle() */
	int64_t last_reading;
	struct timer look;
	struct waiter step; /* of a POSIX timer */
};

struct process_timers {
	struct process_timer builtin[BUILTIN_COUNT];
	struct hash posix;
	int next_id;
};

static void timer_look(struct timer *look);

static const struct guest_clock *clock_of(const struct process_timer *timer)
{
	static const struct guest_clock monotonic = { .id = CLOCK_MONOTONIC };

	return timer->is_duration ? &monotonic : &timer->clock;
}

/* A CPU clock that stands still, just short of the expiry, must not keep the sentry awake. */
static int64_t rest_while_idle(struct process_timer *timer, int64_t reading)
{
	bool idle = timer->clock.owner && reading == timer->last_reading;

	timer->last_reading = reading;
	timer->idle_rest = idle ? MIN(timer->idle_rest * 3 / 2 + REST_SHORT, NS_PER_SECOND / 4) : 0;
	return timer->idle_rest;
}

static void timer_schedule(struct process_timer *timer, int64_t rest)
{
	if (!timer->armed || timer->notice.notify == SIGEV_NONE) {
		timer_cancel(&timer->look);
		return;
	}

	int64_t deadline = guest_clock_deadline(clock_of(timer), timer->expiry);
	timer_arm(&timer->look, MAX(deadline, clock_now() + rest), timer_look);
}

static void timer_follow_step(struct waiter *step, UNUSED uint32_t events)
{
	timer_schedule(container_of(step, struct process_timer, step), 0);
}

static void posix_timer_add(struct process_timer *timer)
{
	hash_add(&timer->process->timers->posix, &timer->link, hash_number(timer->id));
	waiter_add(&timer->step, &clock_stepped, WAIT_ANY, timer_follow_step);
}

/* Moves the expiry past `now`, and returns how often the timer has expired on the way. */
static int64_t timer_advance(struct process_timer *timer, int64_t now)
{
	if (!timer->armed || now < timer->expiry)
		return 0;
	if (timer->interval == 0) {
		timer->armed = false;
		return 1;
	}

	int64_t missed = (now - timer->expiry) / timer->interval;
	timer->expiry = ns_add(timer->expiry + missed * timer->interval, timer->interval);
	return missed + 1;
}

static void add_overrun(siginfo_t *info, int64_t count)
{
	info->si_overrun = (int)MIN(ns_add(info->si_overrun, count), INT_MAX);
}

static siginfo_t *posix_timer_queued(const struct process_timer *timer)
{
	struct task *task = timer->notice.thread ? timer->notice.thread->task : NULL;

	return signal_find_timer(timer->process, task, timer->id);
}

/* These two return whether the guest is keeping up with the signals. */
static bool posix_timer_signal(struct process_timer *timer, int64_t count)
{
	const struct timer_notice *notice = &timer->notice;
	siginfo_t *queued = posix_timer_queued(timer);
	siginfo_t info = { .si_signo = notice->signo, .si_code = SI_TIMER };

	if (queued) {
		add_overrun(queued, count);
		return false;
	}

	info.si_timerid = timer->id;
	info.si_value = notice->value;
	add_overrun(&info, count - 1);
	if (!notice->thread)
		signal_send_process(timer->process, &info);
	else if (notice->thread->task && notice->thread->task->state != TASK_DEAD)
		signal_send_task(notice->thread->task, &info);
	return posix_timer_queued(timer) != NULL;
}

static bool builtin_signal(struct process_timer *timer, int64_t now)
{
	struct process *process = timer->process;
	struct rlimit *limit = &process->limits[RLIMIT_CPU];
	int signo = timer->notice.signo;

	if (signo == SIGXCPU && (uint64_t)(now / NS_PER_SECOND) >= limit->rlim_max)
		signo = SIGKILL;
	else if (signo == SIGXCPU)
		limit->rlim_cur++; /* Linux does this too, to warn once a second */

	siginfo_t info = signal_from_kernel(signo);
	bool was_pending = process->signals.queue.pending & SIGNAL_BIT(signo);

	signal_send_process(process, &info);
	return !was_pending && (process->signals.queue.pending & SIGNAL_BIT(signo));
}

static void timer_look(struct timer *look)
{
	struct process_timer *timer = container_of(look, struct process_timer, look);
	int64_t now = guest_clock_read(clock_of(timer));
	int64_t count = timer_advance(timer, now);
	int64_t rest = rest_while_idle(timer, now);

	if (count > 0) {
		bool wanted = timer->id == NOT_POSIX ? builtin_signal(timer, now)
						     : posix_timer_signal(timer, count);

		rest = wanted ? REST_SHORT : timer->id == NOT_POSIX ? NS_PER_MS : REST_LONG;
	}
	timer_schedule(timer, rest);
}

void posix_timer_signal_taken(struct process *process, siginfo_t *info)
{
	struct process_timer *timer = posix_timer_find(process, info->si_timerid);

	if (!timer)
		return;
	if (timer->interval > 0) {
		add_overrun(info, timer_advance(timer, guest_clock_read(clock_of(timer))));
		timer_schedule(timer, REST_SHORT);
	}
	timer->overrun = info->si_overrun;
}

static struct process_timers *timers_of(struct process *process)
{
	static const int signals[BUILTIN_COUNT] = { SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU };
	struct process_timers *timers = process->timers;

	if (timers || !(timers = charged_alloc(sizeof(*timers))))
		return timers;

	for (int i = 0; i < BUILTIN_COUNT; i++)
		timers->builtin[i] = (struct process_timer){
			.process = process,
			.id = NOT_POSIX,
			.clock.id = i == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID,
			.clock.owner = i == ITIMER_REAL ? NULL : process->pid,
			.clock.user_only = i == ITIMER_VIRTUAL,
			.notice = { .notify = SIGEV_SIGNAL, .signo = signals[i] },
		};
	process->timers = timers;
	return timers;
}

struct timer_setting posix_timer_get(struct process_timer *timer)
{
	struct timer_setting setting = { .interval = timer->interval };
	int64_t now = guest_clock_read(clock_of(timer));

	if (timer->notice.notify == SIGEV_NONE)
		timer_advance(timer, now);
	if (!timer->armed || now < 0)
		return setting;

	/* One that is due, but has not been looked at yet, must not read as disarmed. */
	setting.value = MAX(timer->expiry - now, NS_PER_US);
	return setting;
}

int posix_timer_set(struct process_timer *timer, struct timer_setting setting, bool absolute)
{
	timer->is_duration = !absolute && timer->clock.id == CLOCK_REALTIME;

	int64_t now = guest_clock_read(clock_of(timer));

	if (now < 0)
		return -ESRCH;

	timer->armed = setting.value != 0;
	timer->expiry = absolute ? setting.value : ns_add(now, setting.value);
	timer->interval = timer->armed ? setting.interval : 0;
	timer->overrun = 0;
	timer->idle_rest = 0;
	timer_schedule(timer, 0);
	return 0;
}

struct timer_setting itimer_get(struct process *process, int which)
{
	if (!process->timers)
		return (struct timer_setting){ 0 };
	return posix_timer_get(&process->timers->builtin[which]);
}

int itimer_set(struct process *process, int which, struct timer_setting setting)
{
	struct process_timers *timers = timers_of(process);

	return timers ? posix_timer_set(&timers->builtin[which], setting, false) : -ENOMEM;
}

int cpu_limit_watch(struct process *process)
{
	uint64_t seconds = process->limits[RLIMIT_CPU].rlim_cur;
	bool limited = seconds < INT64_MAX / NS_PER_SECOND;

	/* The timers of a process that is exiting may have been freed already. */
	if (process->exiting || (!limited && !process->timers))
		return 0;

	struct process_timers *timers = timers_of(process);
	if (!timers)
		return -ENOMEM;

	/* The process may have no host thread yet, so the clock is first read from the loop. */
	struct process_timer *timer = &timers->builtin[BUILTIN_CPU_LIMIT];
	timer->armed = limited;
	timer->expiry = limited ? (int64_t)seconds * NS_PER_SECOND : 0;
	timer->interval = NS_PER_SECOND;
	timer_arm(&timer->look, clock_now(), timer_look);
	return 0;
}

struct process_timer *posix_timer_find(const struct process *process, int id)
{
	if (!process->timers)
		return NULL;
	hash_for_each_match(struct process_timer, timer, &process->timers->posix, link,
			    hash_number(id))
		if (timer->id == id)
			return timer;
	return NULL;
}

static int take_id(struct process *process)
{
	struct process_timers *timers = process->timers;
	int id;

	do {
		id = timers->next_id;
		timers->next_id = id == INT_MAX ? 0 : id + 1;
	} while (posix_timer_find(process, id));
	return id;
}

int posix_timer_create(struct process *process, const struct guest_clock *clock,
		       const struct timer_notice *notice)
{
	struct process_timers *timers = timers_of(process);

	if (!timers || timers->posix.count >= process->limits[RLIMIT_SIGPENDING].rlim_cur)
		return -EAGAIN;

	struct process_timer *timer = charged_alloc(sizeof(*timer));
	if (!timer)
		return -EAGAIN;

	timer->process = process;
	timer->id = take_id(process);
	timer->clock = *clock;
	timer->notice = (struct timer_notice){ .signo = SIGALRM, .value.sival_int = timer->id };
	if (notice)
		timer->notice = *notice;
	pid_get(timer->clock.owner);
	pid_get(timer->notice.thread);
	posix_timer_add(timer);
	return timer->id;
}

int posix_timer_overrun(const struct process_timer *timer)
{
	return timer->overrun;
}

static void posix_timer_free(struct process_timer *timer)
{
	hash_remove(&timer->process->timers->posix, &timer->link);
	timer_cancel(&timer->look);
	waiter_remove(&timer->step);
	pid_put(timer->clock.owner);
	pid_put(timer->notice.thread);
	charged_free(timer);
}

void posix_timer_delete(struct process_timer *timer)
{
	signal_discard_timer(timer->process, timer->id);
	posix_timer_free(timer);
}

void process_timers_exec(struct process *process)
{
	if (!process->timers)
		return;
	signal_discard_timer(process, SIGNAL_ANY_TIMER);
	hash_for_each(struct process_timer, timer, &process->timers->posix, link)
		posix_timer_free(timer);
	hash_fini(&process->timers->posix);
}

void process_timers_free(struct process *process)
{
	if (!process->timers)
		return;
	process_timers_exec(process);
	for (int i = 0; i < BUILTIN_COUNT; i++)
		timer_cancel(&process->timers->builtin[i].look);
	charged_free(TAKE(process->timers));
}

static void timer_resume(struct snapshot *snapshot UNUSED, void *timer)
{
	timer_schedule(timer, 0);
}

static void visit_setting(struct snapshot *snapshot, struct process_timer *timer)
{
	snapshot_bool(snapshot, &timer->armed);
	SNAPSHOT_FIELD(snapshot, "timer.expiry", timer->expiry);
	SNAPSHOT_FIELD(snapshot, "timer.interval", timer->interval);
	snapshot_check(snapshot, timer->expiry >= 0 && timer->interval >= 0, "timer setting");
	snapshot_later(snapshot, SNAPSHOT_RESUME, timer_resume, timer);
}

static void visit_posix_timer(struct snapshot *snapshot, struct process_timer *timer)
{
	struct timer_notice *notice = &timer->notice;

	SNAPSHOT_FIELD(snapshot, "timer.id", timer->id);
	SNAPSHOT_FIELD(snapshot, "timer.overrun", timer->overrun);
	SNAPSHOT_FIELD(snapshot, "timer.clock", timer->clock.id);
	snapshot_pid(snapshot, &timer->clock.owner);
	snapshot_bool(snapshot, &timer->clock.of_thread);
	snapshot_bool(snapshot, &timer->clock.user_only);
	SNAPSHOT_FIELD(snapshot, "timer.notify", notice->notify);
	SNAPSHOT_FIELD(snapshot, "timer.signo", notice->signo);
	SNAPSHOT_FIELD(snapshot, "timer.value", notice->value);
	snapshot_pid(snapshot, &notice->thread);
	if (snapshot_has(snapshot, "timer.is_duration"))
		snapshot_bool(snapshot, &timer->is_duration);

	bool signals_well = notice->signo > 0 && notice->signo <= SIGNAL_COUNT;
	snapshot_check(snapshot,
		       timer->id >= 0 && (timer->clock.owner || timer->clock.id >= 0) &&
			       (signals_well || notice->notify == SIGEV_NONE),
		       "POSIX timer");
	visit_setting(snapshot, timer);
}

static void load_posix_timer(struct snapshot *snapshot, struct process *process)
{
	struct process_timer *timer = charged_alloc(sizeof(*timer));

	if (!snapshot_check_memory(snapshot, timer))
		return;
	timer->process = process;
	visit_posix_timer(snapshot, timer);
	posix_timer_add(timer);
}

void process_timers_snapshot(struct snapshot *snapshot, struct process *process)
{
	bool present = process->timers;

	snapshot_bool(snapshot, &present);
	if (!present || !snapshot_check_memory(snapshot, timers_of(process)))
		return;

	struct process_timers *timers = process->timers;
	SNAPSHOT_FIELD(snapshot, "timer.next_id", timers->next_id);
	snapshot_check(snapshot, timers->next_id >= 0, "timer id");
	for (int i = 0; i < BUILTIN_COUNT; i++)
		visit_setting(snapshot, &timers->builtin[i]);

	size_t count = snapshot_count(snapshot, timers->posix.count, INT_MAX);
	hash_for_each(struct process_timer, timer, &timers->posix, link)
		visit_posix_timer(snapshot, timer);
	while (timers->posix.count < count && !snapshot_has_failed(snapshot))
		load_posix_timer(snapshot, process);
}
