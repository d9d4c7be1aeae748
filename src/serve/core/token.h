/* Ids, tokens and keys: random text that nobody can guess. */
#pragma once

#include "base/error.h"

#define ID_SIZE 33 /* 128 bits */
#define TOKEN_SIZE 65

/* Fills `text` with lower-case hexadecimal digits, and a terminator. */
int token_make(char *text, size_t size, struct error *error);

/* Whether `text` could have come from token_make(). */
bool token_is_well_formed(const char *text, size_t size);

/* Takes a time that tells nothing of `secret`. `offered` may be NULL. */
bool token_matches(const char *secret, const char *offered);
