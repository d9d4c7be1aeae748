/* Anonymous memory that a restore has mapped, copy-on-write, from a snapshot's memory files.
 *
 * It behaves as anonymous memory does, except when it is discarded, remapped or wiped on fork.
 * These functions make up the difference, and cost nothing where no restore has been. */
#pragma once

#include "mm/mm.h"

struct image_range {
	uint64_t start, end;
};

struct image_remap {
	uint64_t address;
	size_t old_size, new_size;
	uint64_t flags, new_address;
};

void image_add_inode(uint64_t host_inode);
bool image_is_inode(uint64_t host_inode);

/* Notes a range in mm->imaged, which spares most discards a look at the host's maps. */
void image_note(struct mm *mm, uint64_t start, uint64_t end);
void image_note_move(struct mm *mm, struct image_range from, uint64_t to);

/* What the host has in a range. */
struct image_survey {
	struct image_range range;
	uint64_t reached; /* the end of the last mapping in it */
	size_t pieces;
	int prot;
	bool imaged; /* some of it */
	bool uneven; /* Linux would not have it as one anonymous mapping */
};

int image_survey(struct task *task, struct image_range range, struct image_survey *survey);

/* Replaces what is imaged in the range with fresh zeroes. */
SUSPENDS int image_discard(struct task *task, uint64_t address, size_t length);

/* If any of the range is imaged, makes it all one anonymous mapping with the same contents.
 * -EFAULT if Linux would not have seen it as one mapping. */
SUSPENDS int image_detach(struct task *task, uint64_t address, size_t length);

/* mremap(), in any address space. */
SUSPENDS long image_remap(struct task *task, struct image_remap request);
