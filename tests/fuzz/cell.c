/* The input is what a guest's interpreter prints, in pieces whose size its first byte gives, and by
 * turns on each stream. What comes out must be whole lines of printable ASCII. */
#include "serve/code/cell.h"

#include "base/auto.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(cell_fini) struct cell cell = { .mark = "0123456789abcdef" };
	const struct buffer *lines = &cell.lines;
	size_t step = size && data[0] ? data[0] : size;

	for (size_t at = 1; at < size; at += step) {
		for (int stream = 0; stream < CELL_STREAM_COUNT; stream++)
			cell_feed(&cell, stream, (const char *)data + at, MIN(step, size - at));
		cell_flush(&cell);
		if (cell_has_text(&cell))
			abort();
	}
	cell_fail(&cell, "Error", cell.complaint.data ?: "");
	for (size_t i = 0; i < lines->size; i++)
		if ((lines->data[i] < ' ' && lines->data[i] != '\n') || lines->data[i] > '~')
			abort();
	if (lines->failed || lines->data[lines->size - 1] != '\n')
		abort();
	return 0;
}
