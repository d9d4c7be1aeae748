/* A review's changes, held still: their records in memory, and their data in a temporary file. */
#pragma once

#include "base/hash.h"
#include "base/list.h"
#include "review/parts.h"

/* The one change at a path. A deletion has no mode. */
struct held_change {
	struct list link;
	struct hash_link by_path;
	struct change change; /* without its extended attributes */
	uint64_t lists; /* but for xattrs_sum_lists() of them */
	struct buffer storage;
	struct held_change *source; /* what has its data: itself, or an earlier name of the file */
	off_t data_at;
	bool follows_deletion; /* a folder that keeps nothing of what the host has in it */
	bool has_children, is_damaged;

	/* Of a source, for whoever writes the file's names. */
	bool is_due;
	uint64_t host_ino;
	const char *written_as;
};

struct changeset {
	struct buffer top; /* the review's path */
	struct list changes; /* parents first */
	struct hash paths;
	int spool;
	bool is_incomplete;
};

#define CHANGESET_INIT(set)                                      \
	{                                                        \
		.changes = LIST_INIT((set).changes), .spool = -1 \
	}

/* Notes what it has to leave out. */
int changeset_load(struct changeset *set, struct review *review, struct error *error);
void changeset_fini_auto(struct changeset *set);

/* The data of one file can be read at a time. */
struct change_data changeset_data(const struct changeset *set, const struct held_change *held);

/* Whether a regular file's data is that of the host's file `fd`, which has the same size. */
bool changeset_data_equals(const struct changeset *set, const struct held_change *held, int fd);
