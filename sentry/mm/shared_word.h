/* Which word of which file an address stands for, so that two processes can meet at a futex. */
#pragma once

#include "kernel/task.h"

struct shared_word {
	uint64_t device, inode, offset; /* the host's */
};

/* Returns false if the address is not in a shared mapping. */
bool shared_word_at(struct task *task, uint64_t address, struct shared_word *word);
