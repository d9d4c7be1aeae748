/* A file's metadata: its extended attributes whose names start with user.e2b. A list of it has keys
 * and values by turns. */
#pragma once

#include "sandbox/files.h"
#include "serve/http/request.h"

/* Of the keys and values of one file, in bytes. */
#define METADATA_MAX (4 * KIB)

/* Appends that of the X-Metadata-KEY headers. */
int metadata_from_headers(const struct request *request, struct strv *metadata,
			  struct error *error);

/* Appends a file's, as far as it is text and fits. A link has none. */
void metadata_load(struct sandbox_files *files, const char *path, struct strv *metadata);

/* Replaces that of a file which the servant has open. Returns the errno of a file call. */
int metadata_store(struct sandbox_files *files, long fd, const struct strv *metadata);

/* Writes the member `metadata`, unless there is none. */
void metadata_put(struct json_writer *writer, const struct strv *metadata);
