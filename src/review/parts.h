/* What the files of src/review share. A path is the guest's, with no leading slash: "" is its root.
 */
#pragma once

#include "protocol/changes.h"
#include "review/review.h"

#define REVIEW_CHUNK_SIZE (64 * KIB)

void review_note(const struct review *review, const char *path, const char *words);
void review_omit(struct review *review, const char *path, const char *reason);

/* Prints "A /path" or the like. */
int review_print_line(FILE *out, enum change_kind kind, const char *path, struct error *error);

/* Writes to a socket, whose end raises no signal. */
int review_send(int socket, const void *bytes, size_t size);

/* Appends `spelled` without its dots and spare slashes. */
void path_add_plain(struct buffer *out, const char *spelled);

/* What follows `folder` in `path`, which is "" for the folder itself; or NULL. */
const char *path_below(const char *path, const char *folder);

const char *path_last_name(const char *path);
