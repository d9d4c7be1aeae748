/* From a fresh process to a confined kernel that is ready for its first container. */
#pragma once

#include "protocol/message.h"

/* Carries out MESSAGE_BOOT. A failure must end the sentry. */
SUSPENDS int boot(struct message *request, struct error *error);

/* Sets the host's oom_score_adj of a guest that belongs to a container with this one. */
void boot_set_guest_oom_score(pid_t host_pid, int container_score);

/* Whether the sentry has had SIGTERM, and the guests are in their last moment. */
bool boot_is_terminated(void);
