/* The operations on calls: execs that were given a name in their struct exec_request. The rules of
 * sandbox.h hold here too. A name that the container does not know, or has forgotten, gives
 * ERROR_NOT_FOUND. */
#pragma once

#include "protocol/call.h"
#include "sandbox/sandbox.h"

/* In a stopped container's state folder: its results, one after another. */
#define CALLS_FILE "calls"

struct call_watch {
	struct call_result result; /* until CALL_ENDED, only the name, flags and pid are of use */
	int connection; /* polls readable when the call has ended; -1 once that is known */
	int64_t since;
};

#define CALL_WATCH_INIT          \
	{                        \
		.connection = -1 \
	}

/* Learns how a call stands, and arranges to hear of its end. It works on a stopped container. */
int sandbox_call_watch(const struct sandbox_host *host, const char *id, const char *name,
		       struct call_watch *watch, struct error *error);

/* Waits until watch->result is final, or gives -ETIMEDOUT at the deadline. */
int sandbox_call_await(struct call_watch *watch, int64_t deadline, struct error *error);

void call_watch_fini(struct call_watch *watch);

static inline void call_watch_fini_auto(struct call_watch *watch)
{
	call_watch_fini(watch);
}

/* Has the sandbox write the result to a regular file as the call ends, before any watch hears of
 * that. The caller keeps its descriptor. */
int sandbox_call_deliver(const struct sandbox_host *host, const char *id, const char *name,
			 int file, struct error *error);

/* Signals all of a call's processes, even after it has ended; ERROR_WRONG_STATUS if it has none.
 * After SIGTERM, those that outlive its first process by GUESTS_GRACE are killed. */
int sandbox_call_kill(const struct sandbox_host *host, const char *id, const char *name, int signo,
		      struct error *error);

/* Returns a socket for the next two, which the caller polls and closes. `flags` are enum
 * attach_flag: with none, it gives the output that is kept now. ERROR_WRONG_STATUS unless the call
 * is held. */
int sandbox_call_attach(const struct sandbox_host *host, const char *id, const char *name,
			unsigned flags, struct error *error);

/* Sends at most CALL_PIECE_MAX bytes, or none and gives -EAGAIN. Output must be received meanwhile.
 * After -EPIPE there may still be some. */
int sandbox_call_send(int socket, enum call_input kind, const void *bytes, size_t size);

/* Waits for one piece of output, puts its body in the empty `bytes`, and returns its enum
 * call_output. ERROR_NOT_RUNNING if the sandbox has ended. */
int sandbox_call_receive(int socket, struct buffer *bytes, struct error *error);

/* Looks USER[:GROUP] up in the container's /etc as it is now, and sets the process's ids. It keeps
 * no other groups, but `in_image` a USER alone has those that list it. ERROR_INVALID if a name is
 * not there. */
int sandbox_find_user(const struct sandbox_host *host, const char *id, const char *user,
		      bool in_image, struct oci_process *process, struct error *error);

/* The error for a name that is not known. */
int call_not_found(const char *name, struct error *error);
