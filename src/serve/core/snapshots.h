/* The snapshots that clients have asked for. Each is a file snapshots/NAME:TAG.json, which names a
 * folder beside it. A name without a tag has the tag "default". */
#pragma once

#include "serve/core/instance.h"

#include <limits.h>

struct snapshot_entry {
	char id[NAME_MAX + 1]; /* NAME:TAG */
	char source[ID_SIZE];
	bool is_named; /* by its client */
	int64_t created; /* in nanoseconds since the epoch */
};

/* At the server's start: removes what an earlier one left unfinished. */
void snapshots_recover(const struct server *server);

/* Spells a name with its tag. Returns false if no snapshot can have that name. */
bool snapshot_id_parse(const char *name, char id[static NAME_MAX + 1]);

/* Takes the place of any of the same name. With NULL, a name is made up. */
int snapshot_take(const struct server *server, struct instance *instance, const char *name,
		  struct snapshot_entry *entry, struct error *error);

/* Fills a zeroed blueprint, for the caller to free even after a failure. After a success, the
 * snapshot stays until snapshot_unpin(). ERROR_NOT_FOUND if there is none. */
int snapshot_pin(const struct server *server, const char *name, struct blueprint *blueprint,
		 struct error *error);
void snapshot_unpin(void);

/* ERROR_NOT_FOUND if there is none. Sandboxes that were started from it go on. */
int snapshot_remove(const struct server *server, const char *name, struct error *error);

/* The caller frees the array. */
int snapshots_list(const struct server *server, struct snapshot_entry **entries, size_t *count);

/* A folder for a snapshot that only one request needs, to be removed and freed by the caller. */
int snapshot_scratch_path(const struct server *server, char **path, struct error *error);
