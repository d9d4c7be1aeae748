/* Running picket-layer on a store. No trusted program reads one itself, since the sentry wrote it.
 *
 *	changes, contents	write the stream of protocol/changes.h, without or with the data
 *	archive			writes an OCI layer
 *	seal			see seal.h; writes the numbers of the packs
 *	sweep, verify		see packs.h */
#pragma once

#include "base/subprocess.h"

/* The exit status after a layer has been written with something named and left out. */
#define LAYER_INCOMPLETE 3

/* In a work folder, beside the store: what launch/bases.h packs. */
#define LAYER_BASES "bases"

/* Beside those, it gets the bases as its standard input. */
enum {
	LAYER_FD_TOP = 3,
	LAYER_FD_SEALED,
	LAYER_FD_COUNT
};

/* All are owned. Only `sealed` must be there. */
struct layer_store {
	int top, sealed, bases;
};

#define LAYER_STORE_INIT   \
	{                  \
		-1, -1, -1 \
	}

int layer_store_open(struct layer_store *store, const char *work_folder, struct error *error);
void layer_store_close_auto(struct layer_store *store);

struct layer_job {
	struct subprocess child;
	int words; /* what it has to say */
};

#define LAYER_JOB_INIT      \
	{                   \
		.words = -1 \
	}

int layer_start(struct layer_job *job, const char *verb, const struct layer_store *store,
		int output, struct error *error);

/* Waits for its end, and fails with its words if it has failed. */
int layer_await(struct layer_job *job, struct error *error);

/* Kills it if it has not ended. */
void layer_job_fini_auto(struct layer_job *job);

/* Both of those steps. */
int layer_run(const char *verb, const struct layer_store *store, int output, struct error *error);

/* Starts writing the layer of a work folder to `file`, for a caller that cannot block. The child
 * says on `messages` what it leaves out or why it fails, and exits with 0, LAYER_INCOMPLETE or 1.
 */
int layer_archive_start(struct subprocess *child, const char *work_folder, int file, int messages,
			struct error *error);
