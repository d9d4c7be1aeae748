/* Reads multipart/form-data (RFC 7578) as the bytes come, in bounded memory.
 *
 * libmicrohttpd has a reader, but it does not say where a part ends, and so cannot tell an empty
 * file or a short body from a whole one. Bad input is ERROR_INVALID. */
#pragma once

#include "base/buffer.h"
#include "serve/daemon/gunzip.h"

/* Of a part's headers; and of what precedes the first part, or follows the last. */
#define MULTIPART_HEAD_MAX (16 * KIB)

/* Each failure ends the reading. A part is whole only once `end` has been called. */
struct multipart_visitor {
	int (*begin)(void *context, const char *name, const char *filename /* or NULL */,
		     struct error *error);
	byte_sink *add;
	int (*end)(void *context, struct error *error);
};

struct multipart {
	const struct multipart_visitor *visitor;
	void *context;
	enum {
		MULTIPART_PREAMBLE,
		MULTIPART_HEAD, /* just behind a delimiter */
		MULTIPART_BODY,
		MULTIPART_EPILOGUE,
	} state;
	struct buffer delimiter, pending;
	size_t skipped;
	bool is_in_part;
};

/* `content_type` is the header that names the boundary. Call multipart_fini() even after a failure.
 */
int multipart_init(struct multipart *multipart, const char *content_type,
		   const struct multipart_visitor *visitor, void *context, struct error *error);

/* A byte_sink. */
int multipart_add(void *multipart, const char *bytes, size_t size, struct error *error);

/* Fails unless the last delimiter has been seen. */
int multipart_finish(const struct multipart *multipart, struct error *error);
void multipart_fini(struct multipart *multipart);

/* Whether a header's value, which may be NULL, is `kind` with any parameters. */
bool header_is_kind(const char *value, const char *kind);
