/* A *call* is an exec that has a name. It has a result too, and its streams may be *held*: the
 * sentry then keeps its pipes or terminal, and clients attach to them as they please.
 *
 * The sentry counts what a call does, and sends that with its exit. The warden adds the limits that
 * only it can see, and keeps the result for those who ask. Snapshots hold the sentry's copy. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Snapshots have these sizes. */
enum {
	CALL_NAME_SIZE = 128,
	CALL_TEXT_SIZE = 320,
	CALL_REFUSALS_MAX = 32,
};

/* How many calls that have ended a container remembers. */
#define CALLS_KEPT 256
/* And how many it can have in all. */
#define CALLS_MAX 8192
/* The most bytes in one MESSAGE_CALL_INPUT or MESSAGE_CALL_OUTPUT. */
#define CALL_PIECE_MAX (16 * KIB)

/* Plain data. */
struct call_spec {
	char name[CALL_NAME_SIZE];
	uint32_t is_held;
};

#define CALL_NOTE_MAX MIB

/* What a program may ask of a held call, beyond what `picket exec` does. Plain data. In
 * MESSAGE_CALL it follows the process, and is followed by a *note*: a blob that the sentry keeps
 * for as long as the call has a process, and never reads. The last descriptor is the socket of a
 * first client, which is thus attached before there is any output. */
struct call_terms {
	uint64_t time_limit; /* nanoseconds until its first process alone is killed; or 0 */
	uint32_t has_no_input; /* its standard input is /dev/null */
	uint32_t attach_flags;
};

enum call_flag {
	CALL_HELD = 1 << 0,
	CALL_ON_TERMINAL = 1 << 1, /* a held one */
	CALL_ENDED = 1 << 2,
	CALL_KILLED = 1 << 3, /* SIGKILL was sent to it from outside */
	CALL_CUT_OFF = 1 << 4, /* it ended because its container did */
	CALL_LOST_PROCESS = 1 << 5, /* one of its processes died of SIGKILL */
	CALL_HAS_MORE_REFUSALS = 1 << 6,
	CALL_NOTED = 1 << 7, /* it was started with a note */
};

/* The warden's limits. The bits below these are by the index in protocol/limit.h. */
enum call_limit {
	CALL_MET_MEMORY = 1 << 29, /* someone in the container did, while it ran */
	CALL_MET_TIMEOUT = 1 << 30,
};

/* Plain data. Times are in nanoseconds. */
struct call_facts {
	char name[CALL_NAME_SIZE];
	uint32_t flags, limits;
	int32_t pid; /* in the guest */
	int32_t status, signal; /* as a shell gives it; and what it died of, or 0 */
	uint32_t refusal_count;
	uint64_t elapsed, cpu_time;
	uint64_t peak_memory; /* bytes, of its largest process */
	uint64_t timeout;
};

enum refusal_kind {
	REFUSAL_NETWORK,
	REFUSAL_PATH,
	REFUSAL_EXEC,
	REFUSAL_SYSCALL,
	REFUSAL_READ_ONLY,
	REFUSAL_KIND_COUNT
};

/* Plain data. The texts are a guest's. */
struct call_refusal {
	uint32_t kind;
	uint32_t has_fix; /* otherwise `advice` says why nothing would allow it */
	uint64_t count;
	char target[CALL_TEXT_SIZE], advice[CALL_TEXT_SIZE];
};

/* All zeroes is an empty one. */
struct call_result {
	struct call_facts facts;
	struct call_refusal *refusals;
};

enum attach_flag {
	ATTACH_FOLLOW = 1 << 0, /* go on until the call ends */
	/* Take input, and start at the first output that no such client has had. The call waits for
	 * one that lags, so it misses nothing. */
	ATTACH_INTERACT = 1 << 1,
	/* Start at the present, and miss nothing from there until the call has *finished*: it has
	 * ended, and if that was an exit, no descendant has its output pipes open any more. */
	ATTACH_LISTEN = 1 << 2,
	/* Take input, and get no output. CALL_OUTPUT_END answers CALL_INPUT_DONE. */
	ATTACH_CONTROL = 1 << 3,
};

enum call_input {
	CALL_INPUT_BYTES,
	CALL_INPUT_RESIZE, /* struct winsize */
	CALL_INPUT_CLOSE, /* the call reads end-of-file */
	CALL_INPUT_DONE, /* the client has no more, and leaves when the call waits for some */
	CALL_INPUT_SIGNAL, /* 32 bits: for its first process, or once that has gone, for the rest */
};

enum call_output {
	CALL_OUTPUT_END, /* the last: there is no more of what was asked for; struct call_facts */
	CALL_OUTPUT_STDOUT,
	CALL_OUTPUT_STDERR,
	CALL_OUTPUT_DROPPED, /* a 64-bit count of bytes that are no longer kept */
	CALL_OUTPUT_UNREAD, /* input was thrown away, since the call's is closed */
	CALL_OUTPUT_IDLE, /* the last, after CALL_INPUT_DONE */
	CALL_OUTPUT_COUNT
};

/* ERROR_INVALID unless it may name a call. */
int call_name_check(const char *name, struct error *error);

/* Whether a result from a stranger is safe to use. `refusals` may still be NULL. */
bool call_facts_are_valid(const struct call_facts *facts);
bool call_refusal_is_valid(const struct call_refusal *refusal);

void call_result_pack(struct buffer *body, const struct call_result *result);
/* Replaces the contents of `result`, or leaves them and returns a negative errno. */
int call_result_unpack(struct reader *body, struct call_result *result);
void call_result_fini(struct call_result *result);

static inline void call_result_fini_auto(struct call_result *result)
{
	call_result_fini(result);
}

/* Marks one that has not ended as lost with its sandbox. */
void call_result_cut_off(struct call_result *result);

/* Of one that has ended: the status that its exec has, and "exit", "signal", "timeout", "oom" or
 * "sandbox-ended". */
int call_result_status(const struct call_result *result);
const char *call_result_reason(const struct call_result *result);

/* Appends it as a line of JSON: see docs/calls.md. */
void call_result_format(struct buffer *text, const struct call_result *result);
