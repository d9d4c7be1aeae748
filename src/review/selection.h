/* The changes that a review is about: those at or below its path. */
#pragma once

#include "review/parts.h"

/* Stores that path. */
int selection_top(const struct review *review, struct buffer *top, struct error *error);

/* As sandbox_changes(). If a folder above the path is gone, the path itself is given as deleted. */
int selection_walk(const struct review *review, bool contents, change_visitor *visit, void *context,
		   struct error *error);

/* Returns a temporary file, at its start, that holds them as a stream in which no hard link leads
 * to a path outside. A running guest cannot alter it between two readings. */
int selection_spool(const struct review *review, struct error *error);

/* Sends the stream of a review that has no path. */
int selection_send(const struct review *review, int socket, struct error *error);
