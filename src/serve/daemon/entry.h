/* What the API tells of a file: its EntryInfo. */
#pragma once

#include "serve/daemon/visit.h"

/* Of an answer that has many entries, in bytes. */
#define ENTRIES_SIZE_MAX (32 * MIB)

/* Writes the object for an absolute path. Returns about how many bytes that took; or the errno of a
 * file call, having written nothing. `is_folder`, unless NULL, gets whether it is one itself. */
long entry_put(struct visit *visit, const char *path, struct json_writer *writer, const char *key,
	       bool *is_folder);
