#include "syscall/table.h"

#include <string.h>

#define ROW_DESCRIBE(index, kind, type, convert, name, names) [index] = { kind, #name, names },

static const struct syscall table[SYSCALL_LIMIT] = {
#define SYSCALL(name, support, class, arguments) \
	[__NR_##name] = { #name,                 \
			  ROW_OPEN support,      \
			  class,                 \
			  { ROW_EACH(ROW_DESCRIBE, arguments)[CALL_ARGS] = { ARGUMENT_NONE } } },
#define REFUSED(call, reason) \
	[__NR_##call] = { .name = #call, .support = SYSCALL_REFUSED, .note = (reason) },
#include "syscall/rows.h"
};

const struct syscall *syscall_by_number(int64_t number)
{
	return number >= 0 && number < SYSCALL_LIMIT && table[number].name ? &table[number] : NULL;
}

int syscall_by_name(const char *name)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (table[number].name && strcmp(table[number].name, name) == 0)
			return number;
	return -1;
}
