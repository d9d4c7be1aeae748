/* The ELF loader. */
#pragma once

#include "process/program.h"

/* Maps the program into the fresh memory of task->mm, builds its stack and sets its registers.
 * Suspends. */
int program_load(struct task *task, const struct program *program,
		 const struct fresh_layout *fresh);
