/* Telling text from other bytes. */
#pragma once

#include "base/buffer.h"

/* Decodes the first character of `size` bytes, at least one. Returns its length, or 0 if they
 * do not start with valid UTF-8: overlong forms and surrogates are not. */
size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *character);

/* Appends the bytes, with U+FFFD for each that is not part of a character. Returns whether all
 * were. */
bool utf8_repair(struct buffer *out, const char *bytes, size_t size);
