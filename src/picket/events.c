#include <limits.h>
#include <poll.h>

#include "base/auto.h"
#include "base/clock.h"
#include "oci/cgroup_stats.h"
#include "picket/verb.h"

#define DEFAULT_INTERVAL (5 * NS_PER_SECOND)

/* The kernel announces an OOM just before it kills. */
#define OOM_SETTLE_US 20000

struct events {
	uint64_t interval;
	bool once;
};

static const struct option_spec options[] = {
	{ "interval", 0, &option_duration, offsetof(struct events, interval), "DURATION",
	  "time between statistics (5s)" },
	{ "stats", 0, &option_flag, offsetof(struct events, once), NULL,
	  "print statistics once, and exit" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "events [OPTIONS] ID",
	.about = "Prints statistics and OOM events as lines of JSON, until the container stops.",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

static int event_print(const struct oci_state *state, bool is_stats, struct error *error)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_string(&writer, "type", is_stats ? "stats" : "oom");
	json_put_string(&writer, "id", state->id);
	if (is_stats) {
		json_begin_object(&writer, "data");
		cgroup_stats_write(&state->cgroup, &writer);
		json_end_object(&writer);
	}
	json_end_object(&writer);
	return verb_print(json_writer_finish(&writer), error);
}

static int events_follow(const struct oci_state *state, int64_t interval, struct error *error)
{
	AUTO(close) int stand_in = oci_pid_open(&state->stand_in);
	AUTO(close) int oom = cgroup_oom_watch(&state->cgroup);
	struct pollfd waits[] = { { stand_in, POLLIN, 0 }, { oom, POLLIN, 0 } };
	uint64_t kills = cgroup_oom_kills(&state->cgroup);
	int64_t due = ns_add(clock_now(), interval);
	char drained[NAME_MAX];
	int status = 0;

	while (status == 0 && stand_in >= 0 && !waits[0].revents) {
		int64_t left = due - clock_now();
		struct timespec rest = ns_to_timespec(MAX(left, 0));

		if (ppoll(waits, ARRAY_SIZE(waits), &rest, NULL) < 0 && errno != EINTR)
			return error_errno(error, "poll");
		if (waits[1].revents && read(oom, drained, sizeof(drained)) > 0)
			usleep(OOM_SETTLE_US);
		for (uint64_t now = cgroup_oom_kills(&state->cgroup); status == 0 && kills < now;
		     kills++)
			status = event_print(state, false, error);
		if (status == 0 && clock_now() >= due) {
			status = event_print(state, true, error);
			due = ns_add(clock_now(), interval);
		}
	}
	return status;
}

int verb_events(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct events events = { .interval = DEFAULT_INTERVAL };
	int first = verb_parse_for(globals, &syntax, &events, argc, argv, error);

	if (first <= 0)
		return first;

	int status = sandbox_state(&globals->host, argv[first], &state, error);

	if (status < 0)
		return status;
	if (events.interval == 0)
		return error_set(error, -EINVAL, "duration interval must be greater than 0");
	if (state.status == OCI_STOPPED)
		return error_set(error, -ESRCH, "container with id %s is not running", state.id);
	if (state.cgroup.folders.count == 0)
		return error_set(error, -ENOENT, "container %s has no cgroup, and so no statistics",
				 state.id);
	if (events.once)
		return event_print(&state, true, error);
	return events_follow(&state, (int64_t)events.interval, error);
}
