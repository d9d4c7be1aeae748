/* A program that is ready to be run: found, checked, and with its arguments copied. Making one
 * changes nothing, so every error of execve() that the caller can survive comes from here. */
#pragma once

#include "kernel/task.h"
#include "process/elf_image.h"

/* Strings, end to end, each with its NUL. */
struct string_list {
	struct buffer bytes;
	size_t count;
};

struct program_file {
	struct file *file;
	struct elf_image image;
};

/* All zeroes is an empty one. */
struct program {
	struct string_list arguments, environment;
	char *name; /* as the caller gave it: AT_EXECFN */
	char comm[TASK_COMM_SIZE];
	struct program_file main, interpreter; /* the second has no file if the first is static */
	struct cred *cred;
	bool secure;
	bool unreadable; /* by the task that runs it */
	size_t charged;
};

void program_fini(struct program *program);

static inline void program_fini_auto(struct program *program)
{
	program_fini(program);
}

/* Fill in the arguments and the environment, from the guest's lists or the sentry's. */
int program_copy_strings(struct program *program, struct task *task, uaddr_t argv, uaddr_t envp);
int program_set_strings(struct program *program, struct task *task, char *const *argv,
			char *const *envp);

/* The arguments alone, for the audit record of an exec that has failed before it needs them. */
int program_copy_arguments(struct program *program, struct task *task, uaddr_t argv);

/* Takes over `file`, which path_open_exec() gave for `dirfd` and `path`, and follows #! lines and
 * the ELF interpreter. */
SUSPENDS int program_resolve(struct program *program, struct task *task, struct file *file,
			     int dirfd, const char *path);
