/* The words that go with a failure in set-up code.
 *
 * The function that finds the fault describes it, each caller may put its own context in front,
 * and only the top level prints: `config.json: process.cwd: "tmp" is not an absolute path`.
 * Each function returns a negative errno, so that it fits in a return statement.
 *
 * The words are for people. Code that must tell one failure from another reads the kind. */
#pragma once

#include "base/macro.h"

/* These cross the control socket, so a new kind goes at the end. */
enum error_kind {
	ERROR_OTHER,
	ERROR_INVALID, /* the request itself is at fault */
	ERROR_NOT_FOUND, /* there is no such container or run */
	ERROR_EXISTS, /* the id is taken */
	ERROR_NOT_RUNNING, /* the container has stopped */
	ERROR_WRONG_STATUS, /* its status forbids the operation */
	ERROR_NO_ANSWER, /* its sandbox has let a deadline pass */
	ERROR_COMMAND_MISSING,
	ERROR_COMMAND_UNRUNNABLE,
	ERROR_CANNOT_RESUME, /* a snapshot's processes cannot go on here, though its files may serve
			      */
	ERROR_KIND_COUNT
};

struct error {
	char text[1024];
	enum error_kind kind;
};

/* Sets the text, and the kind ERROR_OTHER. Returns `code`, which is a negative errno. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF(3, 4);

/* Sets the text and the kind. Returns the errno that is nearest in meaning. */
int error_raise(struct error *error, enum error_kind kind, const char *format, ...) PRINTF(3, 4);

/* Sets the text to "FORMAT: " and the description of errno. Returns -errno. */
int error_errno(struct error *error, const char *format, ...) PRINTF(2, 3);

/* Puts "FORMAT: " before the text, or before the description of `code` if there is no text yet:
 * declare errors as `struct error error = { 0 }`. Keeps the kind, and returns `code`. */
int error_wrap(struct error *error, int code, const char *format, ...) PRINTF(3, 4);
