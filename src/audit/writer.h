/* Starting and ending the log's writer, as the warden sees it.
 *
 * The writer is a program of its own, picket-audit. It alone holds the log and
 * the signing key, and it outlives a warden that is killed just long enough to
 * seal what it was sent. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "protocol/audit.h"

/* All that the writer says on its lifeline when the log is whole. */
#define AUDIT_WRITER_DONE "done"

struct audit_options {
	const char *path; /* a file, or a folder that receives CONTAINER.jsonl */
	int lent; /* a descriptor to write to in place of opening `path`, or -1 */
	uint64_t size_max; /* 0: the room that is left on its file system */
	uint64_t rotate_size; /* 0: never */
	const char *key_path; /* NULL for seals without signatures */
	enum audit_scope scope;
	const char *container; /* the id of the sandbox's first container */
	const char *policy; /* the settings as a JSON object on one line, or NULL */
	const char *snapshot; /* hash of the snapshot being restored, or NULL */
	bool continues; /* in the log that is there, if that was left open and is whole */
};

struct audit_writer {
	pid_t pid; /* a child of the caller */
	/* Becomes readable only when the writer has ended, as on a full disk.
	 * The warden must then stop the sandbox. */
	int lifeline;
	/* Brings the log's size, as a uint64_t, when that has reached its bound. The warden must
	 * then end the sandbox. The caller owns it. */
	int alarm;
	/* For the sentry's audit_attach(). The caller owns it, and must close
	 * its own copy once the sentry has one. Close-on-exec. */
	int sentry_channel;
};

/* Starts the writer, waits until it has the log and the key, writes the start
 * record and attaches the calling process (see protocol/audit.h). Call it
 * outside the sandbox's namespaces and cgroups. A failure leaves no process
 * behind. */
int audit_writer_start(const struct audit_options *options, struct audit_writer *writer,
		       struct error *error);

/* Writes the end record, and waits until the log is sealed and the writer has
 * exited. Call it once the sentry is dead, and before reporting the exit to
 * anyone who may read the log. status is the sandbox's exit status, and reason
 * one word: "exit", "timeout", "killed"... Fails, with the writer's own words,
 * if the log is not whole. On a fiber it suspends, and the lifeline must have
 * no watch. */
int audit_writer_finish(struct audit_writer *writer, int status, const char *reason,
			struct error *error);
