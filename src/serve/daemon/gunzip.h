/* Undoes gzip as the bytes come, in fixed memory. zlib does the work. */
#pragma once

#include "base/error.h"

#define ZLIB_CONST
#include <zlib.h>

/* Where a stream's bytes go. A failure ends the stream. */
typedef int byte_sink(void *context, const char *bytes, size_t size, struct error *error);

/* All zeroes is a new one. */
struct gunzip {
	z_stream stream;
	bool is_open;
	bool is_whole; /* the input so far ends with a whole member */
};

/* Bad input is ERROR_INVALID. */
int gunzip_add(struct gunzip *gunzip, const char *bytes, size_t size, byte_sink *sink,
	       void *context, struct error *error);
int gunzip_finish(const struct gunzip *gunzip, struct error *error);
void gunzip_fini(struct gunzip *gunzip);

static inline void gunzip_fini_auto(struct gunzip *gunzip)
{
	gunzip_fini(gunzip);
}

/* Whether the value of a Content-Encoding header, which may be NULL, asks for it: 1, 0, or
 * ERROR_INVALID for another coding. */
int gunzip_is_needed(const char *coding, struct error *error);
