/* Whole reads and writes on blocking descriptors. All return 0 or a negative errno. */
#pragma once

#include "base/buffer.h"

/* What some editors put at the start of a text file. */
#define UTF8_BOM "\xef\xbb\xbf"

int io_write_all(int fd, const void *bytes, size_t size);

/* Appends all that is left of `fd`. -EFBIG if that passes the buffer's limit. */
int io_read_all(int fd, struct buffer *out);

int io_read_file(int directory, const char *path, struct buffer *out);

/* Writes to a file that exists, such as one in /proc or a cgroup. */
int io_write_file(int directory, const char *path, const char *text);

/* Opens /dev/null as any standard descriptor that is closed, lest the next file take its place. */
int io_fill_standard(void);

/* Blocks until `fd` has input or has hung up. -ETIMEDOUT once the deadline has passed. */
int io_await_input(int fd, int64_t deadline);
