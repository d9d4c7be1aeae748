/* The handlers that the table's rows declare. Each runs on the caller's fiber, and returns a
 * result or a negative errno. */
#pragma once

#include "kernel/task.h"

#include <errno.h>

#define ROW_PARAMETER(index, kind, type, convert, name, names) , type name
#define SYSCALL(name, support, class, arguments, ...) \
	SUSPENDS long sys_##name(struct task *task ROW_EACH(ROW_PARAMETER, arguments));
#define REFUSED(name, reason, ...)
#include "syscall/rows.h"
