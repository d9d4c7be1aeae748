#include "syscall/table.h"

#include <errno.h>
#include <string.h>

#include "base/spelling.h"

#define ROW_DESCRIBE(index, kind, type, convert, name, names) [index] = { kind, #name, names },

static const struct syscall table[SYSCALL_LIMIT] = {
#define SYSCALL(name, support, class, arguments, ...) \
	[__NR_##name] = { #name,                      \
			  ROW_OPEN support,           \
			  class,                      \
			  { ROW_EACH(ROW_DESCRIBE, arguments)[CALL_ARGS] = { ARGUMENT_NONE } } },
#define REFUSED(call, reason, ...) \
	[__NR_##call] = { .name = #call, .support = SYSCALL_REFUSED, .note = (reason) },
#include "syscall/rows.h"
};

const struct syscall *syscall_by_number(int64_t number)
{
	return number >= 0 && number < SYSCALL_LIMIT && table[number].name ? &table[number] : NULL;
}

struct syscall_summary syscall_summarise(int number)
{
	const struct syscall *row = syscall_by_number(number);

	return row ? (struct syscall_summary){ row->name, row->support, row->note }
		   : (struct syscall_summary){ 0 };
}

int syscall_parse(const char *name, struct error *error)
{
	struct spelling guess = { .typed = name };

	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (table[number].name && strcmp(table[number].name, name) == 0)
			return number;
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (table[number].name)
			spelling_consider(&guess, table[number].name);
	return error_set(error, -EINVAL, "%s: no such call%s", name,
			 *spelling_hint(&guess) ? guess.hint : "; see `picket syscalls`");
}
