/* The requests of the interpreter's port. */
#include "serve/code/code.h"

#include "serve/code/context.h"
#include "serve/code/turn.h"
#include "serve/daemon/account.h"

#include <stdio.h>

#define BODY_MAX JSON_SIZE_MAX
/* The SDKs pass over it. It sends the head of the answer on its way, which starts their timeout. */
#define FIRST_LINE "{\"type\":\"keepalive\"}\n"
#define LAST_LINE "{\"type\":\"end_of_execution\"}\n"

static int read_language(struct request *request, const struct json *body,
			 const struct language **language, struct error *error)
{
	const char *name = json_string(json_get(body, "language"));

	*language = language_find(name);
	if (*language)
		return request_check_json(request, body);
	return error_set(error, REFUSAL(MHD_HTTP_NOT_IMPLEMENTED),
			 "Picket runs python and javascript, and not %.32s; run that as a command",
			 name);
}

/* The context goes on, empty, so that its id stays good. */
static void revive(struct request *request, struct context *context)
{
	AUTO(dialogue_fini) struct dialogue dialogue = DIALOGUE_INIT(request);

	*context->call = '\0';
	context_open(context, &dialogue, &(struct error){ 0 });
}

/* The answer has begun, so a failure is told as the cell's error, unless there is nobody to tell.
 */
static int execute(struct request *request, const char *id, const struct json *body,
		   struct error *error)
{
	AUTO(turn_give_up) struct turn turn = { 0 };
	AUTO(dialogue_fini) struct dialogue dialogue = DIALOGUE_INIT(request);
	struct buffer *lines = &dialogue.cell.lines;
	struct context context;
	int result = turn_take(&turn, request, id, error) ?: context_find(request, id, &context, error) ?: context_open(&context, &dialogue, error);
	bool was_open = result == 0;

	result = result
			 ?: dialogue_run(&dialogue, json_get(body, "code"),
					 json_get(body, "env_vars"), error);
	if (result == -EPIPE || error->kind == ERROR_NOT_RUNNING)
		return result;
	if (result < 0)
		cell_fail(&dialogue.cell, "InterpreterError",
			  *error->text ? error->text : strerror(-result));
	if (was_open && error->kind == ERROR_WRONG_STATUS && !dialogue.was_killed)
		revive(request, &context);
	buffer_add_text(lines, LAST_LINE);
	return lines->failed ? -ENOMEM : answer_write(request, lines->data, lines->size);
}

static int handle_execute(struct request *request, struct error *error)
{
	AUTO(json_free) struct json *body = NULL;
	const struct language *language;
	struct strv environment = { 0 };
	struct context context;
	int result = request_read_json(request, BODY_MAX, &body, error);

	if (result < 0)
		return result;

	const char *id = json_string(json_get(body, "context_id"));

	json_string(json_require(body, "code"));
	environment_read(json_get(body, "env_vars"), &environment);
	strv_fini(&environment);
	if (id && json_get(body, "language"))
		json_fail(body, "give only one of context_id and language");
	result = read_language(request, body, &language, error);
	if (result == 0 && id)
		result = context_find(request, id, &context, error);
	return result ?: answer_begin(request, MHD_HTTP_OK, "application/x-ndjson", ANSWER_SIZE_UNKNOWN)
		?: answer_write(request, FIRST_LINE, strlen(FIRST_LINE)) ?: execute(request, id ?: language->name, body, error);
}

/* The JavaScript SDK sends no access token with these, so the sandbox's id must do for one. They
 * run no code of the client's. */
static int admit(struct request *request, struct error *error)
{
	const struct instance *instance = request->instance;
	const char *token = request_header(request, "X-Access-Token");

	if (token ? token_matches(instance->token, token)
		  : !*instance->traffic_token ||
			    token_matches(instance->traffic_token,
					  request_header(request, "E2B-Traffic-Access-Token")))
		return 0;
	return request_refuse(request, MHD_HTTP_UNAUTHORIZED, error,
			      "the token is missing, or is not this sandbox's");
}

static void put_context(struct json_writer *writer, const struct context *context)
{
	json_begin_object(writer, NULL);
	json_put_text(writer, "id", context->id, strlen(context->id));
	json_put_string(writer, "language", context->language->name);
	json_put_text(writer, "cwd", context->cwd, strlen(context->cwd));
	json_end_object(writer);
}

static int handle_list(struct request *request, struct error *error)
{
	AUTO(free) struct contexts *contexts = NULL;
	struct json_writer writer;
	int result = admit(request, error) ?: contexts_list(request, &contexts, error);

	for (size_t i = 0; result == 0 && i < contexts->count; i++)
		result = context_place(request, &contexts->items[i], error);
	if (result < 0)
		return result;
	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; i < contexts->count; i++)
		put_context(&writer, &contexts->items[i]);
	json_end_array(&writer);
	return answer_json(request, MHD_HTTP_OK, &writer);
}

static int create(struct request *request, struct context *context, struct error *error)
{
	AUTO(turn_give_up) struct turn turn = { 0 };
	AUTO(dialogue_fini) struct dialogue dialogue = DIALOGUE_INIT(request);
	AUTO(free) struct contexts *contexts = NULL;
	int result =
		turn_take(&turn, request, "", error) ?: contexts_list(request, &contexts, error);

	if (result == 0 && contexts->count == CONTEXTS_MAX)
		return request_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, error,
				      "a sandbox has at most %d contexts; remove one",
				      CONTEXTS_MAX);
	return result ?: token_make(context->id, sizeof(context->id), error) ?: context_open(context, &dialogue, error);
}

static int handle_create(struct request *request, struct error *error)
{
	AUTO(json_free) struct json *body = NULL;
	struct context context = { 0 };
	struct json_writer writer;
	int result = admit(request, error)
			     ?: request_read_json(request, 2 * (size_t)PATH_MAX, &body, error);

	if (result < 0)
		return result;
	if (snprintf(context.cwd, sizeof(context.cwd), "%s",
		     json_string(json_get(body, "cwd")) ?: "") >= PATH_MAX)
		json_fail(body, "cwd is too long");
	result = read_language(request, body, &context.language, error)
			 ?: create(request, &context, error);
	if (result < 0)
		return result;
	json_writer_init(&writer, false);
	put_context(&writer, &context);
	return answer_json(request, MHD_HTTP_OK, &writer);
}

/* It takes no turn, so that it ends a cell which nothing else can. */
static int stop(struct request *request, struct context *context, struct error *error)
{
	return admit(request, error) ?: context_find(request, request->parameters[0], context, error) ?: context_stop(request, context, error);
}

static int handle_remove(struct request *request, struct error *error)
{
	struct context context;

	return stop(request, &context, error)
		       ?: answer_bytes(request, MHD_HTTP_OK, TYPE_JSON, "null", strlen("null"));
}

static int handle_restart(struct request *request, struct error *error)
{
	AUTO(turn_give_up) struct turn turn = { 0 };
	AUTO(dialogue_fini) struct dialogue dialogue = DIALOGUE_INIT(request);
	struct context context;
	int result = stop(request, &context, error)
			     ?: turn_take(&turn, request, request->parameters[0], error);

	if (result < 0)
		return result;
	/* One that had its turn before may have started it. */
	context_find(request, request->parameters[0], &context, &(struct error){ 0 });
	return context_open(&context, &dialogue, error)
		       ?: answer_bytes(request, MHD_HTTP_OK, TYPE_JSON, "null", strlen("null"));
}

static int handle_health(struct request *request, UNUSED struct error *error)
{
	return answer_bytes(request, MHD_HTTP_OK, TYPE_JSON, "\"OK\"", strlen("\"OK\""));
}

const struct route code_routes[] = {
	{ "POST", "/execute", handle_execute, 0 },
	{ "GET", "/contexts", handle_list, ROUTE_OPEN },
	{ "POST", "/contexts", handle_create, ROUTE_OPEN },
	{ "DELETE", "/contexts/*", handle_remove, ROUTE_OPEN },
	{ "POST", "/contexts/*/restart", handle_restart, ROUTE_OPEN },
	{ "GET", "/health", handle_health, ROUTE_OPEN },
	{ 0 },
};
