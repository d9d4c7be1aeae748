#include "warden/run.h"

#include "base/auto.h"
#include "base/hash.h"
#include "policy/scope.h"
#include "protocol/audit.h"
#include "protocol/limit.h"
#include "protocol/message.h"
#include "protocol/status.h"
#include "warden/calls.h"
#include "warden/life.h"
#include "warden/sentry.h"
#include "warden/warden.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* How long the sentry has to kill a run. After the last container it has no further use, unless
 * it must export changes. */
#define LAST_RUN_GRACE (700 * NS_PER_MS)
#define OTHER_RUN_GRACE (10 * NS_PER_SECOND)

/* cgroup v1 announces an OOM before it has counted the kill. */
#define OOM_COUNT_DELAY (20 * NS_PER_MS)

struct list runs = LIST_INIT(runs);
static struct waitq endings = { LIST_INIT(endings.waiters) };

void run_notice(const struct run *run, const char *format, ...)
{
	AUTO(message_release) struct message notice = { .header.type = MESSAGE_NOTICE };
	AUTO(free) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	if (!text || !run)
		return;
	buffer_add_text(&notice.body, text);
	message_send(run->connection, &notice, MSG_DONTWAIT);
}

void runs_notice(const char *line)
{
	uint64_t hash = hash_bytes(line, strlen(line), 0);

	list_for_each(struct run, run, &runs, link) {
		if (!run->ended && run->last_notice != hash)
			run_notice(run, NOTICE_PREFIX "%s\n", line);
		run->last_notice = hash;
	}
}

static void record_limit(const struct run *run, const char *limit, uint64_t value, const char *text)
{
	audit_limit(&(struct audit_limit){
		.container = run->id,
		.exec = run_is_container(run) ? 0 : run->number,
		.call = call_name_of(run),
		.limit = limit,
		.value = value,
		.message = text,
	});
	run_notice(run, NOTICE_PREFIX "%s\n", text);
}

static void check_memory(struct run *run)
{
	uint64_t kills = run->oom.active ? cgroup_oom_kills(&run->cgroup) : 0;
	char text[NAME_MAX];

	if (kills <= run->oom_kills)
		return;
	run->oom_kills = kills;
	run->last_oom = clock_now();
	/* The sentry may be stuck until the victim's memory is free: see platform/trace.c. */
	cgroup_oom_hasten(&run->cgroup);
	snprintf(text, sizeof(text),
		 "memory limit of %" PRIu64 " MiB reached: a process was killed",
		 run->numbers.memory_limit / MIB);
	/* Nobody can tell whose process it was, so it counts for each exec that is running. */
	bool has_exec = false;

	list_for_each(struct run, exec, &runs, link) {
		if (exec != run && exec->container == run->number && !exec->ended) {
			record_limit(exec, "memory", run->numbers.memory_limit, text);
			call_note_limit(exec, CALL_MET_MEMORY);
			has_exec = true;
		}
	}
	if (has_exec)
		run_notice(run, NOTICE_PREFIX "%s\n", text);
	else
		record_limit(run, "memory", run->numbers.memory_limit, text);
}

static void recount_oom(struct timer *timer)
{
	check_memory(container_of(timer, struct run, oom_recount));
}

static void oom_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct run *run = container_of(watch, struct run, oom);
	char drained[PAGE_SIZE];

	if (read(watch->fd, drained, sizeof(drained)) > 0 && !run->oom_recount.armed)
		timer_arm(&run->oom_recount, clock_now() + OOM_COUNT_DELAY, recount_oom);
}

void run_watch_memory(struct run *run)
{
	if (run->oom.active || !run->numbers.memory_limit || !run->cgroup.folders.count)
		return;

	int fd = cgroup_oom_watch(&run->cgroup);

	if (fd >= 0 && watch_add(&run->oom, fd, EPOLLIN, oom_ready) < 0)
		close(fd);
}

struct egress_scope *run_find_rules(const char *id)
{
	const struct run *container = run_find_container(id);

	return container ? container->rules : NULL;
}

struct run *run_new(const char *id, const struct run *container, const struct run_spec *spec,
		    int connection)
{
	struct run *run = calloc(1, sizeof(*run));

	if (!run)
		return NULL;
	run->number = life_next_number();
	run->container = container ? container->number : run->number;
	run->connection = connection;
	run->numbers = spec->numbers;
	run->id = strdup(id);
	list_append(&runs, &run->link);
	if (!run->id ||
	    (!container && strv_extend(&run->cgroup.folders, &spec->cgroup_folders) < 0) ||
	    (!container && (strv_extend(&run->allow, &spec->allow) < 0 ||
			    egress_scope_new(NULL, &spec->allow, &run->rules) < 0))) {
		run_free(run);
		return NULL;
	}
	run_watch_memory(run);
	return run;
}

static void run_disarm(struct run *run)
{
	timer_cancel(&run->deadline);
	timer_cancel(&run->ultimatum);
	timer_cancel(&run->oom_recount);
}

/* Whoever finds a container stopped must find its results too. */
static void run_conclude(struct run *run, int status)
{
	if (run_is_container(run) && !run->released) {
		calls_conclude(run);
		life_record_end(run, status);
	}
	run->released = true;
}

void run_free(struct run *run)
{
	if (run->ended)
		run_conclude(run, run->status);
	run_disarm(run);
	if (run->oom.active) {
		watch_remove(&run->oom);
		close(run->oom.fd);
	}
	list_remove(&run->link);
	cgroup_fini(&run->cgroup);
	strv_fini(&run->allow);
	egress_scope_put(run->rules);
	free(run->id);
	free(run);
	waitq_wake(&endings, WAIT_ANY);
}

struct run *run_find(uint32_t number)
{
	list_for_each(struct run, run, &runs, link)
		if (run->number == number && !run->ended)
			return run;
	return NULL;
}

struct run *run_find_container(const char *id)
{
	list_for_each(struct run, run, &runs, link)
		if (run_is_live_container(run) && strcmp(run->id, id) == 0)
			return run;
	return NULL;
}

unsigned runs_count_containers(void)
{
	unsigned count = 0;

	list_for_each(struct run, run, &runs, link)
		count += run_is_live_container(run);
	return count;
}

bool runs_have_joiner(void)
{
	return runs_count_containers() > (run_find(RUN_FIRST) ? 1 : 0);
}

struct run *run_eldest(void)
{
	list_for_each(struct run, run, &runs, link)
		if (run_is_container(run) && !run->released)
			return run;
	return NULL;
}

/* An exec that has been killed may take long to go, behind a slow disk or a small CPU quota. That
 * is no reason to end the sandbox; only a sentry that does not listen is. */
static void ultimatum_passed(struct timer *timer)
{
	const struct run *run = container_of(timer, struct run, ultimatum);

	if (run_is_container(run) || !sentry_has_heard(run->kill_ticket))
		sentry_kill();
}

void run_kill(struct run *run)
{
	bool expendable = run_is_container(run) && runs_count_containers() == 1 &&
			  (!warden_request()->extras.changes_path || warden_request()->extras.home);
	int64_t grace = expendable ? LAST_RUN_GRACE : OTHER_RUN_GRACE;

	if (run->ended || run->ultimatum.armed)
		return;
	run->kill_ticket = sentry_tell(MESSAGE_SIGNAL_ALL, run->number, SIGKILL);
	timer_arm(&run->ultimatum, clock_now() + grace, ultimatum_passed);
}

static void deadline_passed(struct timer *timer)
{
	struct run *run = container_of(timer, struct run, deadline);
	char text[NAME_MAX];

	run->timed_out = true;
	call_note_limit(run, CALL_MET_TIMEOUT);
	run_kill(run);
	snprintf(text, sizeof(text), "timeout of %gs reached: the command was killed",
		 (double)run->numbers.timeout / NS_PER_SECOND);
	record_limit(run, "timeout", run->numbers.timeout, text);
}

static void arm_deadline(struct run *run, int64_t elapsed)
{
	int64_t left = (int64_t)MIN(run->numbers.timeout, (uint64_t)NO_DEADLINE) - elapsed;

	if (run->numbers.timeout && run->started)
		timer_arm(&run->deadline, ns_add(clock_now(), MAX(left, 0)), deadline_passed);
}

void run_set_timeout(struct run *run, uint64_t timeout)
{
	run->numbers.timeout = timeout;
	timer_cancel(&run->deadline);
	arm_deadline(run, 0);
	life_record(run);
}

void run_go_on(struct run *run, int64_t elapsed)
{
	run->started = true;
	arm_deadline(run, elapsed);
	if (run->deadline.armed)
		life_record(run);
}

void run_begin(struct run *run)
{
	run_go_on(run, 0);
}

void run_end(struct run *run, int status)
{
	struct run *container = run_find(run->container);

	if (container)
		check_memory(container);
	run_disarm(run);
	run->ended = true;
	run->end_time = clock_now();
	run->status = run->timed_out ? STATUS_DEADLINE : status;
	waitq_wake(&endings, WAIT_ANY);
}

bool run_met_limit(uint32_t number, unsigned limit)
{
	struct run *run = run_find(number);

	if (!run || limit >= ARRAY_SIZE(sentry_limits))
		return false;
	if (!(run->limits_met & (1U << limit)))
		run_notice(run, NOTICE_PREFIX "%s\n", sentry_limits[limit].words);
	run->limits_met |= 1U << limit;
	return true;
}

bool run_await_change(int64_t deadline)
{
	return waitq_wait(&endings, WAIT_ANY, deadline);
}

void run_release(struct run *run, int status)
{
	struct message_header exited = { .type = MESSAGE_EXITED, .value = status };

	run_conclude(run, status);
	message_send_header(run->connection, exited, MSG_DONTWAIT);
}

void runs_release_all(int status)
{
	struct run *eldest = run_eldest();

	list_for_each(struct run, run, &runs, link)
		if (run != eldest)
			run_release(run, run->ended ? run->status : STATUS_KILLED);
	if (eldest)
		run_release(eldest, status);
}
