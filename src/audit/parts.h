/* The files of a log that is rotated.
 *
 * The first file keeps the log's name. The others are NAME.parts/000001.jsonl and so on: a folder
 * can be hidden from guests before its files exist. A full file ends with a rotate record and a
 * seal, and the next begins with a continue record that has the same members. Numbers and seals
 * run on, so the files laid end to end are one ordinary log. */
#pragma once

#include "base/error.h"

#define PARTS_SUFFIX ".parts"

/* Returns the path of a part, for the caller to free, or NULL with errno set. `log` is any file of
 * the log. */
char *part_name(const char *log, unsigned part);

/* The writer's filter lets it open nothing. Its clerk is a child that makes the parts for it, and
 * reads nothing that a guest has chosen. */
struct clerk {
	int pid; /* 0 if there is none */
	int channel;
};

/* Makes the folder. The clerk will begin with the part that follows `part`. */
int clerk_start(struct clerk *clerk, const char *log, unsigned part, struct error *error);

/* Returns a descriptor of the next part, or a negative errno. */
int clerk_next_part(const struct clerk *clerk);

void clerk_stop(struct clerk *clerk);
