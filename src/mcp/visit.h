/* A tool's visit to the sandbox's files. It is a call of its own, made as the sandbox's user, so
 * the policy and the audit log treat it as they would a command. */
#pragma once

#include "copy/parts.h"
#include "mcp/tools.h"
#include "protocol/call.h"

struct visit {
	struct tool_use *use;
	char name[CALL_NAME_SIZE];
	struct sandbox_files files;
	struct copy_place place; /* for CALL(); its path is the tool's, or "." */
	uint32_t uid;
};

/* Returns 0, or a negative errno. Unless it has worded `error`, the path and the errno will do. */
typedef int visit_function(struct visit *visit, struct error *error);

/* Runs `work`. If that fails, the result says what the sandbox refused it. */
int visit_files(struct tool_use *use, visit_function *work, struct error *error);
