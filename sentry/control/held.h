/* The far ends of a held call's pipes or terminal, and the transcript that they feed.
 *
 * They are ordinary guest files, so a snapshot saves them as it does any other. Output is read as
 * it comes, whether or not a client is there, and only a client that must miss nothing holds it
 * up. */
#pragma once

#include "base/timer.h"
#include "control/streams.h"
#include "control/transcript.h"
#include "vfs/readiness.h"

struct winsize;

struct held_port {
	struct held *held;
	struct file *file; /* NULL once it has closed */
	struct readiness readiness;
};

/* A client's place in the transcript. */
struct follower {
	struct list link; /* in `followers`, if nothing that it has yet to read may be dropped */
	struct transcript_place place;
};

struct held {
	struct held_port ports[STDIO_COUNT]; /* a terminal's master is the first two */
	struct transcript transcript;
	struct transcript_place delivered; /* how far clients with ATTACH_INTERACT have read */
	struct list followers;
	bool is_still; /* a snapshot is being taken, so no byte may move */
	struct timer turn;
	struct waitq changed; /* anything that a client may be waiting for */
};

void held_init(struct held *held);

/* Makes the pipes or the terminal, and fills the empty `streams` with the guest's ends. */
SUSPENDS int held_open(struct held *held, struct streams *streams, struct mount_table *mounts,
		       const struct process_numbers *numbers, struct error *error);

/* Closes the pipe of standard input at once, and gives the guest /dev/null in its place. */
SUSPENDS void held_withhold_input(struct held *held, struct streams *streams,
				  struct mount_table *mounts);

/* Begins to read the ends that a snapshot has loaded. */
void held_start(struct held *held);

/* Closes the far ends. The transcript stays. */
void held_close(struct held *held);

/* Looks again for output to read, soon. */
void held_kick(struct held *held);

/* How many bytes the guests have written that are not yet in the transcript. */
size_t held_count_pending(const struct held *held);

/* Whether some guest could still write to an output pipe. */
bool held_has_writers(const struct held *held);

/* Returns how many bytes it took, -EAGAIN, or -EPIPE if nothing reads them any more. */
long held_write(struct held *held, const void *bytes, size_t size);

/* Returns 0 or -EAGAIN. A terminal is sent its end-of-file key, and stays open. */
int held_close_input(struct held *held);

void held_resize(struct held *held, const struct winsize *size);

/* Whether some guest waits for input, or polls for it. */
bool held_is_awaited(const struct held *held);

void held_snapshot(struct snapshot *snapshot, struct held *held);
