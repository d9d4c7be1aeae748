/* The x86-64 instructions that more than one part of the patcher reads or writes. */
#pragma once

enum {
	MOV_STORE = 0x89,
	JUMP = 0xe9,
	JUMP_SIZE = 5, /* which is also that of the instruction that a patch replaces */
};
