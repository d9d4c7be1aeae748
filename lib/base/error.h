/* The words that go with a failure in set-up code.
 *
 * The function that finds the fault describes it, each caller may put its own context in front,
 * and only the top level prints: `config.json: process.cwd: "tmp" is not an absolute path`.
 * All three return a negative errno, so that they fit in a return statement. */
#pragma once

#include "base/macro.h"

struct error {
	char text[1024];
};

/* Sets the text. Returns `code`, which is a negative errno. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF(3, 4);

/* Sets the text to "FORMAT: " and the description of errno. Returns -errno. */
int error_errno(struct error *error, const char *format, ...) PRINTF(2, 3);

/* Puts "FORMAT: " before the text, or before the description of `code` if there is no text yet:
 * declare errors as `struct error error = { 0 }`. Returns `code`. */
int error_wrap(struct error *error, int code, const char *format, ...) PRINTF(3, 4);
