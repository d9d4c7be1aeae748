/* The steps of a build, as the SDK sends them: {"type":"RUN","args":[...]}. */
#pragma once

#include "serve/template/workshop.h"

/* Of an upload: SHA-256, in hexadecimal digits. */
#define UPLOAD_HASH_SIZE 65

/* Records what is wrong with a step in its document. */
void step_check(const struct json *step);

/* These two are for a step that has been checked. The first appends a short title. */
void step_describe(const struct json *step, struct buffer *text);
int step_take(struct workshop *workshop, const struct json *step, struct error *error);

/* Starts a template's program, and waits until the other command succeeds. Either may be NULL. */
int step_finalize(struct workshop *workshop, const char *start, const char *ready,
		  struct error *error);

/* Where the files of a COPY are kept, for the caller to free; or NULL. */
char *upload_path(const struct server *server, const char *build, const char *hash);
