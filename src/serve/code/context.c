#include "serve/code/context.h"

#include "base/clock.h"
#include "base/embed.h"
#include "serve/daemon/account.h"

#include <signal.h>
#include <stdio.h>
#include <strings.h>

#define CALL_PREFIX "code-"
#define ATTACH_FLAGS (ATTACH_FOLLOW | ATTACH_INTERACT)
#define STOP_PATIENCE (30 * NS_PER_SECOND)

/* An interpreter keeps its own copies of the streams, whatever a cell does to them. */
#define OWN_STREAMS " 3<&0 4>&1 5>&2 </dev/null"

EMBED_TEXT(python_kernel, "serve/code/kernel.py");
EMBED_TEXT(javascript_kernel, "serve/code/kernel.js");

static const struct language languages[] = {
	/* No file in the working folder may take the place of a module that the kernel imports. */
	{ "python", "python3",
	  "exec python3 -c 'import sys; del sys.path[0]; exec(sys.argv.pop())' \"$1\"" OWN_STREAMS,
	  python_kernel },
	{ "javascript", "js", "exec node -e \"$1\"" OWN_STREAMS, javascript_kernel },
};

const struct language *language_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
		if (!name || !*name || strcasecmp(name, languages[i].name) == 0 ||
		    strcasecmp(name, languages[i].alias) == 0)
			return &languages[i];
	return NULL;
}

static struct context *contexts_find(struct contexts *contexts, const char *id)
{
	for (size_t i = 0; i < contexts->count; i++)
		if (strcmp(contexts->items[i].id, id) == 0)
			return &contexts->items[i];
	return NULL;
}

static void take_call(void *argument, const struct noted_call *call)
{
	struct contexts *contexts = argument;
	struct reader note = call->note;

	if (strncmp(call->facts.name, CALL_PREFIX, strlen(CALL_PREFIX)) != 0 ||
	    (call->facts.flags & CALL_ENDED))
		return;

	const char *id = reader_string(&note);
	const struct language *language = language_find(reader_string(&note));
	const char *cwd = reader_string(&note);
	struct context *context = contexts_find(contexts, id);

	if (note.failed || !language || (!context && contexts->count == CONTEXTS_MAX))
		return;
	context = context ?: &contexts->items[contexts->count++];
	context->language = language;
	snprintf(context->id, sizeof(context->id), "%s", id);
	snprintf(context->cwd, sizeof(context->cwd), "%s", cwd);
	memcpy(context->call, call->facts.name, sizeof(context->call));
}

int contexts_list(const struct request *request, struct contexts **contexts, struct error *error)
{
	*contexts = calloc(1, sizeof(**contexts));
	if (!*contexts)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(languages); i++) {
		struct context *context = &(*contexts)->items[(*contexts)->count++];

		context->language = &languages[i];
		snprintf(context->id, sizeof(context->id), "%s", languages[i].name);
	}
	return sandbox_calls_list(&request->server->host, request->instance->id, 0, take_call,
				  *contexts, error);
}

int context_find(const struct request *request, const char *id, struct context *context,
		 struct error *error)
{
	AUTO(free) struct contexts *contexts = NULL;
	int result = contexts_list(request, &contexts, error);
	const struct context *found = result == 0 ? contexts_find(contexts, id) : NULL;

	if (found)
		*context = *found;
	return result < 0 || found
		       ? result
		       : error_raise(error, ERROR_NOT_FOUND, "Context %.64s not found", id);
}

int context_place(const struct request *request, struct context *context, struct error *error)
{
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;

	if (*context->cwd == '/')
		return 0;

	int result =
		actor_find(&actor, request, NULL, error)
			?: actor_prepare(&actor, request, context->cwd, &(struct strv){ 0 }, error);

	if (result == 0)
		snprintf(context->cwd, sizeof(context->cwd), "%s", actor.state.process.cwd);
	return result;
}

/* It runs as root, as programs written for the SDK expect: they install packages from a cell. */
static int start(const struct request *request, struct context *context, struct error *error)
{
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;
	AUTO(buffer_fini) struct buffer note = { 0 };
	const struct language *language = context->language;
	const char *words[] = { "/bin/sh", "-c", language->launcher, "sh", language->source };
	struct call_start call = { request->instance->id,
				   context->call,
				   &actor.state.process,
				   { .attach_flags = ATTACH_FLAGS },
				   &note };

	strcpy(context->call, CALL_PREFIX);

	int result = token_make(context->call + strlen(CALL_PREFIX), CELL_MARK_SIZE, error) ?: context_place(request, context, error)
		?: actor_find(&actor, request, "0", error) ?: actor_prepare(&actor, request, context->cwd, &(struct strv){ 0 }, error)
		?: strv_extend(&actor.state.process.args, &(struct strv){ (char **)words, ARRAY_SIZE(words) });

	buffer_pack_string(&note, context->id);
	buffer_pack_string(&note, language->name);
	buffer_pack_string(&note, context->cwd);
	if (result < 0 || note.failed)
		return result ?: -ENOMEM;
	result =
		sandbox_call_start(&request->server->host, &call, &(struct call_facts){ 0 }, error);
	/* The sentry says this in runc's words, which speak of a config.json. */
	if (result == -EINVAL && error->kind == ERROR_OTHER)
		return error_raise(error, ERROR_INVALID,
				   "cwd '%.512s' does not exist, or is no folder", context->cwd);
	return result;
}

int context_open(struct context *context, struct dialogue *dialogue, struct error *error)
{
	const struct request *request = dialogue->request;
	bool runs = *context->call;

	dialogue->socket = runs ? sandbox_call_attach(&request->server->host, request->instance->id,
						      context->call, ATTACH_FLAGS, error)
				: start(request, context, error);
	memcpy(dialogue->call, context->call, sizeof(dialogue->call));

	int result = MIN(dialogue->socket, 0) ?: runs ? 0 : dialogue_greet(dialogue, error);

	if (result < 0 && !runs)
		context_stop(request, context, &(struct error){ 0 });
	return result;
}

int context_stop(const struct request *request, struct context *context, struct error *error)
{
	AUTO(call_watch_fini) struct call_watch watch = CALL_WATCH_INIT;
	const struct sandbox_host *host = &request->server->host;

	if (!*context->call)
		return 0;
	sandbox_call_kill(host, request->instance->id, context->call, SIGKILL,
			  &(struct error){ 0 });

	int result = sandbox_call_watch(host, request->instance->id, context->call, &watch, error)
			     ?: sandbox_call_await(&watch, clock_now() + STOP_PATIENCE, error);

	*context->call = '\0';
	return result;
}
