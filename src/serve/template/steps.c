#include "serve/template/steps.h"

#include "base/clock.h"
#include "base/embed.h"
#include "base/visible.h"
#include "copy/copy.h"
#include "oci/path.h"
#include "serve/template/user.h"

#include <fcntl.h>
#include <poll.h>

#define STAGE "/.picket-copy"
#define TITLE_MAX 100
#define VALUE_MAX (128 * KIB)
#define READY_PATIENCE (600 * NS_PER_SECOND)
#define READY_INTERVAL_MS 200

/* As the SDK runs a command. */
#define SHELL_WORDS(command) ((const char *[]){ "/bin/bash", "-l", "-c", command, NULL })

EMBED_TEXT(copy_script, "serve/template/copy.sh");

enum copy_argument {
	COPY_SOURCE,
	COPY_TARGET,
	COPY_OWNER,
	COPY_MODE,
};

/* NULL for one that is absent or empty. */
static const char *argument(const struct json *step, size_t index)
{
	json_for_each(word, json_get(step, "args"), JSON_ARRAY)
	{
		if (index-- == 0)
			return word->length ? word->text : NULL;
	}
	return NULL;
}

static int replace_text(char **field, const char *text)
{
	free(*field);
	*field = strdup(text);
	return *field ? 0 : -ENOMEM;
}

static int take_run(struct workshop *workshop, const struct json *step, struct error *error)
{
	return workshop_run(workshop,
			    (struct workshop_command){ argument(step, 1),
						       .words = SHELL_WORDS(argument(step, 0)) },
			    error);
}

static int take_user(struct workshop *workshop, const struct json *step, struct error *error)
{
	const char *name = argument(step, 0);

	return user_ensure(workshop, name, error)
		       ?: replace_text(&workshop->instance->profile.user, name);
}

static int take_workdir(struct workshop *workshop, const struct json *step, struct error *error)
{
	AUTO(sandbox_files_close) struct sandbox_files files = { 0 };
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;
	int result = workshop_act(workshop, NULL, &actor, error)
			     ?: workshop_files(workshop, &files, error);

	if (result < 0)
		return result;

	AUTO(free) char *joined = oci_path_join(actor.state.process.cwd, argument(step, 0));
	AUTO(free) char *path = NULL;

	result = joined ? actor_resolve(&actor, joined, &path, error) : -ENOMEM;
	return result ?: folders_ensure(&files, path, &actor.state.process, error)
		?: replace_text(&workshop->instance->profile.workdir, path);
}

/* The guest's shell puts variables in, as for PATH=/opt/bin:$PATH. A command's output it does not.
 */
static int expand(struct workshop *workshop, const char *text, struct buffer *value,
		  struct error *error)
{
	AUTO(buffer_fini) struct buffer script = { 0 };

	if (!strchr(text, '$')) {
		buffer_add_text(value, text);
		return 0;
	}
	buffer_add_text(&script, "printf %s \"");
	for (; *text; text++) {
		bool is_escaped = strchr("\"`", *text) || (*text == '\\' && text[1] != '$') ||
				  (*text == '$' && text[1] == '(');

		buffer_printf(&script, "%s%c", is_escaped ? "\\" : "", *text);
	}
	buffer_add_text(&script, "\"");

	const char *words[] = { "/bin/sh", "-c", script.data, NULL };

	return script.failed
		       ? -ENOMEM
		       : workshop_run(workshop,
				      (struct workshop_command){ .words = words, .output = value },
				      error);
}

static int take_env(struct workshop *workshop, const struct json *step, struct error *error)
{
	int result = 0;

	for (const struct json *name = json_get(step, "args")->first; name && result == 0;
	     name = name->next->next) {
		AUTO(buffer_fini) struct buffer value = { .limit = VALUE_MAX };

		result = expand(workshop, name->next->text, &value, error);
		if (result == 0 && value.failed)
			return error_raise(error, ERROR_INVALID, "a value is over 128 KiB long");
		result = result
				 ?: strv_assign(&workshop->instance->profile.environment,
						name->text, value.data ?: "");
	}
	return result;
}

char *upload_path(const struct server *server, const char *build, const char *hash)
{
	return server_path(server, WORKSHOPS_FOLDER "/%s/%s", build, hash);
}

static int unpack(struct workshop *workshop, const char *hash, struct error *error)
{
	AUTO(sandbox_files_close) struct sandbox_files files = { 0 };
	AUTO(free) char *path = upload_path(workshop->server, workshop->instance->id, hash);
	AUTO(close) int archive = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	struct copy copy = { .source.stream = archive,
			     .target = { .files = &files, .path = STAGE },
			     .note = workshop->log,
			     .context = workshop->context };

	if (archive < 0)
		return error_raise(error, ERROR_INVALID, "its files have not been uploaded");

	int result = workshop_files(workshop, &files, error) ?: copy_run(&copy, error);

	if (result == 0 && copy.omissions)
		return error_raise(error, ERROR_INVALID, "%zu of the files could not be copied",
				   copy.omissions);
	return result;
}

static int take_copy(struct workshop *workshop, const struct json *step, struct error *error)
{
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;
	AUTO(buffer_fini) struct buffer ids = { 0 };
	struct oci_process *process = &actor.state.process;
	const char *owner = argument(step, COPY_OWNER);
	int result = workshop_act(workshop, NULL, &actor, error);

	if (result == 0 && owner)
		result = sandbox_find_user(&workshop->server->host, workshop->instance->id, owner,
					   true, process, error);
	if (result < 0)
		return result;
	buffer_printf(&ids, "%u:%u", process->uid, process->gid);

	AUTO(free) char *target = oci_path_join(process->cwd, argument(step, COPY_TARGET));
	const char *words[] = { "/bin/sh", "-c",     copy_script,
				"COPY",	   STAGE,    argument(step, COPY_SOURCE),
				target,	   ids.data, argument(step, COPY_MODE) ?: "",
				NULL };

	if (!target || ids.failed)
		return -ENOMEM;
	return unpack(workshop, json_string(json_get(step, "filesHash")), error)
		       ?: workshop_run(workshop, (struct workshop_command){ "0", .words = words },
				       error);
}

static void check_copy(const struct json *step)
{
	AUTO(buffer_fini) struct buffer source = { 0 };
	const char *mode = argument(step, COPY_MODE) ?: "";

	buffer_printf(&source, "/%s/", argument(step, COPY_SOURCE));
	if (!argument(step, COPY_TARGET) || source.failed || strstr(source.data, "/../"))
		json_fail(step, "COPY takes a source that has no \"..\", and a target");
	if (mode[strspn(mode, "01234567")])
		json_fail(step, "the mode is not an octal number");
	if (!token_is_well_formed(json_string(json_require(step, "filesHash")) ?: "",
				  UPLOAD_HASH_SIZE))
		json_fail(step, "filesHash is not a SHA-256 sum");
}

static void check_env(const struct json *step)
{
	for (const struct json *name = json_get(step, "args")->first; name;
	     name = name->next->next) {
		if (!name->next || !name->length || strchr(name->text, '=')) {
			json_fail(name, "expected a variable's name, and its value after it");
			return;
		}
	}
}

static const struct step_kind {
	const char *type;
	int (*take)(struct workshop *workshop, const struct json *step, struct error *error);
	size_t arguments_max;
	void (*check)(const struct json *step); /* or NULL */
} kinds[] = {
	{ "RUN", take_run, 2, NULL },
	{ "COPY", take_copy, COPY_MODE + 1, check_copy },
	{ "ENV", take_env, SIZE_MAX, check_env },
	{ "WORKDIR", take_workdir, 1, NULL },
	{ "USER", take_user, 1, NULL },
};

static const struct step_kind *kind_of(const struct json *step)
{
	const char *type = json_string(json_require(step, "type")) ?: "";

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strcmp(kinds[i].type, type) == 0)
			return &kinds[i];
	return NULL;
}

void step_check(const struct json *step)
{
	const struct step_kind *kind = kind_of(step);
	const struct json *words = json_require(step, "args");
	size_t count = 0;

	json_for_each(word, words, JSON_ARRAY) count += json_string(word) != NULL;
	if (!kind)
		json_fail(step, "the type is none of RUN, COPY, ENV, WORKDIR and USER");
	else if (!argument(step, 0) || count != words->length || count > kind->arguments_max)
		json_fail(step, "those are not the arguments of %s", kind->type);
	else if (kind->check)
		kind->check(step);
}

void step_describe(const struct json *step, struct buffer *text)
{
	const char *first = argument(step, 0) ?: "";

	buffer_printf(text, "%s ", kind_of(step)->type);
	visible_add(text, first, strnlen(first, TITLE_MAX));
}

int step_take(struct workshop *workshop, const struct json *step, struct error *error)
{
	return kind_of(step)->take(workshop, step, error);
}

static int follow_for_a_moment(struct workshop *workshop, struct workshop_command *program,
			       struct error *error)
{
	if (program->socket < 0)
		return MIN(poll(NULL, 0, READY_INTERVAL_MS), 0);

	int result = workshop_follow(workshop, program, clock_now() + READY_INTERVAL_MS * NS_PER_MS,
				     error);

	return result < 0 ? error_wrap(error, result, "the start command") : 0;
}

/* The program may well exit, if it has left a daemon behind. Only its failure ends the wait. */
static int await_ready(struct workshop *workshop, struct workshop_command *program,
		       const char *ready, struct error *error)
{
	int64_t deadline = clock_now() + READY_PATIENCE;

	for (;;) {
		struct error verdict = { 0 };
		int tried = ready ? workshop_run(workshop,
						 (struct workshop_command){
							 .words = SHELL_WORDS(ready) },
						 &verdict)
				  : 0;
		int result = follow_for_a_moment(workshop, program, error);

		if (result < 0 || tried == 0)
			return result;
		if (verdict.kind != ERROR_INVALID || clock_now() > deadline) {
			*error = verdict;
			return error_wrap(error, tried, "the ready command");
		}
	}
}

int step_finalize(struct workshop *workshop, const char *start, const char *ready,
		  struct error *error)
{
	struct workshop_command program = { .words = SHELL_WORDS(start),
					    .runs_on = true,
					    .socket = -1 };
	int result = start ? workshop_start(workshop, &program, error) : 0;

	if (result == 0 && (start || ready))
		result = await_ready(workshop, &program, ready, error);
	workshop_command_fini(&program);
	return result;
}
