#include <errno.h>
#include <string.h>

#include "base/auto.h"
#include "copy/copy.h"
#include "picket/repeated.h"
#include "picket/report.h"
#include "picket/user.h"

struct cp {
	char *user;
};

static const struct option_spec options[] = {
	{ "user", 'u', &option_string, offsetof(struct cp, user), "USER[:GROUP]",
	  "read and write in the container as this user" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "cp [OPTIONS] SOURCE TARGET",
	.about =
		"Copies a file or a folder between the host and a running container, as cp -r does.\n"
		"One side is ID:PATH. The other is a path of the host, or - for a tar stream.\n"
		"\n"
		"  oci-run --name box --detach\n"
		"  picket cp /etc/passwd box:/tmp\n"
		"  picket cp box:/tmp - | tar -t",
	.options = options,
	.min_operands = 2,
	.max_operands = 2,
};

/* Cuts the id off an operand that has one. A path of the host has a slash before any colon. */
static const char *place_parse(char *operand, struct copy_place *place, int stream)
{
	char *end = operand + strcspn(operand, ":/");

	*place = (struct copy_place){ .path = strcmp(operand, "-") == 0 ? NULL : operand,
				      .stream = stream };
	if (*end != ':' || end == operand)
		return NULL;
	*end = '\0';
	place->path = end[1] ? end + 1 : ".";
	return operand;
}

static void note(UNUSED void *context, const char *text)
{
	report(REPORT_WARNING, "not copied: %s", text);
}

static int copy_with(const struct globals *globals, const char *id, char *user, struct copy *copy,
		     struct sandbox_files *files, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct exec_request request = { .id = id, .process = &state.process };
	int result = repeated_check(globals, id, error)
			     ?: sandbox_state(&globals->host, id, &state, error);

	if (result == 0 && (state.status == OCI_PAUSED || state.status == OCI_STOPPED))
		return error_raise(
			error, ERROR_WRONG_STATUS, "%s is %s; %s", id,
			oci_status_name(state.status),
			state.status == OCI_PAUSED
				? "resume it first"
				: "use picket diff or picket apply, or oci-run --resume");
	result = result ?: exec_user_apply(&state, &globals->host, user, error);
	result = result ?: sandbox_files_open(files, &globals->host, &request, error) ?: copy_run(copy, error);
	sandbox_files_close(files);
	if (result == 0 && copy->omissions)
		return error_set(error, -EIO, "%zu of the files could not be copied",
				 copy->omissions);
	return result;
}

static int cp_run(const struct globals *globals, char *user, char **operands, struct error *error)
{
	struct sandbox_files files = { 0 };
	struct copy copy = { .note = note };
	const char *from = place_parse(operands[0], &copy.source, STDIN_FILENO);
	const char *to = place_parse(operands[1], &copy.target, STDOUT_FILENO);
	const struct copy_place *outside = from ? &copy.target : &copy.source;

	if (!from == !to)
		return error_set(
			error, -EINVAL,
			"exactly one side must be ID:PATH; begin a path of the host that has a colon with ./");
	if (outside->path ? !*outside->path : isatty(outside->stream))
		return error_set(error, -EINVAL,
				 outside->path ? "the host's path is empty"
					       : "a tar stream cannot be on a terminal");
	(from ? &copy.source : &copy.target)->files = &files;
	return copy_with(globals, from ?: to, user, &copy, &files, error);
}

int verb_cp(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct cp cp = { 0 };
	int status = verb_parse(&syntax, &cp, argc, argv, error);

	if (status > 0)
		status = cp_run(globals, cp.user, argv + status, error);
	options_release(options, &cp);
	return status;
}
