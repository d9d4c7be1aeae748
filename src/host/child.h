/* Helpers for the processes that Picket forks: the warden, the stand-ins, and the short-lived
 * children that step into another namespace. */
#pragma once

#include "base/subprocess.h"

#include <sys/types.h>

/* Runs `work` in a child and waits. Returns its result, with its words. */
int child_run(int (*work)(void *argument, struct error *error), void *argument,
	      struct error *error);

/* Tells the parent how the set-up went, over a SOCK_SEQPACKET socket. */
void child_report(int socket, int result, const struct error *error);

/* The parent's side. A child that dies without a word, or is silent for minutes, fails under the
 * name `who`. */
int child_await_report(int socket, const char *who, struct error *error);

/* Closes every descriptor from 3 on, except those in `keep`; negative entries are skipped. */
void child_close_others(const int *keep, size_t count);

/* Points `fd` at /dev/null, so that the process no longer holds what it was. */
int child_silence(int fd);

/* Waits for a child, and returns its status as a shell gives it. */
int child_reap(pid_t pid);

/* Both ends are close-on-exec. */
int child_socket_pair(int *ours, int *theirs, struct error *error);

/* Starts the one of Picket's programs that arguments[0] names, with these three descriptors. */
int child_start_part(struct subprocess *child, char *const *arguments, const int *stdio,
		     struct error *error);
