#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/spelling.h"
#include "picket/verb.h"
#include "sandbox/calls.h"

struct target {
	bool all;
	char *call;
};

static const struct option_spec options[] = {
	{ "all", 'a', &option_flag, offsetof(struct target, all), NULL,
	  "signal every process, not only the first" },
	{ "call", 0, &option_string, offsetof(struct target, call), "CALL",
	  "signal this call instead, with all that it has started" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "kill [OPTIONS] ID [SIGNAL]",
	.about = "Sends a signal, SIGTERM by default, to the first process of a container.\n\n"
		 "  picket kill job1 KILL\n"
		 "  picket kill --call py agent",
	.options = options,
	.min_operands = 1,
	.max_operands = 2,
};

static const struct {
	const char *name;
	int number;
} aliases[] = { { "IO", SIGIO }, { "IOT", SIGABRT }, { "CLD", SIGCHLD } };

/* Reads RTMIN, RTMIN+N, RTMAX or RTMAX-N; returns 0 for anything else. */
static int realtime_parse(const char *name)
{
	bool from_min = strncasecmp(name, "RTMIN", strlen("RTMIN")) == 0;
	uint64_t offset = 0;
	struct error ignored;

	if (!from_min && strncasecmp(name, "RTMAX", strlen("RTMAX")) != 0)
		return 0;
	name += strlen("RTMIN");
	if (*name &&
	    (*name != (from_min ? '+' : '-') || count_parse(name + 1, &offset, &ignored) < 0))
		return 0;
	if (offset > (uint64_t)(SIGRTMAX - SIGRTMIN))
		return 0;
	return from_min ? SIGRTMIN + (int)offset : SIGRTMAX - (int)offset;
}

static int signal_parse(const char *text, struct error *error)
{
	const char *name =
		text + (strncasecmp(text, "SIG", strlen("SIG")) == 0 ? strlen("SIG") : 0);
	struct spelling guess = { .typed = name };
	uint64_t number;

	if (count_parse(text, &number, error) == 0 && number < NSIG)
		return (int)number;
	for (int known = 1; known < NSIG; known++) {
		if (sigabbrev_np(known) && strcasecmp(sigabbrev_np(known), name) == 0)
			return known;
		if (sigabbrev_np(known))
			spelling_consider(&guess, sigabbrev_np(known));
	}
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		if (strcasecmp(aliases[i].name, name) == 0)
			return aliases[i].number;
	}
	if (realtime_parse(name))
		return realtime_parse(name);
	return error_set(error, -EINVAL, "unknown signal \"%s\"%s", text, spelling_hint(&guess));
}

static int send_signal(const struct sandbox_host *host, const char *id, const struct target *target,
		       int number, struct error *error)
{
	if (target->call)
		return sandbox_call_kill(host, id, target->call, number, error);

	int status = sandbox_kill(host, id, number, target->all, error);

	/* As in runc, every process of none has been signalled. */
	return target->all && error->kind == ERROR_NOT_RUNNING ? 0 : status;
}

int verb_kill(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct target target = { 0 };
	int status = verb_parse_for(globals, &syntax, &target, argc, argv, error);

	if (status > 0) {
		int number = status + 1 < argc ? signal_parse(argv[status + 1], error) : SIGTERM;

		status = number < 0 ? number
				    : send_signal(&globals->host, argv[status], &target, number,
						  error);
	}
	options_release(options, &target);
	return status;
}
