/* The input is what an MCP client sends. Each answer must be one line of JSON, in UTF-8. */
#include "mcp/rpc.h"

#include "base/utf8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_line(char *line)
{
	AUTO(buffer_fini) struct buffer repaired = { 0 };
	struct error error = { 0 };

	if (!line)
		return;

	AUTO(json_free) struct json *root = json_parse("answer", line, strlen(line), &error);

	if (!root || strchr(line, '\n') || !utf8_repair(&repaired, line, strlen(line)))
		abort();
	free(line);
}

static void take_line(struct rpc_peer *peer, const char *line, size_t size)
{
	AUTO(rpc_message_free) struct rpc_message *message = rpc_read(peer, line, size);

	if (!message)
		return;
	if (!!message->answer + !!message->tool + !!message->cancelled > 1 ||
	    (message->id && !message->answer && !message->tool))
		abort();
	check_line(TAKE(message->answer));
	if (message->tool) {
		check_line(rpc_progress(message, 1));
		check_line(rpc_tool_result(message, line, size, false));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct rpc_peer peer = { .instructions = "" };
	const char *text = (const char *)data;

	for (size_t at = 0, length; at < size; at += length + 1) {
		const char *end = memchr(text + at, '\n', size - at);

		length = end ? (size_t)(end - text) - at : size - at;
		take_line(&peer, text + at, length);
	}
	return 0;
}
