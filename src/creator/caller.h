/* The creator's ties to the process that executed it. */
#pragma once

#include "sandbox/creation.h"

/* Arranges to die with the caller, and reads its request. */
int caller_receive(struct message *request, struct error *error);

/* A pidfd of the caller. */
int caller_pidfd(void);

/* For struct sandbox_host. */
void caller_warn(void *context, const char *text);

/* Hands over a process that was forked with CLONE_PARENT: only the caller can reap it. */
int caller_hand_over(enum child_role role, pid_t pid, struct error *error);

/* Sends the outcome, and exits. */
_Noreturn void caller_reply(int result, const struct error *error);
