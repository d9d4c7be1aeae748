/* Anonymous memory that a restore has mapped, copy-on-write, from a snapshot's `memory` file.
 *
 * It behaves as anonymous memory does, except when it is discarded or remapped. These functions
 * first turn it into the real thing. They suspend, and do nothing where no restore has been. */
#pragma once

#include "mm/mm.h"

struct image_range {
	uint64_t start, end;
};

void image_set_inode(uint64_t host_inode);
bool image_is_inode(uint64_t host_inode);

/* Notes a range in mm->imaged, which spares most discards a look at the host's maps. */
void image_note(struct mm *mm, uint64_t start, uint64_t end);

/* Replaces what is imaged in the range with fresh zeroes. */
int image_discard(struct task *task, uint64_t address, size_t length);

/* If any of the range is imaged, makes it all one anonymous mapping with the same contents.
 * -EFAULT if Linux would not have seen it as one mapping. */
int image_detach(struct task *task, uint64_t address, size_t length);
