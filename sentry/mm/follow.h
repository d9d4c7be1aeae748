/* Shared mappings that follow their file when an overlay copies it up.
 *
 * Until a file is written, a read-only mapping of it is of the host's own file, which will never
 * see the write. Copying at mmap() would cost a copy of each archive and locale that is only ever
 * read. So the mapping is replaced afterwards. Each task looks before it runs again, and the first
 * of an address space does the work while the others wait. */
#pragma once

#include "mm/mm.h"

struct file_mapping;

/* How many files that were so mapped have been copied up. */
extern uint64_t mm_copies_made;

/* For an overlay's `mmap` operation: maps the lower file in place of `inode`. */
SUSPENDS int mm_lend_lower(struct inode *inode, struct file *lower, struct file_mapping *mapping);

/* Call it once a file has data of its own, before the write. On return, no task can read an old
 * mapping again. */
SUSPENDS void mm_announce_copy(struct inode *inode);

static inline bool mm_is_behind(const struct mm *mm)
{
	return mm && mm->copies_followed != mm_copies_made;
}

/* For the task's own fiber, between two calls. A failure raises SIGBUS. */
SUSPENDS void mm_follow_copies(struct task *task);
