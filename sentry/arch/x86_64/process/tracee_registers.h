/* A stopped tracee's registers, as its tracer `task` reads and writes them. */
#pragma once

#include "process/tracee.h"

/* PTRACE_PEEKUSER and PTRACE_POKEUSER. */
long tracee_access_user_area(struct task *task, struct tracee *tracee, bool write, uint64_t offset,
			     uint64_t data);

/* Moves up to *size bytes of the register set that an NT_* type names, and stores how many. */
long tracee_access_set(struct task *task, struct tracee *tracee, bool write, uint64_t type,
		       uaddr_t buffer, size_t *size);
