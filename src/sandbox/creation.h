/* What sandbox_create() and sandbox_exec() say to picket-creator.
 *
 * Making a run takes several forks, into cgroups and namespaces, which a caller with threads or
 * with much memory cannot afford. So the caller executes picket-creator, and that forks the warden
 * and the stand-in as children of the caller.
 *
 * The creator starts with the run's standard streams as its own, and its channel as descriptor 3.
 * There it reads one MESSAGE_CREATE or MESSAGE_EXEC, which holds a struct creation. It sends
 * MESSAGE_NOTICE for each warning and MESSAGE_CHILD for each child, then the reply, and exits. Both
 * ends are of one build, so the format has no version. */
#pragma once

#include "policy/settings.h"
#include "protocol/message.h"
#include "sandbox/sandbox.h"
#include "snapshot/image.h"

#define CREATOR_PROGRAM "picket-creator"
#define CREATOR_CHANNEL_FD 3
#define CREATION_FDS_MAX (STDIO_COUNT + 40)

/* In the `run` field of MESSAGE_CHILD. */
enum child_role {
	CHILD_STAND_IN,
	CHILD_WARDEN,
};

/* One of the two requests, with room for what it points to. */
struct creation {
	bool is_exec;
	struct sandbox_host host;
	struct create_request create;
	struct exec_request exec;

	struct oci_config config; /* of an exec, only the process */
	struct settings settings; /* of an exec, the narrowing */
	struct image snapshot;
	int fds[CREATION_FDS_MAX];
};

/* Fills an empty message. Only the first four fields are read. */
int creation_pack(const struct creation *creation, struct message *message);

/* Fills a zeroed creation, which then borrows the message's descriptors. Its memory is never freed,
 * since the creator exits. */
int creation_unpack(struct creation *creation, const struct message *message);
