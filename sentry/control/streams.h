/* The descriptors that a run starts with. */
#pragma once

#include "base/channel.h"
#include "base/error.h"
#include "protocol/spec.h"

struct mount_table;
struct task;

/* All zeroes is an empty set. */
struct streams {
	struct file *files[CHANNEL_MAX_FDS]; /* by the guest's descriptor */
	size_t count;
	struct tty_bridge *terminal; /* or NULL; the caller's to free */
	struct tty *held_terminal; /* or NULL; borrowed from a held call */
};

/* Takes them from the front of `passed`. With `console`, a terminal is /dev/console too. */
SUSPENDS int streams_open(struct streams *streams, struct mount_table *mounts,
			  const struct process_numbers *numbers, struct channel_fds *passed,
			  bool console, struct error *error);

/* Gives them to a new session leader, and the terminal as its controlling one. */
int streams_install(const struct streams *streams, struct task *task);

/* Drops the files, so that each closes when the guest closes it. */
void streams_put_files(struct streams *streams);
