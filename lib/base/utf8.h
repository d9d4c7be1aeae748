/* Telling text from other bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Decodes the first character of `size` bytes, at least one. Returns its length, or 0 if they
 * do not start with valid UTF-8: overlong forms and surrogates are not. */
size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *character);
