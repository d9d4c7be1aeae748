/* The patterns of deny-path and deny-exec, as people type them.
 *
 * The sentry knows only fnmatch(3) components and "**". People also write lists, braces, "**.pem",
 * and names that have brackets in them. Such a text has several *readings*, itself among them, and
 * all are denied: to deny too much shows at once, and to deny too little never does. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/strv.h"

/* Refuses what could match nothing that was meant, and gives the right spelling. */
int pattern_check_path(const char *text, struct error *error);
int pattern_check_program(const char *text, struct error *error);

/* Appends the patterns of a list, which commas or new lines separate. */
int pattern_split(const char *text, struct strv *patterns);

/* Fills an empty list, for the caller to free even after a failure. */
int pattern_read(const char *text, struct strv *readings, struct error *error);

/* Appends a pattern that matches just this path. */
void pattern_add_literal(struct buffer *pattern, const char *path);
