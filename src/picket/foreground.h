/* What `picket` and oci-run do for a run that has their own standard streams: lend it their
 * terminal, pass their signals on, and take its status. Only a program's main thread may. */
#pragma once

#include "sandbox/calls.h"

#include <termios.h>

/* Creates and starts. With request->io.foreground it goes on to wait, and to delete unless `keep`.
 * Returns the exit status, which is 0 when detached, or a negative errno. */
int foreground_run(const struct sandbox_host *host, const struct create_request *request, bool keep,
		   struct error *error);

/* The same for an exec. One that is a call is watched from its start, unless `watch` is NULL. */
int foreground_exec(const struct sandbox_host *host, const struct exec_request *request,
		    struct call_watch *watch, struct error *error);

/* The caller's terminal. All zeroes is one that has not been changed. */
struct terminal {
	bool is_raw;
	struct termios before;
};

/* Does nothing unless standard input is a terminal. */
int terminal_make_raw(struct terminal *terminal, struct error *error);
void terminal_restore_auto(struct terminal *terminal);

/* Takes the place of sandbox_start(), for a caller that must look at the new container first. */
struct foreground_starter {
	int (*start)(void *context, struct error *error);
	void *context;
};

int foreground_run_by(const struct sandbox_host *host, const struct create_request *request,
		      const struct foreground_starter *starter, bool keep, struct error *error);
