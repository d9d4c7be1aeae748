/* Finding commands again, by their notes. */
#include "base/clock.h"
#include "protocol/spec.h"
#include "serve/core/instance.h"
#include "serve/daemon/command.h"
#include "serve/daemon/daemon.h"

#define HEAD_START (200 * NS_PER_MS)

void command_note_pack(struct buffer *packed, const struct command_note *note)
{
	struct codec codec = { .out = packed };
	struct command_note copy = *note;

	buffer_pack_string(packed, note->tag);
	buffer_pack_string(packed, note->cwd);
	codec_strings(&codec, &copy.words);
	codec_strings(&codec, &copy.environment);
}

/* The note lasts as long as the codec, and its reader's bytes. */
static bool note_unpack(struct codec *codec, struct command_note *note)
{
	note->tag = reader_string(codec->in);
	note->cwd = reader_string(codec->in);
	codec_strings(codec, &note->words);
	codec_strings(codec, &note->environment);
	return !codec->in->failed && note->words.count;
}

static void put_environment(struct json_writer *writer, const struct strv *environment)
{
	json_begin_object(writer, "envs");
	for (size_t i = 0; i < environment->count; i++) {
		AUTO(free) char *key = strdup(environment->items[i]);
		char *value = key;

		writer->failed |= !strsep(&value, "=");
		json_put_string(writer, key, value);
	}
	json_end_object(writer);
}

static void put_command(void *context, const struct noted_call *call)
{
	struct json_writer *writer = context;
	struct reader packed = call->note;
	AUTO(codec_fini) struct codec codec = { .in = &packed };
	struct command_note note = { 0 };

	if (strncmp(call->facts.name, COMMAND_PREFIX, strlen(COMMAND_PREFIX)) != 0 ||
	    !note_unpack(&codec, &note))
		return;
	json_begin_object(writer, NULL);
	json_put_signed(writer, "pid", call->facts.pid);
	json_put_string(writer, "tag", *note.tag ? note.tag : NULL);
	json_begin_object(writer, "config");
	json_put_string(writer, "cmd", note.words.items[0]);
	json_put_strings(writer, "args",
			 &(struct strv){ note.words.items + 1, note.words.count - 1 });
	put_environment(writer, &note.environment);
	json_put_string(writer, "cwd", *note.cwd ? note.cwd : NULL);
	json_end_object(writer);
	json_end_object(writer);
}

int command_list(struct rpc *rpc, struct error *error)
{
	const struct request *request = rpc->request;

	json_begin_array(rpc->reply, "processes");

	int result = sandbox_calls_list(&request->server->host, request->instance->id, 0,
					put_command, rpc->reply, error);

	json_end_array(rpc->reply);
	return result;
}

struct search {
	const char *tag; /* or NULL */
	bool even_finished;
	struct call_facts *facts;
	bool has_found;
};

static void consider(void *context, const struct noted_call *call)
{
	struct search *search = context;
	struct reader packed = call->note;

	if ((call->has_finished && !search->even_finished) ||
	    (search->tag && strcmp(reader_string(&packed), search->tag) != 0))
		return;
	*search->facts = call->facts;
	search->has_found = true;
}

int command_select(const struct rpc *rpc, bool even_finished, struct call_facts *facts,
		   struct error *error)
{
	const struct request *request = rpc->request;
	const struct json *selector = json_require(rpc->message, "process");
	const struct json *number = json_get(selector, "pid");
	uint32_t pid = json_unsigned(number, UINT32_MAX);
	struct search search = { json_string(json_get(selector, "tag")), even_finished, facts,
				 false };

	if (selector && !number == !search.tag)
		json_fail(selector, "expected a pid or a tag");

	int result = json_status(rpc->message);

	if (result == 0 && (search.tag ? *search.tag : pid != 0))
		result = sandbox_calls_list(&request->server->host, request->instance->id,
					    (pid_t)pid, consider, &search, error);
	if (result < 0 || search.has_found)
		return result;
	return search.tag
		       ? error_set(error, -ENOENT, "process with tag %.256s not found", search.tag)
		       : error_set(error, -ENOENT, "process with pid %u not found", pid);
}

int command_attach(const struct rpc *rpc, const struct call_facts *facts, unsigned flags,
		   struct error *error)
{
	const struct request *request = rpc->request;

	return sandbox_call_attach(&request->server->host, request->instance->id, facts->name,
				   flags, error);
}

static void note_age(void *context, const struct noted_call *call)
{
	int64_t *youngest = context;

	if (!(call->facts.flags & CALL_ENDED))
		*youngest = (int64_t)MIN((uint64_t)*youngest, call->facts.elapsed);
}

void daemon_settle(const struct server *server, const char *id)
{
	int64_t youngest = HEAD_START;

	sandbox_calls_list(&server->host, id, 0, note_age, &youngest, &(struct error){ 0 });

	struct timespec rest = ns_to_timespec(HEAD_START - youngest);

	nanosleep(&rest, NULL);
}
