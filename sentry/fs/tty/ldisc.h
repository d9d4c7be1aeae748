/* The line discipline: what a terminal does to bytes, as termios(3) describes it.
 *
 * This is a pure state machine. It knows no task, signal or wait queue, so that it can be tested
 * and fuzzed alone. Keystrokes go in through ldisc_receive() and wait in `input` for a reader;
 * a program's output and the echo go through output processing to the `emit` callback. */
#pragma once

#include <asm/termbits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LDISC_INPUT_SIZE 4096u

/* The most bytes that ldisc_transmit() emits for one: a tab, expanded. */
#define LDISC_EXPANSION_MAX 8

struct ldisc;

struct ldisc_ops {
	/* Sends bytes to the screen. What does not fit is the callee's to drop. */
	void (*emit)(struct ldisc *ldisc, const uint8_t *bytes, size_t count);
	/* A signal key was typed; unless `keep`, queued output is to be thrown away. */
	void (*interrupt)(struct ldisc *ldisc, int signal, bool keep);
	/* The stop or start key was typed. */
	void (*flow)(struct ldisc *ldisc, bool stop);
};

struct ldisc_state {
	struct termios2 termios;

	/* Free-running positions in `input`: tail <= line <= head. Bytes before `line` can be
	 * read; the rest are the line that is being edited. */
	uint32_t tail, line, head;
	uint8_t input[LDISC_INPUT_SIZE];
	uint8_t ends_line[LDISC_INPUT_SIZE / 8];

	uint32_t column; /* of the cursor */
	uint32_t line_column; /* where the echo of the edited line began */
	bool literal_next; /* after VLNEXT */
	bool erasing; /* inside ECHOPRT's \.../ */
};

struct ldisc {
	const struct ldisc_ops *ops;
	struct ldisc_state state;
};

/* Starts with Linux's default settings for a pseudo-terminal. */
void ldisc_init(struct ldisc *ldisc, const struct ldisc_ops *ops);

void ldisc_configure(struct ldisc *ldisc, const struct termios2 *termios);
void ldisc_flush_input(struct ldisc *ldisc);

static inline bool ldisc_is_canonical(const struct ldisc *ldisc)
{
	return (ldisc->state.termios.c_lflag & (ICANON | EXTPROC)) == ICANON;
}

/* Takes keystrokes while there is room for them, and returns how many it took. */
size_t ldisc_receive(struct ldisc *ldisc, const uint8_t *bytes, size_t count);

/* Emits a program's output, at most `room` bytes once processed; returns how many it took. */
size_t ldisc_transmit(struct ldisc *ldisc, const uint8_t *bytes, size_t count, size_t room);

/* Whether a read would return now, perhaps with end-of-file. */
bool ldisc_has_input(const struct ldisc *ldisc);

/* The bytes that reads could return now: FIONREAD. */
size_t ldisc_input_count(const struct ldisc *ldisc);

/* Copies out what one read of `size` bytes returns, and gives its length. Passing `*span` to
 * ldisc_consume() then removes it, with the end-of-file mark that may follow. */
size_t ldisc_peek(const struct ldisc *ldisc, uint8_t *bytes, size_t size, size_t *span);
void ldisc_consume(struct ldisc *ldisc, size_t span);

/* Whether a state from an untrusted source keeps the invariants. */
bool ldisc_state_is_valid(const struct ldisc_state *state);
