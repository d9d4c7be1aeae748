/* Reading directories. A listing is a buffer of entries. */
#pragma once

#include "base/buffer.h"
#include "vfs/dentry.h"

struct listing_entry {
	const char *name;
	uint64_t ino;
	unsigned char type; /* DT_* */
};

void listing_add(struct buffer *listing, const struct listing_entry *entry);

/* Reads the entry at *at, which starts at 0, and moves on. The name points into the listing. */
bool listing_next(const struct buffer *listing, size_t *at, struct listing_entry *entry);

/* Fills an empty listing, "." and ".." apart, with no checks. `task` may be NULL. */
int directory_list(struct dentry *dentry, struct task *task, struct buffer *listing);

/* Whether it is an open directory with no entry left to read. */
bool directory_is_exhausted(const struct file *file);

/* Gives an open directory its operations. */
int directory_open(struct file *file);
