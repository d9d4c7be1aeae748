#include "platform/decode.h"

#include "platform/encoding.h"

#include <string.h>

#define LOADS "\x33\x63\x8b\x8d" /* xor, movslq, mov and lea, into the register field */
#define STORES "\x31\x89" /* xor and mov, from it */
#define COMPARISONS "\x39\x3b\x85"
#define SETS_ALL_FLAGS "\x01\x03\x05\x29\x2b\x2d\x31\x33\x39\x3b\x3d\x85"

enum {
	MOV_CONSTANT = 0xc7,
	WITH_WORD = 0x81, /* these three have the operation in the register field */
	WITH_BYTE = 0x83,
	UNARY = 0xf7,
	COMPARE = 7,
	NEGATE = 3,
	CONDITIONAL_MOVE = 0x40, /* its second byte, plus the condition */
	CALL = 0xe8,
	HAS_INDEX_BYTE = 4,
	NO_BASE = 5,
};

struct instruction {
	unsigned rex, opcode;
	unsigned field; /* the register field */
	size_t size; /* with no constant; 0 if it cannot be moved */
	int target; /* the register that the operand names, or -1 for memory */
};

/* Takes the instruction to have an operand. */
static struct instruction decode(const unsigned char *code)
{
	struct instruction found = { .rex = (code[0] & REX_MASK) == REX ? code[0] : 0 };
	const unsigned char *operand = code + (found.rex ? 2 : 1);
	unsigned mode = operand[0] & MODE_MASK, base = operand[0] & REGISTER_MASK;
	bool has_index = mode != MODE_REGISTER && base == HAS_INDEX_BYTE;

	found.opcode = operand[-1];
	found.field = (operand[0] & REGISTER_FIELD) >> 3;
	found.target =
		mode == MODE_REGISTER ? (int)(base | (found.rex & REX_B ? HIGH_REGISTER : 0)) : -1;
	if (mode || (has_index ? operand[1] & REGISTER_MASK : base) != NO_BASE)
		found.size = operand + 1 + has_index - code +
			     (mode == MODE_OFFSET	 ? 1
			      : mode == MODE_LONG_OFFSET ? sizeof(int32_t)
							 : 0);
	return found;
}

bool decode_is_one_of(unsigned char opcode, const char *opcodes)
{
	return opcode && strchr(opcodes, opcode);
}

/* Stores the register that it sets, or -1 for memory. */
static size_t any_move(const unsigned char *code, int *target)
{
	struct instruction found = decode(code);

	*target = found.target;
	if ((found.opcode & ~REGISTER_MASK) == MOV_IMMEDIATE && !(found.rex & REX_W)) {
		*target = (int)((found.opcode & REGISTER_MASK) |
				(found.rex & REX_B ? HIGH_REGISTER : 0));
		return (found.rex ? 2 : 1) + sizeof(int32_t);
	}
	if (found.opcode == MOV_CONSTANT && found.size && !found.field)
		return found.size + sizeof(int32_t);
	if (decode_is_one_of(found.opcode, STORES))
		return found.size;
	*target = (int)(found.field | (found.rex & REX_R ? HIGH_REGISTER : 0));
	return decode_is_one_of(found.opcode, LOADS) ? found.size : 0;
}

static size_t movable_size(const unsigned char *code, int *target)
{
	struct instruction found = decode(code);

	*target = -1;
	if (decode_is_one_of(found.opcode, COMPARISONS))
		return found.size;
	if (found.opcode != TWO_BYTE_OPCODE)
		return any_move(code, target);

	const unsigned char *second = code + (found.rex ? 2 : 1);
	if ((*second & ~CONDITION_MASK) != CONDITIONAL_MOVE || second[1] < MODE_REGISTER)
		return 0;
	*target = (second[1] & REGISTER_FIELD) >> 3 | (found.rex & REX_R ? HIGH_REGISTER : 0);
	return second + 2 - code;
}

bool decode_are_movable(const unsigned char *code, const unsigned char *end, bool may_set_rax)
{
	while (code < end) {
		int target;
		size_t size = movable_size(code, &target);

		if (!size || (target == 0 && !may_set_rax))
			return false;
		code += size;
	}
	return code == end;
}

bool decode_discards_flags(const unsigned char *code, const unsigned char *end)
{
	for (size_t size = 1; size && end - code >= DECODE_LOOK_AHEAD; code += size) {
		struct instruction found = decode(code);
		int target;

		if (found.opcode == RETURN || found.opcode == CALL ||
		    decode_is_one_of(found.opcode, SETS_ALL_FLAGS) ||
		    ((found.opcode == WITH_WORD || found.opcode == WITH_BYTE) &&
		     (found.field == COMPARE || !found.field)) ||
		    (found.opcode == UNARY && found.field == NEGATE))
			return true;
		size = (found.opcode & ~REGISTER_MASK) == POP ? (found.rex ? 2 : 1)
							      : any_move(code, &target);
	}
	return false;
}
