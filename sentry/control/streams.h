/* The descriptors that a job starts with. */
#pragma once

#include "base/channel.h"
#include "base/error.h"
#include "protocol/spec.h"

struct task;
struct tty_bridge;

/* Takes them from the front of `passed`. If some are a terminal, stores its bridge in *terminal,
 * for the caller to free even after a failure; `console` shows it as /dev/console too. */
int streams_install(struct task *task, const struct process_numbers *numbers,
		    struct channel_fds *passed, bool console, struct tty_bridge **terminal,
		    struct error *error);
