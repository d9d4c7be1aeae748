/* A mark tells one version of a host file from any other, and one folder from any other. */
#pragma once

#include <sys/stat.h>

#include "base/hash.h"

struct mark {
	uint64_t ino;
	int64_t size, mtime_seconds, mtime_ns;
};

struct mark mark_of(const struct stat *status);
/* The same, but it holds only for this path of the guest's. */
struct mark mark_at(const struct stat *status, const char *path);
bool mark_equals(struct mark first, struct mark second);

/* A set of them. */
int marks_add(struct hash *marks, struct mark mark);
bool marks_have(const struct hash *marks, struct mark mark);
void marks_fini(struct hash *marks);
