/* The ELF loader. */
#pragma once

#include "process/program.h"

/* Maps the program into the fresh memory of task->mm, builds its stack and sets its registers. */
SUSPENDS int program_load(struct task *task, const struct program *program,
			  const struct fresh_layout *fresh);

/* What is added to the addresses of a relocatable interpreter. */
uint64_t load_interpreter_bias(const struct elf_image *image, const struct fresh_layout *fresh);
