/* The sentry's table of system calls, as far as the other programs need it: names, and how far
 * each is supported. sentry/syscall/table.c answers these from its rows. It holds no handler, and
 * is the one file of the sentry that they link. */
#pragma once

#include "base/error.h"

enum {
	SYSCALL_LIMIT = 512
};

enum syscall_support {
	SYSCALL_FULL,
	SYSCALL_PARTIAL,
	SYSCALL_REFUSED
};

struct syscall_summary {
	const char *name; /* NULL for a number that has no row */
	enum syscall_support support;
	const char *note; /* what is missing, or why it is refused; else NULL */
};

struct syscall_summary syscall_summarise(int number);

/* Returns the call's number, or -EINVAL with the nearest right spelling. */
int syscall_parse(const char *name, struct error *error);
