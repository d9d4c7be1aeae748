/* What a mapping of a guest's file is made from on the host. */
#pragma once

#include "mm/mm.h"

#include <sys/stat.h>

struct map_source {
	struct file *file; /* borrowed */
	struct host_loan loan;
	struct stat host;
	bool owns_fd;
	bool shared;
	bool patched;
	bool of_lower; /* as in an mm_file */
	bool anonymous; /* the file maps as fresh zeroes, and may have no loan */
};

/* Checks that the file may be mapped so, and asks it for a host descriptor. */
SUSPENDS int map_source_open(struct map_source *source, struct task *task, struct file *file,
			     int64_t offset, size_t length, int prot, bool shared);

/* If `plain` is a private mapping of a C library and the range is its text, fills in `patched` and
 * returns true. It has the same offsets. */
bool map_source_patched(struct mm *mm, struct map_source *patched, const struct map_source *plain,
			int64_t offset, size_t length, int prot);

/* Whether it is a C library, its loader or the loader's cache. Accepts NULL. */
bool library_is_common(const struct dentry *dentry);

/* Accepts all zeroes. */
void map_source_close(struct map_source *source);

static inline void map_source_close_auto(struct map_source *source)
{
	map_source_close(source);
}

/* Notes which guest file stands behind a source that is mapped, or about to be.
 * Returns 0 or -ENOMEM. */
int mm_note_source(struct mm *mm, const struct map_source *source);

/* Lets go of the files that are no longer mapped, if many have been noted since the last time. */
void mm_prune_when_due(struct task *task);

/* The same at once, and only for files that nothing else keeps. Any fiber may call it. */
void mm_prune_orphans(struct task *task);

/* Borrowed, or NULL. */
struct mm_file *mm_find_file(const struct mm *mm, uint64_t host_device, uint64_t host_inode);
