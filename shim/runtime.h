/* The operations of src/sandbox, for fibers. The shim holds no sandbox itself, so a shim that dies
 * takes no container with it, and `picket --root /run/containerd/picket/NAMESPACE` reaches them. */
#pragma once

#include "sandbox/sandbox.h"
#include "shim/message.h"

/* Call one of these first. A server outlives upgrades, so it holds on to the programs it needs. */
int runtime_init_server(const char *namespace, struct error *error);
int runtime_init(const char *namespace, struct error *error);

struct runtime_bundle {
	const char *id, *folder;
	const char *policy; /* a policy file, or NULL for the default */
	const char *snapshot; /* a folder to resume, or NULL */
};

SUSPENDS int runtime_create(const struct runtime_bundle *bundle, const struct sandbox_io *io,
			    struct sandbox_run *run, struct error *error);

/* `process` is in JSON. */
SUSPENDS int runtime_exec(const char *id, const struct buffer *process, const struct sandbox_io *io,
			  struct sandbox_run *run, struct error *error);

/* For sandbox_start(), sandbox_pause(), sandbox_resume() and runtime_delete(). */
typedef int runtime_operation(const struct sandbox_host *host, const char *id, struct error *error);
SUSPENDS int runtime_apply(runtime_operation *operation, const char *id, struct error *error);
runtime_operation runtime_delete;

SUSPENDS int runtime_kill(const char *id, int signo, bool all, struct error *error);
SUSPENDS int runtime_checkpoint(const struct checkpoint_request *request, struct error *error);

/* `resources` is in JSON. */
SUSPENDS int runtime_update(const char *id, ProtobufCBinaryData resources, struct error *error);

/* For what does not block, or has no loop to keep going. */
const struct sandbox_host *runtime_host(void);
