#include "serve/code/cell.h"

#include "base/clock.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <limits.h>

#define FRAME_START '\x1e'
#define FRAME_HEAD_SIZE CELL_MARK_SIZE /* the start and the mark */
#define TEXT_MAX (64 * KIB)
#define COMPLAINT_MAX 500

enum {
	REPLACEMENT = 0xfffd,
	UTF8_LENGTH_MAX = 4,
	UTF8_FIRST_LEAD = 0xc2,
	PLANE_SIZE = 0x10000,
	HIGH_SURROGATE = 0xd800,
	LOW_SURROGATE = 0xdc00,
	SURROGATE_RANGE = 0x400,
};

static bool is_printable(uint32_t character)
{
	return character >= ' ' && character <= '~';
}

static void add_character(struct buffer *out, uint32_t character)
{
	if (character == '"' || character == '\\' || character == '\n')
		buffer_add(out, (char[]){ '\\', character == '\n' ? 'n' : (char)character }, 2);
	else if (is_printable(character))
		buffer_add(out, &(char){ (char)character }, 1);
	else if (character < PLANE_SIZE)
		buffer_printf(out, "\\u%04x", character);
	else
		buffer_printf(out, "\\u%04x\\u%04x",
			      HIGH_SURROGATE + (character - PLANE_SIZE) / SURROGATE_RANGE,
			      LOW_SURROGATE + character % SURROGATE_RANGE);
}

static void add_string(struct buffer *out, const char *text, size_t size)
{
	buffer_add_text(out, "\"");
	for (size_t at = 0, length; at < size; at += length ?: 1) {
		uint32_t character = REPLACEMENT;

		length = utf8_decode((const uint8_t *)text + at, size - at, &character);
		add_character(out, character);
	}
	buffer_add_text(out, "\"");
}

/* How much of the text is sure not to end within a character. */
static size_t whole_size(const struct buffer *text)
{
	uint32_t character;

	for (size_t back = 1; back < UTF8_LENGTH_MAX && back <= text->size; back++) {
		const uint8_t *start = (const uint8_t *)text->data + (text->size - back);

		if (*start <= '~' || *start >= UTF8_FIRST_LEAD)
			return text->size - (utf8_decode(start, back, &character) ? 0 : back);
	}
	return text->size;
}

static size_t flushable_size(const struct cell_stream *stream)
{
	return stream->phase == CELL_ENDED || !stream->text.size ? stream->text.size
								 : whole_size(&stream->text);
}

bool cell_has_text(const struct cell *cell)
{
	return flushable_size(&cell->streams[CELL_STDOUT]) ||
	       flushable_size(&cell->streams[CELL_STDERR]);
}

void cell_flush(struct cell *cell)
{
	for (int i = 0; i < CELL_STREAM_COUNT; i++) {
		struct buffer *text = &cell->streams[i].text;
		size_t size = flushable_size(&cell->streams[i]);

		cell->lines.failed |= text->failed;
		if (!size)
			continue;
		buffer_printf(&cell->lines, "{\"type\":\"%s\",\"timestamp\":%" PRId64 ",\"text\":",
			      i == CELL_STDOUT ? "stdout" : "stderr", clock_read(CLOCK_REALTIME));
		add_string(&cell->lines, text->data, size);
		buffer_add_text(&cell->lines, "}\n");
		buffer_consume(text, size);
	}
}

void cell_fail(struct cell *cell, const char *name, const char *text)
{
	cell_flush(cell);
	buffer_printf(&cell->lines,
		      "{\"type\":\"error\",\"name\":\"%s\",\"traceback\":\"\",\"value\":", name);
	add_string(&cell->lines, text, strlen(text));
	buffer_add_text(&cell->lines, "}\n");
}

static void take_text(struct cell *cell, int index, const char *bytes, size_t size)
{
	struct cell_stream *stream = &cell->streams[index];

	if (stream->phase == CELL_READY)
		buffer_add(&stream->text, bytes, size);
	if (stream->text.size > TEXT_MAX)
		cell_flush(cell);
	if (stream->phase == CELL_AWAITED && index == CELL_STDERR)
		buffer_add(&cell->complaint, bytes, size);
	if (cell->complaint.size > COMPLAINT_MAX)
		buffer_consume(&cell->complaint, cell->complaint.size - COMPLAINT_MAX);
}

static void finish_event(struct cell *cell)
{
	cell_flush(cell);
	if (cell->event.failed) {
		cell_fail(cell, "ResultTooLarge",
			  "a result is over 16 MiB long; write it to a file");
	} else if (cell->event.size) {
		buffer_add(&cell->lines, cell->event.data, cell->event.size);
		buffer_add_text(&cell->lines, "\n");
	}
	buffer_clear(&cell->event);
}

static void take_frame(struct cell *cell, struct cell_stream *stream, char kind, const char *body,
		       size_t size)
{
	cell->event.limit = CELL_EVENT_MAX;
	if (kind == '^' && stream->phase == CELL_AWAITED)
		stream->phase = CELL_READY;
	if (stream->phase != CELL_READY)
		return;
	if (kind == '<')
		buffer_clear(&cell->event);
	if (kind == '<' || kind == '+')
		buffer_add(&cell->event, body, size);
	if (kind == '>')
		finish_event(cell);
	if (kind == '$')
		stream->phase = CELL_ENDED;
}

/* For bytes that begin with FRAME_START: the frame's size, 0 if they are none, or SIZE_MAX if only
 * more bytes can tell. */
static size_t measure_frame(const struct cell *cell, const char *bytes, size_t size)
{
	if (memcmp(bytes + 1, cell->mark, MIN(size, FRAME_HEAD_SIZE) - 1) != 0)
		return 0;
	for (size_t at = FRAME_HEAD_SIZE; at < MIN(size, PIPE_BUF); at++)
		if (!is_printable((uint8_t)bytes[at]))
			return bytes[at] == '\n' && at > FRAME_HEAD_SIZE ? at + 1 : 0;
	return size < PIPE_BUF ? SIZE_MAX : 0;
}

void cell_feed(struct cell *cell, int index, const char *bytes, size_t size)
{
	struct cell_stream *stream = &cell->streams[index];
	struct buffer *unsure = &stream->unsure;
	size_t at = 0;

	buffer_add(unsure, bytes, size);
	cell->lines.failed |= unsure->failed;
	for (size_t length; at < unsure->size; at += length) {
		const char *rest = unsure->data + at;
		size_t left = unsure->size - at;

		length = *rest == FRAME_START ? measure_frame(cell, rest, left) : 0;
		if (length == SIZE_MAX)
			break;
		if (length) {
			take_frame(cell, stream, rest[FRAME_HEAD_SIZE], rest + FRAME_HEAD_SIZE + 1,
				   length - FRAME_HEAD_SIZE - 2);
			continue;
		}

		const char *next = memchr(rest + 1, FRAME_START, left - 1);

		length = next ? (size_t)(next - rest) : left;
		take_text(cell, index, rest, length);
	}
	if (at)
		buffer_consume(unsure, at);
}

enum cell_phase cell_phase(const struct cell *cell)
{
	return MIN(cell->streams[CELL_STDOUT].phase, cell->streams[CELL_STDERR].phase);
}

void cell_fini(struct cell *cell)
{
	for (int i = 0; i < CELL_STREAM_COUNT; i++) {
		buffer_fini(&cell->streams[i].unsure);
		buffer_fini(&cell->streams[i].text);
	}
	buffer_fini(&cell->event);
	buffer_fini(&cell->complaint);
	buffer_fini(&cell->lines);
}
