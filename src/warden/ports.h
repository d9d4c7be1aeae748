/* Published ports. A sandbox that has a home notes them there, so that it has the same ones when it
 * is started again. */
#pragma once

#include "warden/run.h"

/* Before relay_open(): opens the ports that the sandbox had, if this is a restart. */
int ports_reopen(struct error *error);

/* After it: notes those that are open. */
int ports_save(struct error *error);

/* Tells the run's caller of the ports whose numbers it left to Picket. */
void ports_announce(const struct run *run);

/* Answers MESSAGE_PUBLISH. */
int ports_publish(const struct run *container, struct reader *body, struct buffer *reply,
		  struct error *error);
