/* Drives the line discipline with any order of keystrokes, output, reads and settings. */
#include <stdlib.h>
#include <string.h>

#include "fs/tty/ldisc.h"

enum step {
	STEP_TYPE,
	STEP_FLOOD,
	STEP_PRINT,
	STEP_READ,
	STEP_CONFIGURE,
	STEP_COUNT,
};

#define FLOOD_REPEATS 64

static size_t emitted;

static void count_output(struct ldisc *ldisc, const uint8_t *bytes, size_t count)
{
	emitted += count;
}

static void ignore_signal(struct ldisc *ldisc, int signal, bool keep)
{
}

static void ignore_flow(struct ldisc *ldisc, bool stop)
{
}

static void print(struct ldisc *ldisc, const uint8_t *bytes, size_t count)
{
	emitted = 0;
	ldisc_transmit(ldisc, bytes, count, count);
	if (emitted > count)
		abort();
}

static void read_some(struct ldisc *ldisc, size_t size)
{
	uint8_t bytes[UINT8_MAX];
	size_t span;
	size_t count = ldisc_peek(ldisc, bytes, size, &span);

	if (count > size || span < count || span > count + 1)
		abort();
	ldisc_consume(ldisc, span);
}

static void configure(struct ldisc *ldisc, const uint8_t *bytes, size_t count)
{
	struct termios2 termios = ldisc->state.termios;

	memcpy(&termios, bytes, count < sizeof(termios) ? count : sizeof(termios));
	ldisc_configure(ldisc, &termios);
}

static void take_step(struct ldisc *ldisc, enum step step, const uint8_t *bytes, size_t count)
{
	if (step == STEP_PRINT)
		print(ldisc, bytes, count);
	else if (step == STEP_READ)
		read_some(ldisc, count);
	else if (step == STEP_CONFIGURE)
		configure(ldisc, bytes, count);
	else
		for (int i = step == STEP_FLOOD ? FLOOD_REPEATS : 1; i > 0; i--)
			ldisc_receive(ldisc, bytes, count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct ldisc_ops ops = { count_output, ignore_signal, ignore_flow };
	struct ldisc ldisc;

	ldisc_init(&ldisc, &ops);
	for (size_t at = 0; at + 2 <= size && at + 2 + data[at + 1] <= size;
	     at += 2 + data[at + 1]) {
		take_step(&ldisc, data[at] % STEP_COUNT, data + at + 2, data[at + 1]);
		if (!ldisc_state_is_valid(&ldisc.state))
			abort();
	}
	return 0;
}
