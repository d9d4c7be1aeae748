/* The one table of system calls. Its rows, in table/, drive dispatch, the lanes, audit decoding,
 * `picket syscalls` and the manual. A number with no row gets ENOSYS.
 *
 *	SYSCALL(pread64, FULL, AUDIT_IO, ARGS(FD(fd), OUT(buf), SIZE(len), OFFSET(pos)))
 *	SYSCALL(msync, PARTIAL("what is missing"), AUDIT_MEMORY, ARGS(...))
 *	SYSCALL(getpid, FULL, AUDIT_QUERY, ARGS())
 *	REFUSED(bpf, "why")
 *
 * A SYSCALL row declares its handler, in syscall/handlers.h:
 *
 *	long sys_pread64(struct task *task, int fd, uaddr_t buf, size_t len, int64_t pos);
 *
 * syscall/rows.h lists the kinds of argument and their C types.
 *
 * A call takes the ptrace lane, unless its row goes on to give it a faster route:
 *
 *	NOTIFIED	The guests' filter notifies it by its own number. A sentry that is taken
 *over could then have the host run it, so it must be one that the sentry may make. CARRIED
 *The stub carries it. That gains nothing for a call that needs the registers. CARRIED_OFTEN	The
 *same, and its sites are patched first when room is short. TAKES(argument, type),
 *TAKES_ARRAY(argument, type, count), TAKES_TEXT(argument) GIVES(argument, type),
 *GIVES_ARRAY(argument, type, count) A mailbox carries this one input and this one output with the
 *call. They only save time: whatever else the handler copies goes by the host. */
#pragma once

#include "platform/thread.h"
#include "protocol/syscalls.h"

/* What a call does. Level `effects` records the classes from AUDIT_PROCESS on. */
enum syscall_class {
	AUDIT_QUERY, /* reads or sets the caller's own state, or waits */
	AUDIT_IO, /* moves data through a descriptor */
	AUDIT_MEMORY,
	AUDIT_PROCESS, /* clone, exec, exit, signals to others, changes of identity */
	AUDIT_OPEN,
	AUDIT_CHANGE, /* changes a file's name, size or attributes */
	AUDIT_NETWORK,
};

enum argument_kind {
	ARGUMENT_NONE, /* ends the list */
	ARGUMENT_INT,
	ARGUMENT_UINT,
	ARGUMENT_LONG,
	ARGUMENT_ULONG,
	ARGUMENT_HEX,
	ARGUMENT_FD,
	ARGUMENT_MODE,
	ARGUMENT_SIGNAL,
	ARGUMENT_FLAGS, /* `names` says which set of bits */
	ARGUMENT_CHOICE, /* `names` says which set of values */
	ARGUMENT_POINTER,
	ARGUMENT_PATH,
	ARGUMENT_STRING,
	ARGUMENT_STRINGS, /* a list that ends in NULL, as argv */
	ARGUMENT_SOCKADDR, /* the next argument is its length */
	ARGUMENT_STRUCT, /* `names` says which struct it points to */
};

struct syscall_argument {
	enum argument_kind kind;
	const char *name;
	const char *names;
};

struct syscall {
	const char *name;
	enum syscall_support support;
	const char *note; /* what is missing, or why it is refused */
	enum syscall_class audit_class;
	struct syscall_argument arguments[CALL_ARGS + 1];
};

/* NULL for a number that has no row. */
const struct syscall *syscall_by_number(int64_t number);
