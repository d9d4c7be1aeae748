#include "mcp/rpc.h"

#define META(key) "io.modelcontextprotocol/" key
#define ID_SIZE_MAX 1024
/* How long a client may keep what never changes while the server runs. */
#define CACHE_MS 3600000

/* The newest comes first, and is the only stateless one. */
static const char *const revisions[] = { "2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
					 "2024-11-05" };

/* Returns its index, or -1. */
static int revision_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(revisions); i++)
		if (strcmp(revisions[i], name) == 0)
			return (int)i;
	return -1;
}

static void put_revisions(struct json_writer *writer, const char *key)
{
	json_put_strings(writer, key, &(struct strv){ (char **)revisions, ARRAY_SIZE(revisions) });
}

static bool is_id(const struct json *node)
{
	return node && (node->type == JSON_STRING || node->type == JSON_NUMBER) &&
	       node->length <= ID_SIZE_MAX;
}

bool rpc_is_same_id(const struct json *one, const struct json *other)
{
	return one->type == other->type && one->length == other->length &&
	       memcmp(one->text, other->text, one->length) == 0;
}

static void put_id(struct json_writer *writer, const char *key, const struct json *id)
{
	if (id->type == JSON_STRING)
		json_put_text(writer, key, id->text, id->length);
	else
		json_put_raw(writer, key, id->text);
}

/* Leaves the object `part` open. */
static void line_begin(struct json_writer *writer, const struct json *id, const char *part)
{
	json_writer_init(writer, false);
	json_begin_object(writer, NULL);
	json_put_string(writer, "jsonrpc", "2.0");
	if (id)
		put_id(writer, "id", id);
	json_begin_object(writer, part);
}

static char *line_end(struct json_writer *writer)
{
	json_end_object(writer);
	json_end_object(writer);
	return json_writer_finish(writer);
}

static void put_server(struct json_writer *writer, const char *key)
{
	json_begin_object(writer, key);
	json_put_string(writer, "name", "picket");
	json_put_string(writer, "version", PACKAGE_VERSION);
	json_end_object(writer);
}

static void result_begin(struct json_writer *writer, const struct rpc_message *request)
{
	line_begin(writer, request->id, "result");
	if (!request->is_stateless)
		return;
	json_put_string(writer, "resultType", "complete");
	json_begin_object(writer, "_meta");
	put_server(writer, META("serverInfo"));
	json_end_object(writer);
}

static void error_begin(struct json_writer *writer, const struct rpc_message *request,
			enum rpc_code code, const char *text)
{
	line_begin(writer, request->id, "error");
	json_put_signed(writer, "code", code);
	json_put_text(writer, "message", text, strlen(text));
}

char *rpc_error(const struct rpc_message *request, enum rpc_code code, const char *text)
{
	struct json_writer writer;

	error_begin(&writer, request, code, text);
	return line_end(&writer);
}

static char *refuse_params(const struct rpc_message *request)
{
	return rpc_error(request, RPC_INVALID_PARAMS, request->error.text);
}

static char *refuse_revision(const struct rpc_message *request, const char *revision)
{
	struct json_writer writer;

	error_begin(&writer, request, RPC_UNSUPPORTED_REVISION, "Unsupported protocol version");
	json_begin_object(&writer, "data");
	put_revisions(&writer, "supported");
	json_put_text(&writer, "requested", revision, strnlen(revision, ID_SIZE_MAX));
	json_end_object(&writer);
	return line_end(&writer);
}

char *rpc_tool_result(const struct rpc_message *request, const char *text, size_t size,
		      bool has_failed)
{
	struct json_writer writer;

	result_begin(&writer, request);
	json_begin_array(&writer, "content");
	json_begin_object(&writer, NULL);
	json_put_string(&writer, "type", "text");
	json_put_text(&writer, "text", text, size);
	json_end_object(&writer);
	json_end_array(&writer);
	json_put_boolean(&writer, "isError", has_failed);
	return line_end(&writer);
}

char *rpc_progress(const struct rpc_message *request, uint64_t seconds)
{
	const struct json *token = json_get(json_get(request->params, "_meta"), "progressToken");
	struct json_writer writer;

	if (!is_id(token))
		return NULL;
	line_begin(&writer, NULL, "params");
	put_id(&writer, "progressToken", token);
	json_put_unsigned(&writer, "progress", seconds);
	json_end_object(&writer);
	json_put_string(&writer, "method", "notifications/progress");
	json_end_object(&writer);
	return json_writer_finish(&writer);
}

static void put_offer(struct json_writer *writer, const struct rpc_peer *peer)
{
	json_put_raw(writer, "capabilities", "{\"tools\":{}}");
	json_put_text(writer, "instructions", peer->instructions, strlen(peer->instructions));
}

static void put_cache_hints(struct json_writer *writer)
{
	json_put_unsigned(writer, "ttlMs", CACHE_MS);
	json_put_string(writer, "cacheScope", "private");
}

static char *initialize(struct rpc_peer *peer, struct rpc_message *request)
{
	const struct json *params = json_require(request->root, "params");
	const char *wanted = json_string(json_require(params, "protocolVersion"));
	struct json_writer writer;

	if (!wanted)
		return refuse_params(request);
	peer->is_initialized = request->needs_sandbox = true;
	result_begin(&writer, request);
	json_put_string(&writer, "protocolVersion", revisions[MAX(revision_find(wanted), 1)]);
	put_server(&writer, "serverInfo");
	put_offer(&writer, peer);
	return line_end(&writer);
}

static char *discover(struct rpc_peer *peer, struct rpc_message *request)
{
	struct json_writer writer;

	request->is_stateless = true;
	result_begin(&writer, request);
	put_revisions(&writer, "supportedVersions");
	put_offer(&writer, peer);
	put_cache_hints(&writer);
	return line_end(&writer);
}

static char *ping(UNUSED struct rpc_peer *peer, struct rpc_message *request)
{
	struct json_writer writer;

	result_begin(&writer, request);
	return line_end(&writer);
}

static char *list_tools(UNUSED struct rpc_peer *peer, struct rpc_message *request)
{
	struct json_writer writer;

	if (json_get(request->params, "cursor"))
		return rpc_error(request, RPC_INVALID_PARAMS,
				 "the list has one page, and no cursor");
	request->needs_sandbox = true;
	result_begin(&writer, request);
	tools_describe(&writer, "tools");
	if (request->is_stateless)
		put_cache_hints(&writer);
	return line_end(&writer);
}

/* A fault in the arguments is the tool's failure and not the protocol's, so that the model sees it.
 */
static char *call_tool(UNUSED struct rpc_peer *peer, struct rpc_message *request)
{
	const struct json *params = json_require(request->root, "params");
	const struct json *name = json_require(params, "name");
	const struct tool *tool = tool_find(json_string(name) ?: "");

	if (name && !tool)
		json_fail(name, "unknown tool \"%.64s\"", name->text);
	json_first(json_get(params, "arguments"), JSON_OBJECT);
	if (!tool || json_status(request->root) < 0)
		return refuse_params(request);
	tool_check(tool, params);
	if (json_status(request->root) < 0)
		return rpc_tool_result(request, request->error.text, strlen(request->error.text),
				       true);
	request->tool = tool;
	request->needs_sandbox = true;
	return NULL;
}

static const struct method {
	const char *name;
	char *(*answer)(struct rpc_peer *peer, struct rpc_message *request);
	bool is_of_handshake; /* it may come first, and the stateless revision does not have it */
} methods[] = {
	{ "initialize", initialize, true },	{ "ping", ping, true },
	{ "server/discover", discover, false }, { "tools/list", list_tools, false },
	{ "tools/call", call_tool, false },
};

static const struct method *method_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (strcmp(methods[i].name, name) == 0)
			return &methods[i];
	return NULL;
}

static char *answer(struct rpc_peer *peer, struct rpc_message *request, const struct method *method)
{
	const struct json *meta = json_get(request->params, "_meta");
	const char *revision = json_string(json_get(meta, META("protocolVersion")));

	if (revision && revision_find(revision) < 0)
		return refuse_revision(request, revision);
	request->is_stateless = revision && revision_find(revision) == 0;
	if (!method || (method->is_of_handshake && request->is_stateless))
		return rpc_error(request, RPC_METHOD_NOT_FOUND, "Method not found");
	if (request->is_stateless)
		json_first(json_require(meta, META("clientCapabilities")), JSON_OBJECT);
	if (!revision && !peer->is_initialized && !method->is_of_handshake)
		json_fail(request->root,
			  "send initialize first, or give " META("protocolVersion") " in _meta");
	return json_status(request->root) < 0 ? refuse_params(request)
					      : method->answer(peer, request);
}

/* json_get() takes a null for no member at all. */
static bool has_member(const struct json *object, const char *key)
{
	for (const struct json *member = object->first; member; member = member->next)
		if (member->key && strcmp(member->key, key) == 0)
			return true;
	return false;
}

static void take_notification(struct rpc_message *message, const char *method)
{
	const struct json *id = json_get(message->params, "requestId");

	if (strcmp(method, "notifications/cancelled") == 0 && is_id(id))
		message->cancelled = id;
}

static char *take(struct rpc_peer *peer, struct rpc_message *message)
{
	const struct json *root = message->root;
	const struct json *id = json_get(root, "id");

	/* To answer an answer might start an exchange of complaints with no end. */
	if (!has_member(root, "method") &&
	    (has_member(root, "result") || has_member(root, "error")))
		return NULL;
	message->id = is_id(id) ? id : NULL;
	message->params = json_get(root, "params");
	if (has_member(root, "id") && !message->id)
		json_fail(root, "the id must be a string or a number, of up to %d bytes",
			  ID_SIZE_MAX);
	if (strcmp(json_string(json_require(root, "jsonrpc")) ?: "", "2.0") != 0)
		json_fail(root, "\"jsonrpc\" must be \"2.0\"");

	const char *method = json_string(json_require(root, "method"));

	if (!method || json_status(root) < 0)
		return rpc_error(message, RPC_INVALID_REQUEST, message->error.text);
	if (message->id)
		return answer(peer, message, method_find(method));
	take_notification(message, method);
	return NULL;
}

struct rpc_message *rpc_read(struct rpc_peer *peer, const char *line, size_t size)
{
	struct rpc_message *message = calloc(1, sizeof(*message));

	if (!message)
		return NULL;
	message->root = json_parse("request", line, size, &message->error);
	message->answer = message->root ? take(peer, message)
					: rpc_error(message, RPC_PARSE_ERROR, message->error.text);
	return message;
}

void rpc_message_free(struct rpc_message *message)
{
	json_free(message->root);
	free(message->answer);
	free(message);
}
