/* The messages between the callers, the warden and the sentry.
 *
 * Both hops use one format, over SOCK_SEQPACKET: a header, a body of packed fields, and perhaps
 * descriptors. Every request gets one MESSAGE_REPLY with the same ticket. Its `value` is 0 or a
 * negative errno. Of a failure, the body is a sentence and `run` is the enum error_kind.
 *
 * A *run* is a process that a stand-in stands for: a container's first process, or an exec. The
 * warden numbers them from 1, and the sentry knows a container by its first run.
 *
 * A caller's request starts with the container's id. The warden takes that off, with whatever else
 * is meant for itself, and passes the rest on. The sentry never asks for anything: it answers, and
 * reports exits, limits and the memory that it holds.
 *
 * A newer caller may drive an older warden, so a new type goes at the end. */
#pragma once

#include "base/buffer.h"
#include "base/channel.h"
#include "base/error.h"

#define MESSAGE_BODY_MAX (16 * MIB)
/* The run with which the sandbox begins. */
#define RUN_FIRST 1

#define NOTICE_PREFIX "picket: "
#define PAUSE_WHILE_CONNECTED 1

/* As the value of MESSAGE_DESTROY: another sandbox goes on with its work and its audit log. */
#define DESTROY_TO_RESTART 1

enum message_type {
	MESSAGE_REPLY,

	/* Requests that reach the sentry. */
	MESSAGE_BOOT, /* struct boot_spec, then the AppArmor and SELinux labels */
	MESSAGE_CREATE, /* more environment, struct process_spec, struct container_spec */
	MESSAGE_EXEC, /* value: the container's first run; more environment, struct process_spec */
	MESSAGE_START,
	MESSAGE_SIGNAL, /* value: the signal, for the run's own process */
	MESSAGE_SIGNAL_ALL, /* the same, for all that the run has started */
	MESSAGE_RESIZE, /* struct winsize */
	MESSAGE_PAUSE, /* value: 0 or PAUSE_WHILE_CONNECTED */
	MESSAGE_RESUME,
	MESSAGE_UPDATE, /* struct limits_spec; then, for the warden, any limit with swap in 64 bits
			 */
	MESSAGE_PROCESSES, /* the reply is an array of struct process_entry */
	MESSAGE_CHANGES, /* value: whether to include contents; a pipe */
	MESSAGE_CHECKPOINT, /* the state and the memory files; the reply is a struct checkpoint_spec
			     */
	MESSAGE_SHUTDOWN, /* the answer has the 64-bit count of bytes yet to be sent */

	/* Requests that the warden answers by itself. */
	/* The ids of the containers whose pids, IPC and host name a new one is to share. The reply
	 * has a slot for its grants and those containers' first runs; and the sentry's pidfd. */
	MESSAGE_RESERVE,
	MESSAGE_ORIGIN, /* the reply is what launch/origin.h packs */
	MESSAGE_DESTROY,

	/* Reports, which get no reply. */
	/* value: the run's status, as a shell gives it. From the sentry, the body is the signal
	 * that ended it, and a call's result. */
	MESSAGE_EXITED,
	MESSAGE_LIMIT, /* value: an index into protocol/limit.h */
	MESSAGE_NOTICE, /* text for the run's standard error */
	MESSAGE_WORKING, /* the warden is still carrying out MESSAGE_DESTROY */

	/* A request to the sentry, before a second container is made: struct pod_spec. */
	MESSAGE_POD,
	/* A report. value: the KiB that the sentry holds for a container, outside its cgroup. */
	MESSAGE_HELD,
	MESSAGE_ZYGOTE_LOST, /* a report */
	/* A report from picket-creator to its caller. value: a pid, whose pidfd comes with it. */
	MESSAGE_CHILD,
	/* A request, after MESSAGE_CHECKPOINT and before any guest has run again: the warden puts
	 * the draft of a sealed table in place, and the sentry takes it up. */
	MESSAGE_ADOPT,
	/* A request to the warden: struct amendment_spec, and the secrets' descriptors. */
	MESSAGE_AMEND,
	/* From the warden to the sentry: all of a container's egress rules, as a list of strings,
	 * and then the body of RELAY_SETUP. value: whether any was revoked. */
	MESSAGE_RULES,
	/* A request to the warden: a struct publish, or nothing. The reply has that port, or else
	 * all. Or a socket, to be connected to the guest's port `value`. */
	MESSAGE_PUBLISH,

	/* Requests about calls: see protocol/call.h. */
	MESSAGE_CALL, /* as MESSAGE_EXEC, with a struct call_spec before the process */
	MESSAGE_CALL_WATCH, /* a name, and perhaps a file for the result; the warden answers */
	MESSAGE_CALL_SIGNAL, /* value: the signal; a name */
	MESSAGE_CALL_ATTACH, /* value: enum attach_flag; a name, and a socket for the next two */
	MESSAGE_CALL_INPUT, /* value: enum call_input; bytes */
	MESSAGE_CALL_OUTPUT, /* value: enum call_output; bytes */
	MESSAGE_CALL_LIMITS, /* from the warden. value: the limits that it has seen the run meet */
	MESSAGE_CALL_RECOVER, /* from the warden: number one more of a snapshot's calls */
	MESSAGE_USER, /* "USER[:GROUP]", value 1 in an image; the reply has uid, gid and groups */
	/* value: a pid, or 0 for any call that has not finished. The reply has each such call that
	 * is CALL_NOTED, the latest last: struct call_facts, whether it has finished, and with 0
	 * its note. */
	MESSAGE_CALL_LIST,
	/* As MESSAGE_USER in an image, but the reply starts with the user's name and home. */
	MESSAGE_ACCOUNT,
	MESSAGE_GROUP_NAME, /* value: a gid. The reply is its name, or "". */

	MESSAGE_TYPE_COUNT
};

struct message_header {
	uint32_t type;
	uint32_t ticket;
	uint32_t run;
	int32_t value;
};

/* All zeroes is an empty message. */
struct message {
	struct message_header header;
	struct buffer body;
	struct channel_fds passed; /* owned */
};

void message_release(struct message *message);

static inline void message_release_auto(struct message *message)
{
	message_release(message);
}

static inline struct reader message_reader(const struct message *message)
{
	return reader_of(message->body.data, message->body.size);
}

/* Hands `fd` to the message, or closes it and fails. Takes a negative errno too, and returns it. */
int message_add_fd(struct message *message, int fd);

/* `flags` are those of channel_send() and channel_receive(). */
int message_send(int socket, const struct message *message, int flags);

/* Fills an empty message. Returns 0, -ECONNRESET once the peer is gone, or another errno. */
int message_receive(int socket, struct message *message, int flags);

/* Sends a message that has neither body nor descriptors. */
int message_send_header(int socket, struct message_header header, int flags);

/* Makes `reply` the answer to `request`. A negative `result` replaces the body by the error. */
void message_set_reply(struct message *reply, const struct message *request, int result,
		       const struct error *error);

/* Returns a reply's result. The words of a failure are made safe to print. */
int message_result(const struct message *reply, struct error *error);

/* The same for a reply from a trusted process, whose words are left as they are. */
int message_trusted_result(const struct message *reply, struct error *error);

/* A request's name for an error, and how many nanoseconds its answer may take. */
const char *message_name(enum message_type type);
int64_t message_patience(enum message_type type);
