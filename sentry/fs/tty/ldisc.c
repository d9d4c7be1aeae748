/* The line discipline, in three parts: output processing, echo and editing, and input.
 *
 * The input queue is a ring with one mark bit per byte. In canonical mode a marked byte ends a
 * line; the end-of-file key is stored as a marked NUL, which ends a read without being part of
 * it. Outside canonical mode there are no marks, and every byte is readable at once. */
#include "fs/tty/ldisc.h"

#include <signal.h>
#include <string.h>

#define CONTROL(letter) ((letter) ^ 0x40)
#define DELETE 0x7f
#define DISABLED 0 /* _POSIX_VDISABLE */
#define EOF_MARK 0
#define PARITY_MARK 0xff
#define SEVEN_BITS 0x7f
#define TAB_WIDTH 8
#define DEFAULT_SPEED 38400

static bool is_control(uint8_t c)
{
	return c < ' ' || c == DELETE;
}

static bool is_lower(uint8_t c)
{
	return c >= 'a' && c <= 'z';
}

static bool is_upper(uint8_t c)
{
	return c >= 'A' && c <= 'Z';
}

static bool is_word(uint8_t c)
{
	return is_lower(c) || is_upper(c) || (c >= '0' && c <= '9') || c == '_' || c > DELETE;
}

static bool is_continuation(const struct ldisc_state *state, uint8_t c)
{
	return (state->termios.c_iflag & IUTF8) && (c & 0xc0) == 0x80;
}

static bool is_key(const struct ldisc_state *state, uint8_t c, int key)
{
	return c != DISABLED && c == state->termios.c_cc[key];
}

static bool has_local(const struct ldisc_state *state, tcflag_t flags)
{
	return (state->termios.c_lflag & flags) == flags;
}

static uint8_t byte_at(const struct ldisc_state *state, uint32_t position)
{
	return state->input[position % LDISC_INPUT_SIZE];
}

static bool is_marked(const struct ldisc_state *state, uint32_t position)
{
	position %= LDISC_INPUT_SIZE;
	return state->ends_line[position / 8] & (1u << position % 8);
}

static void set_mark(struct ldisc_state *state, uint32_t position, bool marked)
{
	position %= LDISC_INPUT_SIZE;
	state->ends_line[position / 8] &= ~(1u << position % 8);
	state->ends_line[position / 8] |= (unsigned)marked << position % 8;
}

static bool is_eof_mark(const struct ldisc_state *state, uint32_t position)
{
	return is_marked(state, position) && byte_at(state, position) == EOF_MARK;
}

/* Output processing. */

static size_t process_newline(struct ldisc_state *state, uint8_t *out)
{
	size_t count = 0;

	if (state->termios.c_oflag & (ONLRET | ONLCR))
		state->column = 0;
	if (state->termios.c_oflag & ONLCR)
		out[count++] = '\r';
	out[count++] = '\n';
	state->line_column = state->column;
	return count;
}

static size_t process_return(struct ldisc_state *state, uint8_t *out)
{
	tcflag_t flags = state->termios.c_oflag;

	if ((flags & ONOCR) && state->column == 0)
		return 0;
	if (!(flags & OCRNL) || (flags & ONLRET))
		state->line_column = state->column = 0;
	out[0] = flags & OCRNL ? '\n' : '\r';
	return 1;
}

static size_t process_tab(struct ldisc_state *state, uint8_t *out)
{
	size_t width = TAB_WIDTH - state->column % TAB_WIDTH;

	state->column += width;
	if ((state->termios.c_oflag & TABDLY) != XTABS)
		return 1;
	memset(out, ' ', width);
	return width;
}

/* Writes at most LDISC_EXPANSION_MAX bytes to `out`, and follows the cursor. */
static size_t process_output(struct ldisc_state *state, uint8_t c, uint8_t *out)
{
	out[0] = c;
	if (!(state->termios.c_oflag & OPOST))
		return 1;
	if (c == '\n')
		return process_newline(state, out);
	if (c == '\r')
		return process_return(state, out);
	if (c == '\t')
		return process_tab(state, out);
	if (c == '\b' && state->column > 0)
		state->column--;
	if (!is_control(c) && !is_continuation(state, c))
		state->column++;
	if ((state->termios.c_oflag & OLCUC) && is_lower(c))
		out[0] = c - 'a' + 'A';
	return 1;
}

size_t ldisc_transmit(struct ldisc *ldisc, const uint8_t *bytes, size_t count, size_t room)
{
	uint8_t batch[1024];
	size_t taken = 0;
	size_t used = 0;

	while (taken < count && room >= LDISC_EXPANSION_MAX) {
		size_t made = process_output(&ldisc->state, bytes[taken++], batch + used);

		used += made;
		room -= made;
		if (used + LDISC_EXPANSION_MAX > sizeof(batch)) {
			ldisc->ops->emit(ldisc, batch, used);
			used = 0;
		}
	}
	if (used)
		ldisc->ops->emit(ldisc, batch, used);
	return taken;
}

/* Echo and editing. */

static void echo_plain(struct ldisc *ldisc, uint8_t c)
{
	ldisc_transmit(ldisc, &c, 1, LDISC_EXPANSION_MAX);
}

static void echo_text(struct ldisc *ldisc, const char *text)
{
	while (*text)
		echo_plain(ldisc, *text++);
}

static bool echoes_with_caret(const struct ldisc_state *state, uint8_t c)
{
	return has_local(state, ECHOCTL) && is_control(c) && c != '\t';
}

static void echo(struct ldisc *ldisc, uint8_t c)
{
	if (!echoes_with_caret(&ldisc->state, c)) {
		echo_plain(ldisc, c);
		return;
	}
	const uint8_t pair[] = { '^', CONTROL(c) };

	ldisc->ops->emit(ldisc, pair, sizeof(pair));
	ldisc->state.column += sizeof(pair);
}

static void finish_erasing(struct ldisc *ldisc)
{
	if (ldisc->state.erasing)
		echo_plain(ldisc, '/');
	ldisc->state.erasing = false;
}

/* The columns that a tab took, which was typed at `head`. */
static unsigned erased_tab_width(const struct ldisc_state *state)
{
	unsigned columns = 0;

	for (uint32_t at = state->head; at != state->line; at--) {
		uint8_t c = byte_at(state, at - 1);

		if (c == '\t')
			return TAB_WIDTH - columns % TAB_WIDTH;
		if (echoes_with_caret(state, c))
			columns += 2;
		else if (!is_control(c) && !is_continuation(state, c))
			columns++;
	}
	return TAB_WIDTH - (columns + state->line_column) % TAB_WIDTH;
}

/* Shows that the character of `length` bytes at `head` has gone. */
static void echo_erasure(struct ldisc *ldisc, int key, uint32_t length)
{
	struct ldisc_state *state = &ldisc->state;
	uint8_t c = byte_at(state, state->head);

	if (has_local(state, ECHOPRT)) {
		if (!state->erasing)
			echo_plain(ldisc, '\\');
		state->erasing = true;
		for (uint32_t i = 0; i < length; i++)
			echo(ldisc, byte_at(state, state->head + i));
	} else if (key == VERASE && !has_local(state, ECHOE)) {
		echo(ldisc, state->termios.c_cc[VERASE]);
	} else if (c == '\t') {
		for (unsigned width = erased_tab_width(state); width > 0; width--)
			echo_plain(ldisc, '\b');
	} else if (echoes_with_caret(state, c)) {
		echo_text(ldisc, "\b \b\b \b");
	} else if (!is_control(c)) {
		echo_text(ldisc, "\b \b");
	}
}

/* The length of the edited line's last character; 0 if there is no whole one. */
static uint32_t last_character_length(const struct ldisc_state *state)
{
	for (uint32_t at = state->head; at != state->line; at--)
		if (!is_continuation(state, byte_at(state, at - 1)))
			return state->head - at + 1;
	return 0;
}

static void kill_line_unseen(struct ldisc *ldisc)
{
	struct ldisc_state *state = &ldisc->state;

	state->head = state->line;
	if (!has_local(state, ECHO))
		return;
	finish_erasing(ldisc);
	echo(ldisc, state->termios.c_cc[VKILL]);
	if (has_local(state, ECHOK))
		echo_plain(ldisc, '\n');
}

/* `key` is VERASE, VWERASE or VKILL. */
static void erase(struct ldisc *ldisc, int key)
{
	struct ldisc_state *state = &ldisc->state;
	bool in_word = false;
	uint32_t length;

	if (state->head == state->line)
		return;
	if (key == VKILL && !has_local(state, ECHO | ECHOK | ECHOKE | ECHOE)) {
		kill_line_unseen(ldisc);
		return;
	}
	while ((length = last_character_length(state))) {
		bool word = is_word(byte_at(state, state->head - length));

		if (key == VWERASE && in_word && !word)
			break;
		in_word = word;
		state->head -= length;
		if (has_local(state, ECHO))
			echo_erasure(ldisc, key, length);
		if (key == VERASE)
			break;
	}
	if (state->head == state->line && has_local(state, ECHO))
		finish_erasing(ldisc);
}

static void reprint(struct ldisc *ldisc, uint8_t key)
{
	finish_erasing(ldisc);
	echo(ldisc, key);
	echo_plain(ldisc, '\n');
	for (uint32_t at = ldisc->state.line; at != ldisc->state.head; at++)
		echo(ldisc, byte_at(&ldisc->state, at));
}

/* Input. */

static void store(struct ldisc *ldisc, uint8_t c, bool ends_line)
{
	struct ldisc_state *state = &ldisc->state;

	/* The last place is kept for the end of a line, so that an overlong one can be entered. */
	if (state->head - state->tail >= LDISC_INPUT_SIZE - !ends_line)
		return;
	state->input[state->head % LDISC_INPUT_SIZE] = c;
	set_mark(state, state->head++, ends_line);
	if (ends_line || !ldisc_is_canonical(ldisc))
		state->line = state->head;
}

static void accept_character(struct ldisc *ldisc, uint8_t c, bool ends_line)
{
	struct ldisc_state *state = &ldisc->state;

	if (has_local(state, ECHO)) {
		finish_erasing(ldisc);
		if (state->head == state->line)
			state->line_column = state->column;
		echo(ldisc, c);
	}
	if (c == PARITY_MARK && (state->termios.c_iflag & PARMRK))
		store(ldisc, c, false);
	store(ldisc, c, ends_line);
}

static void accept_newline(struct ldisc *ldisc)
{
	bool canonical = ldisc_is_canonical(ldisc);

	if (has_local(&ldisc->state, ECHO) || (canonical && has_local(&ldisc->state, ECHONL)))
		echo_plain(ldisc, '\n');
	store(ldisc, '\n', canonical);
}

static void begin_literal(struct ldisc *ldisc)
{
	ldisc->state.literal_next = true;
	if (has_local(&ldisc->state, ECHO))
		finish_erasing(ldisc);
	if (has_local(&ldisc->state, ECHO | ECHOCTL))
		echo_text(ldisc, "^\b");
}

static void receive_canonical(struct ldisc *ldisc, uint8_t c)
{
	const struct ldisc_state *state = &ldisc->state;
	bool extended = has_local(state, IEXTEN);

	if (is_key(state, c, VERASE))
		erase(ldisc, VERASE);
	else if (extended && is_key(state, c, VWERASE))
		erase(ldisc, VWERASE);
	else if (is_key(state, c, VKILL))
		erase(ldisc, VKILL);
	else if (extended && is_key(state, c, VLNEXT))
		begin_literal(ldisc);
	else if (extended && has_local(state, ECHO) && is_key(state, c, VREPRINT))
		reprint(ldisc, c);
	else if (c == '\n')
		accept_newline(ldisc);
	else if (is_key(state, c, VEOF))
		store(ldisc, EOF_MARK, true);
	else
		accept_character(ldisc, c,
				 is_key(state, c, VEOL) || (extended && is_key(state, c, VEOL2)));
}

static int signal_of_key(const struct ldisc_state *state, uint8_t c)
{
	if (!has_local(state, ISIG))
		return 0;
	if (is_key(state, c, VINTR))
		return SIGINT;
	if (is_key(state, c, VQUIT))
		return SIGQUIT;
	return is_key(state, c, VSUSP) ? SIGTSTP : 0;
}

/* Acts on the keys that are commands to the terminal, and says whether `c` was one. */
static bool receive_command(struct ldisc *ldisc, uint8_t c)
{
	const struct ldisc_state *state = &ldisc->state;
	bool flow_control = state->termios.c_iflag & IXON;
	int signal = signal_of_key(state, c);

	if (flow_control && (is_key(state, c, VSTART) || is_key(state, c, VSTOP))) {
		ldisc->ops->flow(ldisc, !is_key(state, c, VSTART));
		return true;
	}
	if (flow_control && (signal || (state->termios.c_iflag & IXANY)))
		ldisc->ops->flow(ldisc, false);
	if (!signal)
		return false;
	if (!has_local(state, NOFLSH))
		ldisc_flush_input(ldisc);
	ldisc->ops->interrupt(ldisc, signal, has_local(state, NOFLSH));
	if (has_local(state, ECHO))
		echo(ldisc, c);
	return true;
}

static void receive_translated(struct ldisc *ldisc, uint8_t c)
{
	tcflag_t flags = ldisc->state.termios.c_iflag;
	bool made_newline = c == '\r' && (flags & ICRNL);

	if (c == '\r' && (flags & IGNCR))
		return;
	if (made_newline)
		c = '\n';
	else if (c == '\n' && (flags & INLCR))
		c = '\r';

	if (ldisc_is_canonical(ldisc))
		receive_canonical(ldisc, c);
	else if (made_newline)
		accept_newline(ldisc);
	else
		accept_character(ldisc, c, false);
}

static void receive_byte(struct ldisc *ldisc, uint8_t c)
{
	struct ldisc_state *state = &ldisc->state;

	if (state->termios.c_iflag & ISTRIP)
		c &= SEVEN_BITS;
	if ((state->termios.c_iflag & IUCLC) && has_local(state, IEXTEN) && is_upper(c))
		c = c - 'A' + 'a';

	if (has_local(state, EXTPROC)) {
		store(ldisc, c, false);
	} else if (state->literal_next) {
		state->literal_next = false;
		accept_character(ldisc, c, false);
	} else if (!receive_command(ldisc, c)) {
		receive_translated(ldisc, c);
	}
}

/* A queue that one unfinished line fills goes on taking keys, or it could never be edited. */
static bool has_room(const struct ldisc_state *state)
{
	return state->head - state->tail < LDISC_INPUT_SIZE - 1 || state->tail == state->line;
}

size_t ldisc_receive(struct ldisc *ldisc, const uint8_t *bytes, size_t count)
{
	size_t taken = 0;

	while (taken < count && has_room(&ldisc->state))
		receive_byte(ldisc, bytes[taken++]);
	return taken;
}

bool ldisc_has_input(const struct ldisc *ldisc)
{
	return ldisc->state.tail != ldisc->state.line;
}

size_t ldisc_input_count(const struct ldisc *ldisc)
{
	size_t count = 0;

	for (uint32_t at = ldisc->state.tail; at != ldisc->state.line; at++)
		count += !is_eof_mark(&ldisc->state, at);
	return count;
}

size_t ldisc_peek(const struct ldisc *ldisc, uint8_t *bytes, size_t size, size_t *span)
{
	const struct ldisc_state *state = &ldisc->state;
	uint32_t at = state->tail;
	size_t count = 0;

	while (at != state->line) {
		if (is_eof_mark(state, at)) {
			at++;
			break;
		}
		if (count == size)
			break;
		bytes[count++] = byte_at(state, at);
		if (is_marked(state, at++))
			break;
	}
	*span = at - state->tail;
	return count;
}

void ldisc_consume(struct ldisc *ldisc, size_t span)
{
	ldisc->state.tail += span;
}

void ldisc_flush_input(struct ldisc *ldisc)
{
	struct ldisc_state *state = &ldisc->state;

	state->tail = state->line = state->head;
	state->literal_next = state->erasing = false;
}

void ldisc_configure(struct ldisc *ldisc, const struct termios2 *termios)
{
	struct ldisc_state *state = &ldisc->state;
	bool was_canonical = ldisc_is_canonical(ldisc);

	state->termios = *termios;
	if (was_canonical == ldisc_is_canonical(ldisc))
		return;

	/* Whatever was typed becomes readable: as plain bytes, or as one finished line. */
	memset(state->ends_line, 0, sizeof(state->ends_line));
	state->line = state->head;
	state->literal_next = state->erasing = false;
	if (!was_canonical && state->head != state->tail)
		set_mark(state, state->head - 1, true);
}

bool ldisc_state_is_valid(const struct ldisc_state *state)
{
	uint32_t queued = state->head - state->tail;

	return queued <= LDISC_INPUT_SIZE && state->line - state->tail <= queued;
}

void ldisc_init(struct ldisc *ldisc, const struct ldisc_ops *ops)
{
	static const struct termios2 defaults = {
		.c_iflag = ICRNL | IXON,
		.c_oflag = OPOST | ONLCR,
		.c_cflag = B38400 | CS8 | CREAD,
		.c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
		.c_cc = {
			[VINTR] = CONTROL('C'),
			[VQUIT] = CONTROL('\\'),
			[VERASE] = DELETE,
			[VKILL] = CONTROL('U'),
			[VEOF] = CONTROL('D'),
			[VMIN] = 1,
			[VSTART] = CONTROL('Q'),
			[VSTOP] = CONTROL('S'),
			[VSUSP] = CONTROL('Z'),
			[VREPRINT] = CONTROL('R'),
			[VDISCARD] = CONTROL('O'),
			[VWERASE] = CONTROL('W'),
			[VLNEXT] = CONTROL('V'),
		},
		.c_ispeed = DEFAULT_SPEED,
		.c_ospeed = DEFAULT_SPEED,
	};

	*ldisc = (struct ldisc){ .ops = ops, .state.termios = defaults };
}
