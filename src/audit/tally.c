#include "audit/tally.h"

#include <stdlib.h>
#include <string.h>

#include "base/auto.h"
#include "base/utf8.h"

#define CUT_MARK "…"
#define NOTE_GAP ", "

enum {
	NOTE_MAX = 400
};

void tally_init(struct tally *tally)
{
	*tally = (struct tally){ 0 };
	list_init(&tally->rows);
}

void tally_fini(struct tally *tally)
{
	list_for_each_safe(struct tally_row, row, &tally->rows, link) {
		free(row->note);
		free(row);
	}
	hash_fini(&tally->by_text);
}

const char *tally_shorten(struct buffer *text)
{
	if (text->failed || !text->data)
		return "";
	if (text->size > TALLY_TEXT_MAX) {
		size_t cut = TALLY_TEXT_MAX - strlen(CUT_MARK);
		uint32_t character;

		while (cut &&
		       !utf8_decode((uint8_t *)text->data + cut, text->size - cut, &character))
			cut--;
		text->size = cut;
		buffer_add_text(text, CUT_MARK);
	}
	return text->data;
}

static uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text), 0);
}

struct tally_row *tally_find(const struct tally *tally, struct buffer *text)
{
	const char *key = tally_shorten(text);

	hash_for_each_match(struct tally_row, row, &tally->by_text, by_text, hash_text(key))
		if (strcmp(row->text, key) == 0)
			return row;
	return NULL;
}

struct tally_row *tally_row(struct tally *tally, struct buffer *text)
{
	struct tally_row *row = tally_find(tally, text);
	if (row)
		return row;

	const char *key = tally_shorten(text);
	size_t size = strlen(key) + 1;
	row = tally->by_text.count < TALLY_ROWS_MAX ? calloc(1, sizeof(*row) + size) : NULL;
	if (!row) {
		tally->left_out++;
		return NULL;
	}
	memcpy(row->text, key, size);
	hash_add(&tally->by_text, &row->by_text, hash_text(key));
	list_append(&tally->rows, &row->link);
	return row;
}

static bool note_has(const char *note, const char *phrase)
{
	size_t gap = strlen(NOTE_GAP);

	for (const char *at = note; (at = strstr(at, phrase)); at++) {
		const char *end = at + strlen(phrase);

		if ((at == note ||
		     ((size_t)(at - note) >= gap && strncmp(at - gap, NOTE_GAP, gap) == 0)) &&
		    (!*end || strncmp(end, NOTE_GAP, gap) == 0))
			return true;
	}
	return false;
}

void tally_note(struct tally_row *row, const char *phrase)
{
	AUTO(buffer_fini) struct buffer note = { 0 };

	if (!phrase[0] ||
	    (row->note && (note_has(row->note, phrase) || strlen(row->note) > NOTE_MAX)))
		return;
	if (row->note)
		buffer_printf(&note, "%s" NOTE_GAP, row->note);
	buffer_add_text(&note, phrase);

	char *joined = strdup(tally_shorten(&note));
	if (joined) {
		free(row->note);
		row->note = joined;
	}
}

static int compare_rows(const void *a, const void *b)
{
	return strcmp((*(struct tally_row *const *)a)->text, (*(struct tally_row *const *)b)->text);
}

void tally_sort(struct tally *tally)
{
	AUTO(free) struct tally_row **rows = calloc(TALLY_ROWS_MAX, sizeof(struct tally_row *));
	size_t count = 0;

	if (!rows)
		return;
	list_for_each(struct tally_row, row, &tally->rows, link)
		rows[count++] = row;
	qsort(rows, count, sizeof(struct tally_row *), compare_rows);
	list_init(&tally->rows);
	for (size_t i = 0; i < count; i++)
		list_append(&tally->rows, &rows[i]->link);
}
