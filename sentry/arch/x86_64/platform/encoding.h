/* The x86-64 instructions that more than one part of the patcher reads or writes. */
#pragma once

enum {
	REX = 0x40,
	REX_MASK = 0xf0,
	REX_B = 1,
	REX_R = 4,
	REX_W = 8,
	REGISTER_MASK = 7,
	REGISTER_FIELD = REGISTER_MASK << 3,
	HIGH_REGISTER = 8,
	MODE_MASK = 0xc0,
	MODE_OFFSET = 0x40,
	MODE_LONG_OFFSET = 0x80,
	MODE_REGISTER = 0xc0,
	TWO_BYTE_OPCODE = 0x0f,
	CONDITION_MASK = 0x0f,
	POP = 0x58, /* plus the register */
	MOV_IMMEDIATE = 0xb8, /* plus the register, which is 0 for eax */
	MOV_STORE = 0x89,
	RETURN = 0xc3,
	JUMP = 0xe9,
	JUMP_SIZE = 5, /* which is also that of the instruction that a patch replaces */
};
