/*
 * The sentry's end of the channel to the warden's relay, and with it the egress policy.
 *
 * Its only host calls are sendmsg, recvmsg, close and epoll_ctl. */
#pragma once

#include "base/macro.h"

struct reader;
struct scope;
struct strv;
struct task;

/* Call once, after loop_init(). Keeps `channel`, and installs the gate. */
int relay_attach(int channel);

/* Call just before a container's first process runs, with that process, once its root is in place.
 * Starts the netstack as the warden has described it, if that is not done yet. If there are
 * secrets, also writes the certificates that guests must trust into the container's /dev.
 * With `task` NULL, as before a snapshot is loaded, it only starts the netstack. */
SUSPENDS int relay_prepare(struct task *task);

/* Gives a container's scope other egress rules, and if any was `revoked` resets the connections
 * that they no longer allow. `setup` is the body of a RELAY_SETUP, for the secrets as they are now.
 */
int relay_amend(struct scope *scope, const struct strv *allow, bool revoked, struct reader *setup);

/* Call for a process that is about to be loaded. `own` is the environment that it was given, and
 * `environment` has the warden's variables in their place. Where that would lose certificates,
 * this points the variables at files that have both. */
SUSPENDS int relay_trust_keep(struct task *task, const struct strv *own, struct strv *environment);
