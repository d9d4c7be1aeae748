/* A site is a syscall instruction and the few instructions before it, of which the first is five
 * bytes long. Only that one is replaced, by a jump to a trampoline in the slack after the segment's
 * code, which repeats them all:
 *
 *	site:	jmp trampoline		trampoline:	mov $number, %eax
 *		mov 8(%rsp), %edi			mov 8(%rsp), %edi
 *		syscall					lea back(%rip), %rcx
 *	back:						jmp stub_enter
 *
 * The rest stays, so whatever jumps to it, restarts at it or unwinds from it finds what it expects.
 * The patch is made in a copy that no guest has mapped yet, so no thread can see it half done. */
#include "platform/patch.h"

#include "platform/lanes.h"
#include "platform/sites.h"

#include <string.h>

#define MOV_R11 "\x49\xbb" /* with 64 bits */
#define JUMP_R11 "\x41\xff\xe3"
#define LEA_RCX "\x48\x8d\x0d" /* with 32, relative to rip */

enum {
	JUMP = 0xe9,
	SHORT_JUMP = 0xeb,
	RETURN = 0xc3,
	JUMP_SIZE = 5,
	LEA_SIZE = 7,
	LABEL_ALIGNMENT = 8,
	EXIT_SIZE = 13,
	LONGEST_DETOUR = 5, /* in steps of follow() */
	SITES_MAX = 1024,
};

struct patcher {
	unsigned char *text;
	size_t size, free, capacity;
	size_t exit_known, exit_any; /* jumps to stub_enter and to stub_enter_any */
};

bool patch_is_wanted(void)
{
	return lanes.mailbox;
}

static void emit(struct patcher *patcher, const void *bytes, size_t size)
{
	memcpy(patcher->text + patcher->free, bytes, size);
	patcher->free += size;
}

/* Writes the distance from the end of a 32-bit field to the target. */
static void set_distance(struct patcher *patcher, size_t field, size_t target)
{
	int32_t distance = (int32_t)(target - (field + sizeof(distance)));

	memcpy(patcher->text + field, &distance, sizeof(distance));
}

static void set_jump(struct patcher *patcher, size_t at, size_t target)
{
	patcher->text[at] = JUMP;
	set_distance(patcher, at + 1, target);
}

static size_t emit_exit(struct patcher *patcher, const char *label)
{
	uint64_t address = stub_address(label);
	size_t start = patcher->free;

	emit(patcher, MOV_R11, strlen(MOV_R11));
	emit(patcher, &address, sizeof(address));
	emit(patcher, JUMP_R11, strlen(JUMP_R11));
	return start;
}

static size_t emit_trampoline(struct patcher *patcher, const struct site *site)
{
	size_t start = patcher->free;

	emit(patcher, patcher->text + site->call - site->prelude, site->prelude);
	emit(patcher, LEA_RCX, strlen(LEA_RCX));
	set_distance(patcher, patcher->free, site->call + SYSCALL_INSTRUCTION_SIZE);
	patcher->free += sizeof(int32_t);
	set_jump(patcher, patcher->free, site->is_known ? patcher->exit_known : patcher->exit_any);
	patcher->free += JUMP_SIZE;
	return start;
}

/* Padding that nothing runs: a long no-op between a return and an aligned label. */
static size_t find_padding(const struct patcher *patcher, size_t from)
{
	static const char *const no_ops[] = {
		"\x0f\x1f\x44\x00\x00",
		"\x66\x0f\x1f\x44\x00\x00",
		"\x0f\x1f\x80\x00\x00\x00\x00",
	};

	for (size_t at = from; at < from + INT8_MAX - SYSCALL_INSTRUCTION_SIZE &&
			       at + LABEL_ALIGNMENT < patcher->size;
	     at++) {
		for (size_t i = 0; i < ARRAY_SIZE(no_ops); i++) {
			size_t size = JUMP_SIZE + i;

			if (patcher->text[at - 1] == RETURN && (at + size) % LABEL_ALIGNMENT == 0 &&
			    memcmp(patcher->text + at, no_ops[i], size) == 0)
				return at;
		}
	}
	return 0;
}

static bool divert(struct patcher *patcher, const struct site *site)
{
	size_t start = site->call - site->prelude;

	if (patcher->capacity - patcher->free < site->prelude + LEA_SIZE + JUMP_SIZE)
		return false;
	if (site->prelude >= JUMP_SIZE) {
		set_jump(patcher, start, emit_trampoline(patcher, site));
		return true;
	}

	/* read() loads its 0 with a two-byte xor, which leaves room only for a short jump. */
	size_t padding = find_padding(patcher, site->call + SYSCALL_INSTRUCTION_SIZE);
	if (!padding)
		return false;
	set_jump(patcher, padding, emit_trampoline(patcher, site));
	patcher->text[start] = SHORT_JUMP;
	patcher->text[start + 1] = padding - site->call;
	return true;
}

size_t patch_text(unsigned char *text, size_t size, size_t capacity)
{
	struct patcher patcher = { .text = text, .size = size, .free = size, .capacity = capacity };
	struct site sites[SITES_MAX];
	size_t diverted = 0;

	if (capacity - size < 2 * EXIT_SIZE)
		return 0;

	size_t count = sites_find(text, size, sites, SITES_MAX);
	patcher.exit_known = emit_exit(&patcher, stub_enter);
	patcher.exit_any = emit_exit(&patcher, stub_enter_any);
	for (size_t i = 0; i < count; i++)
		diverted += divert(&patcher, &sites[i]);
	return diverted;
}

/* A thread's way from a site to the stub, worked out without running it. */
struct detour {
	uint64_t ip, r11;
	uint64_t back; /* after the site's syscall instruction */
	size_t left; /* how much of the site's prelude has yet to run */
	bool passed_lea; /* A second would show that the first was the program's own. */
};

/* Takes one step, if it is one that this file writes. */
static bool follow(struct thread *thread, struct detour *detour)
{
	unsigned char code[SITE_PRELUDE_MAX + LEA_SIZE] = { 0 };
	size_t size = MIN(sizeof(code), PAGE_SIZE - detour->ip % PAGE_SIZE);
	int32_t distance;

	/* The slack is the rest of one page. */
	if (host_copy(thread, false, code, detour->ip, size) < 0)
		return false;

	const unsigned char *lea =
		memmem(code, sizeof(code) - sizeof(distance), LEA_RCX, strlen(LEA_RCX));
	if (code[0] == JUMP) {
		memcpy(&distance, code + 1, sizeof(distance));
		detour->ip += JUMP_SIZE + distance;
	} else if (memcmp(code, MOV_R11, strlen(MOV_R11)) == 0) {
		memcpy(&detour->r11, code + strlen(MOV_R11), sizeof(detour->r11));
		detour->ip += strlen(MOV_R11) + sizeof(detour->r11);
	} else if (memcmp(code, JUMP_R11, strlen(JUMP_R11)) == 0) {
		detour->ip = detour->r11;
	} else if (lea && !detour->passed_lea) {
		detour->passed_lea = true;
		memcpy(&distance, lea + strlen(LEA_RCX), sizeof(distance));
		detour->left = lea - code;
		detour->ip += detour->left + LEA_SIZE;
		detour->back = detour->ip + distance;
	} else {
		return false;
	}
	return true;
}

void thread_leave_patch(struct thread *thread)
{
	struct user_regs_struct *regs = thread_regs(thread);
	struct detour detour = { .ip = regs->rip, .r11 = regs->r11, .back = regs->rcx };

	if (!lanes.mailbox || (int64_t)regs->orig_rax >= 0)
		return;
	for (int step = 0; step < LONGEST_DETOUR && follow(thread, &detour); step++) {
		if (detour.ip == stub_address(stub_enter) ||
		    detour.ip == stub_address(stub_enter_any)) {
			regs->rip = detour.back - SYSCALL_INSTRUCTION_SIZE - detour.left;
			return;
		}
	}
}
