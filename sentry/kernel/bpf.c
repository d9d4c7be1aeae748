#include "kernel/bpf.h"

#include <string.h>

#define WORD_BITS 32

struct machine {
	uint32_t a, x;
	uint32_t scratch[BPF_MEMWORDS];
};

static bool alu_valid(const struct sock_filter *insn)
{
	bool constant = BPF_SRC(insn->code) == BPF_K;

	switch (BPF_OP(insn->code)) {
	case BPF_ADD:
	case BPF_SUB:
	case BPF_MUL:
	case BPF_AND:
	case BPF_OR:
	case BPF_XOR:
		return true;
	case BPF_DIV:
		return !constant || insn->k != 0;
	case BPF_LSH:
	case BPF_RSH:
		return !constant || insn->k < WORD_BITS;
	case BPF_NEG:
		return constant;
	default:
		return false;
	}
}

static bool jump_valid(const struct sock_filter *insn, size_t following)
{
	if (insn->code == (BPF_JMP | BPF_JA))
		return insn->k < following;

	switch (BPF_OP(insn->code)) {
	case BPF_JEQ:
	case BPF_JGT:
	case BPF_JGE:
	case BPF_JSET:
		return insn->jt < following && insn->jf < following;
	default:
		return false;
	}
}

static bool reads_scratch(const struct sock_filter *insn)
{
	return insn->code == (BPF_LD | BPF_MEM) || insn->code == (BPF_LDX | BPF_MEM);
}

static bool writes_scratch(const struct sock_filter *insn)
{
	return insn->code == BPF_ST || insn->code == BPF_STX;
}

static bool instruction_valid(const struct sock_filter *insn, size_t following)
{
	if (insn->code > UINT8_MAX)
		return false;
	if (BPF_CLASS(insn->code) == BPF_ALU)
		return alu_valid(insn);
	if (BPF_CLASS(insn->code) == BPF_JMP)
		return jump_valid(insn, following);
	if (reads_scratch(insn) || writes_scratch(insn))
		return insn->k < BPF_MEMWORDS;

	switch (insn->code) {
	case BPF_LD | BPF_ABS:
		return insn->k < sizeof(struct seccomp_data) && insn->k % sizeof(uint32_t) == 0;
	case BPF_LD | BPF_LEN:
	case BPF_LDX | BPF_LEN:
	case BPF_LD:
	case BPF_LDX:
	case BPF_RET:
	case BPF_RET | BPF_A:
	case BPF_MISC:
	case BPF_MISC | BPF_TXA:
		return true;
	default:
		return false;
	}
}

/* Jumps only go forward, so one pass finds the words that are written on every path. */
static bool scratch_use_valid(const struct sock_filter *code, size_t length)
{
	uint16_t written_at[BPF_MAXINSNS];
	uint16_t written = 0;

	memset(written_at, UINT8_MAX, sizeof(written_at));
	for (size_t pc = 0; pc < length; pc++) {
		const struct sock_filter *insn = &code[pc];

		written &= written_at[pc];
		if (reads_scratch(insn) && !(written & (1U << insn->k)))
			return false;
		if (writes_scratch(insn))
			written |= 1U << insn->k;
		if (BPF_CLASS(insn->code) != BPF_JMP)
			continue;

		bool always = BPF_OP(insn->code) == BPF_JA;
		written_at[pc + 1 + (always ? insn->k : insn->jt)] &= written;
		written_at[pc + 1 + (always ? insn->k : insn->jf)] &= written;
		written = UINT16_MAX;
	}
	return true;
}

bool bpf_check(const struct sock_filter *code, size_t length)
{
	if (length == 0 || length > BPF_MAXINSNS)
		return false;
	for (size_t pc = 0; pc < length; pc++)
		if (!instruction_valid(&code[pc], length - pc - 1))
			return false;
	return BPF_CLASS(code[length - 1].code) == BPF_RET && scratch_use_valid(code, length);
}

bool bpf_reads(const struct sock_filter *code, size_t length, size_t start, size_t end)
{
	for (const struct sock_filter *insn = code; insn < code + length; insn++)
		if (insn->code == (BPF_LD | BPF_ABS) && insn->k >= start && insn->k < end)
			return true;
	return false;
}

static uint32_t alu_apply(unsigned operation, uint32_t a, uint32_t operand)
{
	switch (operation) {
	case BPF_ADD:
		return a + operand;
	case BPF_SUB:
		return a - operand;
	case BPF_MUL:
		return a * operand;
	case BPF_DIV:
		return a / operand;
	case BPF_AND:
		return a & operand;
	case BPF_OR:
		return a | operand;
	case BPF_XOR:
		return a ^ operand;
	case BPF_LSH:
		return a << (operand % WORD_BITS);
	case BPF_RSH:
		return a >> (operand % WORD_BITS);
	default:
		return -a;
	}
}

static uint32_t jump_distance(const struct sock_filter *insn, uint32_t a, uint32_t operand)
{
	switch (BPF_OP(insn->code)) {
	case BPF_JEQ:
		return a == operand ? insn->jt : insn->jf;
	case BPF_JGT:
		return a > operand ? insn->jt : insn->jf;
	case BPF_JGE:
		return a >= operand ? insn->jt : insn->jf;
	case BPF_JSET:
		return a & operand ? insn->jt : insn->jf;
	default:
		return insn->k;
	}
}

static uint32_t load(const struct sock_filter *insn, const struct machine *machine,
		     const struct seccomp_data *input)
{
	uint32_t word;

	switch (BPF_MODE(insn->code)) {
	case BPF_ABS:
		memcpy(&word, (const char *)input + insn->k, sizeof(word));
		return word;
	case BPF_LEN:
		return sizeof(*input);
	case BPF_MEM:
		return machine->scratch[insn->k];
	default:
		return insn->k;
	}
}

static void move(const struct sock_filter *insn, struct machine *machine,
		 const struct seccomp_data *input)
{
	if (BPF_CLASS(insn->code) == BPF_LD)
		machine->a = load(insn, machine, input);
	else if (BPF_CLASS(insn->code) == BPF_LDX)
		machine->x = load(insn, machine, input);
	else if (writes_scratch(insn))
		machine->scratch[insn->k] = insn->code == BPF_ST ? machine->a : machine->x;
	else if (BPF_MISCOP(insn->code) == BPF_TXA)
		machine->a = machine->x;
	else
		machine->x = machine->a;
}

bool bpf_run(const struct sock_filter *code, const struct seccomp_data *input, size_t known,
	     uint32_t *result)
{
	struct machine machine = { 0 };

	for (const struct sock_filter *insn = code;; insn++) {
		uint32_t operand = BPF_SRC(insn->code) == BPF_X ? machine.x : insn->k;

		switch (BPF_CLASS(insn->code)) {
		case BPF_RET:
			*result = BPF_RVAL(insn->code) == BPF_A ? machine.a : insn->k;
			return true;
		case BPF_JMP:
			insn += jump_distance(insn, machine.a, operand);
			break;
		case BPF_ALU:
			/* Division by zero ends the program with the result 0. */
			if (BPF_OP(insn->code) == BPF_DIV && operand == 0) {
				*result = 0;
				return true;
			}
			machine.a = alu_apply(BPF_OP(insn->code), machine.a, operand);
			break;
		default:
			if (insn->code == (BPF_LD | BPF_ABS) && insn->k >= known)
				return false;
			move(insn, &machine, input);
		}
	}
}
