/* The lengths of the few instructions that the patcher can move or look past. */
#pragma once

#include "base/macro.h"

enum {
	DECODE_LOOK_AHEAD = 16 /* these read up to so many bytes */
};

/* Whether the bytes up to `end` are whole instructions that do the same at any address: moves and
 * comparisons, of which none sets rax unless that is allowed. */
bool decode_are_movable(const unsigned char *code, const unsigned char *end, bool may_set_rax);

/* Whether the code, before `end`, is sure to set the flags or to leave its function before it looks
 * at them. */
bool decode_discards_flags(const unsigned char *code, const unsigned char *end);

bool decode_is_one_of(unsigned char opcode, const char *opcodes);
