/* MCP's messages, as lines of JSON-RPC. Nothing here touches a descriptor or the sandbox.
 *
 * Revision 2026-07-28 is *stateless*: each request names its revision in `_meta`. The earlier ones
 * begin with `initialize`. Both kinds are served, even side by side. */
#pragma once

#include "mcp/tools.h"

#define RPC_LINE_MAX (32 * MIB)

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_UNSUPPORTED_REVISION = -32022,
};

/* What is known of the client, and what it is told of the server. */
struct rpc_peer {
	bool is_initialized;
	const char *instructions;
};

/* All zeroes is empty. */
struct rpc_message {
	struct json *root;
	struct error error;
	const struct json *id, *params;
	bool is_stateless;
	bool needs_sandbox; /* it shows a client that means to stay, and does not just probe */

	/* What is to be done; at most one is set. */
	char *answer; /* send this line */
	const struct tool *tool; /* run this, whose arguments have been checked */
	const struct json *cancelled; /* give up the request that has this id */
};

/* NULL for lack of memory. */
struct rpc_message *rpc_read(struct rpc_peer *peer, const char *line, size_t size);
void rpc_message_free(struct rpc_message *message);
DEFINE_AUTO(struct rpc_message *, rpc_message_free)

bool rpc_is_same_id(const struct json *one, const struct json *other);

/* Each returns a line for the caller to free, without its end; or NULL if there is none to send.
 * For an error, `request` may be an empty message. */
char *rpc_error(const struct rpc_message *request, enum rpc_code code, const char *text);
char *rpc_tool_result(const struct rpc_message *request, const char *text, size_t size,
		      bool has_failed);
char *rpc_progress(const struct rpc_message *request, uint64_t seconds);
