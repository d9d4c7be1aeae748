#include "compile/routes.h"

#include "platform/route.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "syscall/numbers.h"

#define NOTIFIED .notified = true
#define CARRIED .carriage = CARRY_AT_TIMES
#define CARRIED_OFTEN .carriage = CARRY_OFTEN
#define TAKES(name, type) .buffers.input = STUB_BUFFER(at_##name, -1, sizeof(type))
#define TAKES_ARRAY(name, type, count) \
	.buffers.input = STUB_BUFFER(at_##name, at_##count, sizeof(type))
#define TAKES_TEXT(name) .buffers.input = STUB_BUFFER(at_##name, -1, 0)
#define GIVES(name, type) .buffers.output = STUB_BUFFER(at_##name, -1, sizeof(type))
#define GIVES_ARRAY(name, type, count) \
	.buffers.output = STUB_BUFFER(at_##name, at_##count, sizeof(type))

/* A function for each row that has a route, in whose scope its arguments have their names. */
#define ROW_POSITION(index, kind, type, convert, name, names) at_##name = (index),
#define SYSCALL(name, support, class, arguments, ...)            \
	__VA_OPT__(static struct route route_of_##name(void) {   \
		enum {                                           \
			ROW_EACH(ROW_POSITION, arguments) at_end \
		};                                               \
		return (struct route){ __VA_ARGS__ };            \
	})
#define REFUSED(name, reason, ...) SYSCALL(name, , , (), __VA_ARGS__)
#include "syscall/rows.h"

static struct route (*const rows[STUB_CALLS_MAX])(void) = {
#define SYSCALL(name, support, class, arguments, ...) __VA_OPT__([__NR_##name] = route_of_##name, )
#define REFUSED(name, reason, ...) SYSCALL(name, , , (), __VA_ARGS__)
#include "syscall/rows.h" /* NOLINT(readability-duplicate-include) */
};

struct filter_table routes_notified(void)
{
	static struct filter_rule rules[STUB_CALLS_MAX];
	size_t count = 0;

	for (int number = 0; number < STUB_CALLS_MAX; number++)
		if (rows[number] && rows[number]().notified)
			rules[count++].number = number;
	return (struct filter_table){ rules, count };
}

void routes_print(void)
{
	puts("const struct route routes[STUB_CALLS_MAX] = {");
	for (int number = 0; number < STUB_CALLS_MAX; number++) {
		if (!rows[number])
			continue;

		struct route route = rows[number]();
		printf("\t[%d] = { %d, %d, { %#x, %#x } },\n", number, route.notified,
		       route.carriage, route.buffers.input, route.buffers.output);
	}
	puts("};");
}
