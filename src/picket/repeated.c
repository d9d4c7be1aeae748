#include "picket/repeated.h"

#include "base/auto.h"
#include "base/spelling.h"
#include "picket/report.h"
#include "sandbox/flags.h"

#define NARROWING "allow|deny|timeout|deny-path|deny-exec|deny-syscall"

static int name_length(const char *flag)
{
	return (int)strcspn(flag, "=");
}

static bool is_among(const char *flag, const char *names)
{
	return spelling_index(names, '|', flag, name_length(flag)) >= 0;
}

static const char *advice(const char *flag)
{
	if (is_among(flag, "memory|cpus|pids"))
		return "; `picket update --help` shows how to change a limit";
	if (is_among(flag, "allow|deny|timeout"))
		return "; `picket exec` takes it, to narrow one call, and `picket update` after the verb";
	return is_among(flag, NARROWING) ? "; `picket exec` takes it, to narrow one call" : "";
}

/* With `may_go_on` it only warns: there is no telling whether the container has it, or the verb
 * must not fail. */
static int refuse(const char *flag, const char *id, bool may_go_on, struct error *error)
{
	if (!may_go_on)
		return error_raise(
			error, ERROR_INVALID,
			"--%s: settings are fixed at creation, and %s was not given this one%s",
			flag, id, advice(flag));
	report(REPORT_WARNING, "--%s: not applied: the settings of %s were fixed at its creation",
	       flag, id);
	return 0;
}

int repeated_check_except(const struct globals *globals, const char *id, const char *honoured,
			  struct error *error)
{
	const struct strv *flags = &globals->settings.flags;
	struct strv created = { 0 };
	/* What is wrong with the container is the verb's to say. */
	int is_known =
		flags->count ? flags_load(&globals->host, id, &created, &(struct error){ 0 }) : 0;
	int result = 0;

	for (size_t i = 0; i < flags->count && is_known >= 0 && result == 0; i++) {
		if (strv_contains(&created, flags->items[i]) ||
		    (honoured && is_among(flags->items[i], honoured)))
			continue;
		/* With no record, it is taken for an engine's, unless it reads as a request. */
		if (is_known || *advice(flags->items[i]))
			result = refuse(flags->items[i], id, !is_known || globals->is_lenient,
					error);
	}
	strv_fini(&created);
	return result;
}

int repeated_check(const struct globals *globals, const char *id, struct error *error)
{
	return repeated_check_except(globals, id, NULL, error);
}

static bool are_same(const struct strv *one, const struct strv *other)
{
	for (size_t i = 0; i < one->count; i++)
		if (!strv_contains(other, one->items[i]))
			return false;
	return one->count == other->count;
}

static int narrow(struct settings *narrowing, const char *flag, struct error *error)
{
	AUTO(free) char *name = strndup(flag, name_length(flag));

	/* One that follows the verb is the later word. */
	if (name && strcmp(name, "timeout") == 0 && narrowing->timeout)
		return 0;
	return name ? settings_set(narrowing, name, flag + strlen(name) + 1, error) : -ENOMEM;
}

int repeated_narrow(const struct globals *globals, const char *id, bool by_engine,
		    struct settings *narrowing, struct error *error)
{
	const struct strv *flags = &globals->settings.flags;
	struct strv created = { 0 };
	int is_known = flags->count ? flags_load(&globals->host, id, &created, error) : 0;
	bool are_in_force = is_known ? are_same(flags, &created) : by_engine;
	int result = MIN(is_known, 0);

	for (size_t i = 0; i < flags->count && !are_in_force && result == 0; i++) {
		if (is_among(flags->items[i], NARROWING))
			result = narrow(narrowing, flags->items[i], error);
		else if (is_known ? !strv_contains(&created, flags->items[i])
				  : *advice(flags->items[i]))
			result = refuse(flags->items[i], id, !is_known, error);
	}
	strv_fini(&created);
	return result;
}

int repeated_refuse(const struct globals *globals, const char *verb,
		    bool (*honours)(const char *name), struct error *error)
{
	const struct strv *flags = &globals->settings.flags;

	for (size_t i = 0; i < flags->count; i++) {
		AUTO(free) char *name = strndup(flags->items[i], name_length(flags->items[i]));

		if (!name)
			return -ENOMEM;
		if (honours && honours(name))
			continue;
		if (!globals->is_lenient)
			return error_raise(error, ERROR_INVALID,
					   "--%s has no effect on `picket %s`; leave it out", name,
					   verb);
		report(REPORT_WARNING, "--%s has no effect on `picket %s`", name, verb);
	}
	return 0;
}
