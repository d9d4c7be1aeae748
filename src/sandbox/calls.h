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

struct call_start {
	const char *id, *name;
	const struct oci_process *process; /* whole, as from the container's state */
	struct call_terms terms;
	const struct buffer *note; /* at most CALL_NOTE_MAX bytes; or NULL */
};

/* Starts a held call with a client attached, and returns that socket, as sandbox_call_attach()
 * does. Fails as sandbox_exec() does, but in a paused container the call waits to begin. */
int sandbox_call_start(const struct sandbox_host *host, const struct call_start *request,
		       struct call_facts *facts, struct error *error);

/* All of it is the sentry's word, and so a guest's. */
struct noted_call {
	struct call_facts facts;
	bool has_finished;
	struct reader note;
};

typedef void noted_call_visitor(void *context, const struct noted_call *call);

/* Visits the calls that were started with a note and have not finished. Given a `pid` other than 0,
 * it visits those that have had that pid instead, the latest last, and without their notes. */
int sandbox_calls_list(const struct sandbox_host *host, const char *id, pid_t pid,
		       noted_call_visitor *visit, void *context, struct error *error);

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

/* A guest's text. Both are "" for a number that has no line in /etc/passwd. */
struct sandbox_account {
	char *name, *home;
};

/* The same in an image, and it also fills the zeroed `account`. */
int sandbox_find_account(const struct sandbox_host *host, const char *id, const char *user,
			 struct oci_process *process, struct sandbox_account *account,
			 struct error *error);
void sandbox_account_fini(struct sandbox_account *account);

/* Stores a group's name, or "", for the caller to free. */
int sandbox_name_group(const struct sandbox_host *host, const char *id, uint32_t gid, char **name,
		       struct error *error);

/* The error for a name that is not known. */
int call_not_found(const char *name, struct error *error);
