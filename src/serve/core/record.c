#include "serve/core/record.h"

#include "base/hostfile.h"

#include <sys/stat.h>

#define FORMAT 1
#define RECORD_PATH "sandboxes/%s/record.json"

void pairs_read(struct strv *pairs, const struct json *object)
{
	json_for_each(pair, object, JSON_OBJECT)
		json_allocated(pair, (strv_add(pairs, pair->key)
					      ?: strv_add(pairs, json_string(pair) ?: "")) == 0);
}

void pairs_write(const struct strv *pairs, struct json_writer *writer, const char *key)
{
	json_begin_object(writer, key);
	for (size_t i = 0; i + 1 < pairs->count; i += 2)
		json_put_string(writer, pairs->items[i], pairs->items[i + 1]);
	json_end_object(writer);
}

void stored_format_check(const struct json *root)
{
	if (json_unsigned(json_require(root, "format"), UINT32_MAX) != FORMAT)
		json_fail(root, "it is from a later Picket");
}

void stored_format_write(struct json_writer *writer)
{
	json_put_unsigned(writer, "format", FORMAT);
}

static char *record_format(const struct instance *instance, enum instance_state state)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	stored_format_write(&writer);
	json_put_string(&writer, "token", instance->token);
	json_put_string(&writer, "traffic_token",
			*instance->traffic_token ? instance->traffic_token : NULL);
	json_put_string(&writer, "masked_host", instance->masked_host);
	json_put_string(&writer, "template", instance->template_name);
	profile_write(&instance->profile, &writer, "profile");
	pairs_write(&instance->metadata, &writer, "metadata");
	json_put_boolean(&writer, "pauses_at_end", instance->pauses_at_end);
	json_put_boolean(&writer, "pause_keeps_memory", instance->pause_keeps_memory);
	json_put_boolean(&writer, "resumes_on_request", instance->resumes_on_request);
	json_put_boolean(&writer, "paused", state == INSTANCE_PAUSED);
	json_put_signed(&writer, "started", instance->started);
	json_put_signed(&writer, "end", instance->end);
	json_put_unsigned(&writer, "timeout", instance->timeout);
	json_begin_object(&writer, "network");
	network_write(&instance->network, &writer);
	network_write_internet(&instance->network, &writer, "internet");
	json_end_object(&writer);
	json_end_object(&writer);
	return json_writer_finish(&writer);
}

int instance_save(const struct server *server, const struct instance *instance,
		  enum instance_state state, struct error *error)
{
	AUTO(free) char *folder = server_path(server, "sandboxes/%s", instance->id);
	AUTO(free) char *path = server_path(server, RECORD_PATH, instance->id);
	AUTO(free) char *text = record_format(instance, state);
	int result = folder && path && text ? hostfile_make_folders(folder, S_IRWXU) : -ENOMEM;

	if (result == 0 && (state == INSTANCE_PAUSED || instance->pauses_at_end))
		result = hostfile_replace_for_good(path, text, S_IRUSR | S_IWUSR)
				 ?: hostfile_sync_parent(folder);
	else if (result == 0)
		result = hostfile_replace(path, text, S_IRUSR | S_IWUSR);
	return result < 0 ? error_wrap(error, result, "cannot save the sandbox's record") : 0;
}

static void token_read(char token[static TOKEN_SIZE], const struct json *node)
{
	const char *text = json_string(node);

	if (text && token_is_well_formed(text, TOKEN_SIZE))
		memcpy(token, text, TOKEN_SIZE);
	else if (text)
		json_fail(node, "this is no token");
}

static void record_read(struct instance *instance, const struct json *root)
{
	const struct json *network = json_get(root, "network");

	stored_format_check(root);
	token_read(instance->token, json_require(root, "token"));
	token_read(instance->traffic_token, json_get(root, "traffic_token"));
	instance->masked_host = json_string_copy(json_get(root, "masked_host"));
	instance->template_name = json_string_copy(json_require(root, "template"));
	if (!instance->template_name)
		json_fail(root, "it names no template");
	profile_read(&instance->profile, json_get(root, "profile"));
	pairs_read(&instance->metadata, json_get(root, "metadata"));
	instance->pauses_at_end = json_boolean(json_get(root, "pauses_at_end"));
	instance->pause_keeps_memory = json_boolean(json_get(root, "pause_keeps_memory"));
	instance->resumes_on_request = json_boolean(json_get(root, "resumes_on_request"));
	instance->state =
		json_boolean(json_get(root, "paused")) ? INSTANCE_PAUSED : INSTANCE_RUNNING;
	instance->started = json_signed(json_require(root, "started"), 0, INT64_MAX);
	instance->end = json_signed(json_require(root, "end"), 0, INT64_MAX);
	instance->timeout = json_unsigned(json_require(root, "timeout"), INT64_MAX);
	network_read(&instance->network, network, json_get(network, "internet"));
}

int instance_load(const struct server *server, const char *id, struct instance *instance,
		  struct error *error)
{
	AUTO(free) char *path = server_path(server, RECORD_PATH, id);
	AUTO(free) char *text = NULL;
	size_t size = 0;
	int result = path ? hostfile_read(path, JSON_SIZE_MAX, &text, &size) : -ENOMEM;

	if (result < 0 || !*text)
		return error_wrap(error, result ?: -ENOENT, RECORD_PATH, id);

	AUTO(json_free) struct json *root = json_parse_own(path, text, size, error);

	if (!root)
		return -EBADMSG;
	snprintf(instance->id, sizeof(instance->id), "%s", id);
	record_read(instance, root);
	return json_status(root);
}
