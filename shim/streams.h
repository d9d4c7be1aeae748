/* A process's standard streams.
 *
 * containerd names three FIFOs. Without a terminal the process gets those very FIFOs, and no byte
 * passes through the shim. The shim only keeps the far end of each open, so that the process sees
 * neither an end of file nor a broken pipe while containerd restarts. With a terminal, the creator
 * sends the shim its master, and the shim copies between that and the FIFOs. */
#pragma once

#include "base/error.h"
#include "shim/pump.h"

enum {
	STREAM_COUNT = 3
};

struct streams {
	char *names[STREAM_COUNT]; /* "" for none */
	bool terminal;
	bool input_closed;

	int fds[STREAM_COUNT]; /* the process's ends */
	int keepers[STREAM_COUNT]; /* the far ends */
	char *console_path;
	int console_listener;
	int console; /* the master */
	struct pump typing, display;
};

/* After either outcome, call streams_fini(). */
int streams_init(struct streams *streams, const char *input, const char *output, const char *errors,
		 bool terminal);
void streams_fini(struct streams *streams);

/* Fills `fds`; and for a terminal `console_path`, the console socket. May suspend. */
int streams_open(struct streams *streams, const char *namespace, const char *id,
		 struct error *error);

/* Once the process has been made: takes the terminal, if there is one. */
int streams_attach(struct streams *streams, struct error *error);

/* Lets the process see the end of its input. */
void streams_close_input(struct streams *streams);

/* Once the process has exited: lets containerd see the end of its output. */
void streams_release(struct streams *streams);

int streams_resize(const struct streams *streams, unsigned width, unsigned height,
		   struct error *error);
