/* Guest text made safe to look at. Whatever a terminal or a browser would act on, hide or reorder
 * is spelled out as an escape instead. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

void visible_add(struct buffer *out, const char *text, size_t size);
void visible_add_text(struct buffer *out, const char *text);

/* In double quotes. */
void visible_add_quoted(struct buffer *out, const char *text, size_t size);

/* The inside of a JSON string that means the same text. A byte that is not UTF-8 becomes one of
 * U+DC80 to U+DCFF, as in Python's file names. */
void visible_add_json(struct buffer *out, const char *text);

/* Prints text that is visible already, as HTML content or as a quoted attribute. */
void visible_print_html(FILE *out, const char *text);
