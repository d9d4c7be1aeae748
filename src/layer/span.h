/* The bytes of one stored file: all of a blob, or a part of a pack. */
#pragma once

#include "protocol/changes.h"

struct span {
	int fd; /* owned; -1 for an empty file */
	uint64_t offset, size;
};

#define SPAN_INIT        \
	{                \
		.fd = -1 \
	}

void span_close_auto(struct span *span);

/* What a file has lost since its size was read is made up with zeroes. */
int span_read(const struct span *span, uint64_t at, void *bytes, size_t size);

/* Finds the first data at or after `from`. Returns false if only a hole is left. */
bool span_find_data(const struct span *span, uint64_t from, struct change_extent *extent);

/* The checksum of struct stored_data. A hole and zeroes give the same, and a hole takes no time.
 * Unless `copy` is NULL, the bytes are written there too, where it must have nothing yet. */
int span_checksum(const struct span *span, const struct span *copy, uint32_t *crc);

bool span_equals(const struct span *one, const struct span *other);
