/* Joins a terminal outside the sandbox to a pseudo-terminal inside it.
 *
 * The guest never touches the host's terminal. That one is kept in raw mode by whoever owns it,
 * and the bridge only moves bytes between it and the master side of an ordinary guest pty, whose
 * line discipline does the editing and raises the signals. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/macro.h"

struct file;
struct mount_table;
struct process;
struct tty_bridge;

struct tty_bridge_options {
	int input_fd; /* keystrokes come from here; -1 for none */
	int output_fd; /* may be the same descriptor */
	uid_t owner; /* of the slave's node */
	bool console; /* also show the slave as /dev/console */
};

/* Makes a pty in the table's /dev/pts, or in a private instance if nothing is mounted there. Takes
 * over the descriptors, even on failure; a terminal should have been opened with O_NONBLOCK. Stores
 * a new reference to the slave, open for reading and writing. */
SUSPENDS int tty_bridge_new(struct mount_table *mounts, const struct tty_bridge_options *options,
			    struct tty_bridge **made, struct file **slave);

/* Makes the pty the controlling terminal of a session leader that has none, in the foreground. */
int tty_bridge_control(struct tty_bridge *bridge, struct process *leader);

/* Raises SIGWINCH if the size is new. */
void tty_bridge_resize(struct tty_bridge *bridge, uint16_t rows, uint16_t columns);

/* Suspends until all output has reached the host, the host has hung up, or the deadline. */
SUSPENDS void tty_bridge_drain(struct tty_bridge *bridge, int64_t deadline);

/* Takes NULL. Hangs the pty up, and closes the host descriptors. */
void tty_bridge_free(struct tty_bridge *bridge);
