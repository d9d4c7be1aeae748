/* A site is a syscall instruction and the few instructions before it, of which the first is five
 * bytes long. Only that one is replaced, by a jump to a trampoline in the slack after the segment's
 * code, which repeats them all:
 *
 *	site:	jmp trampoline		trampoline:	mov $number, %eax
 *		mov 8(%rsp), %edi			mov 8(%rsp), %edi
 *		syscall					lea back(%rip), %rcx
 *	back:						jmp stub_enter
 *
 * The slack is whatever the last page has left. When it runs out, a trampoline goes in two pieces
 * into the padding between functions.
 *
 * The rest of a site stays, so whatever jumps to it, restarts at it or unwinds from it finds what
 * it expects. The patch is made in a copy that no guest has mapped yet, so no thread can see it
 * half done. */
#include "platform/patch.h"

#include "platform/decode.h"
#include "platform/encoding.h"
#include "platform/lanes.h"
#include "platform/padding.h"
#include "platform/route.h"
#include "platform/sites.h"

#include <string.h>

#define MOV_R11 "\x49\xbb" /* with 64 bits */
#define JUMP_R11 "\x41\xff\xe3"
#define LEA_RCX "\x48\x8d\x0d" /* with 32, relative to rip */

enum {
	SHORT_JUMP = 0xeb,
	SHORT_JUMP_SIZE = 2,
	LEA_SIZE = 7,
	LABEL_ALIGNMENT = 8,
	FUNCTION_ALIGNMENT = 16,
	WIDEST_ALIGNMENT = 32,
	MOVE_SIZE = 3,
	EXIT_SIZE = 13,
	LONGEST_DETOUR = 5, /* in steps of follow() */
	PEEK_SIZE = SITE_PRELUDE_MAX + DECODE_LOOK_AHEAD,
	SITES_MAX = 1024,
};

_Static_assert((int)PATCH_GAP_SIZES == FUNCTION_ALIGNMENT && (int)PATCH_REACH >= SITE_REACH,
	       "see patch.h");

bool patch_is_wanted(void)
{
	return lanes.mailbox;
}

bool patch_suits(int number)
{
	return lanes.mailbox && route_rank(number) >= 0;
}

/* These return the offset of `size` free bytes, or 0. */
static size_t claim_slack(struct patcher *patcher, size_t size)
{
	size_t start = patcher->size + patcher->slack_used;

	if (patcher->capacity - start < size)
		return 0;
	patcher->slack_used += size;
	return start;
}

static void set_short_jump(struct patcher *patcher, size_t at, size_t target)
{
	patcher->text[at] = SHORT_JUMP;
	patcher->text[at + 1] = target - (at + SHORT_JUMP_SIZE);
}

/* What is taken for padding may be run after all, so it is jumped over. */
static size_t claim_padding(struct patcher *patcher, size_t size)
{
	for (size_t gap = size + SHORT_JUMP_SIZE; gap < FUNCTION_ALIGNMENT; gap++) {
		while (patcher->searched[gap] < patcher->search_end) {
			size_t end = patcher->searched[gap] += FUNCTION_ALIGNMENT;

			if (padding_at(patcher->text, patcher->size, end - gap,
				       FUNCTION_ALIGNMENT)) {
				set_short_jump(patcher, end - gap, end);
				return end - size;
			}
		}
	}
	return 0;
}

/* These write at an offset, and return the offset after what they wrote. */
static size_t put(struct patcher *patcher, size_t at, const void *bytes, size_t size)
{
	memcpy(patcher->text + at, bytes, size);
	return at + size;
}

static size_t put_distance(struct patcher *patcher, size_t at, size_t target)
{
	int32_t distance = (int32_t)(target - (at + sizeof(distance)));

	return put(patcher, at, &distance, sizeof(distance));
}

static size_t put_jump(struct patcher *patcher, size_t at, size_t target)
{
	patcher->text[at] = JUMP;
	return put_distance(patcher, at + 1, target);
}

/* These two return the offset of what they made, or 0. */
static size_t make_exit(struct patcher *patcher, const char *label)
{
	uint64_t address = stub_address(label);
	size_t start = claim_slack(patcher, EXIT_SIZE) ?: claim_padding(patcher, EXIT_SIZE);

	if (!start)
		return 0;

	size_t at = put(patcher, start, MOV_R11, strlen(MOV_R11));
	at = put(patcher, at, &address, sizeof(address));
	put(patcher, at, JUMP_R11, strlen(JUMP_R11));
	return start;
}

static size_t make_trampoline(struct patcher *patcher, const struct site *site, size_t exit)
{
	size_t start = claim_slack(patcher, site->prelude + LEA_SIZE + JUMP_SIZE);
	size_t rest = start + site->prelude;

	if (!start) {
		start = site->prelude <= JUMP_SIZE
				? claim_padding(patcher, site->prelude + JUMP_SIZE)
				: 0;
		rest = start ? claim_padding(patcher, LEA_SIZE + JUMP_SIZE) : 0;
		if (!rest)
			return 0;
		put_jump(patcher, start + site->prelude, rest);
	}
	put(patcher, start, patcher->text + site->call - site->prelude, site->prelude);
	rest = put(patcher, rest, LEA_RCX, strlen(LEA_RCX));
	rest = put_distance(patcher, rest, site->call + SYSCALL_INSTRUCTION_SIZE);
	put_jump(patcher, rest, exit);
	return start;
}

/* read() loads its 0 with a two-byte xor, and Go's last move has three bytes. That leaves room only
 * for a short jump, to a long one in the padding after one of the function's returns. */
static size_t find_hop(const struct patcher *patcher, size_t start)
{
	for (size_t at = start; at <= start + INT8_MAX && at + JUMP_SIZE <= patcher->search_end;
	     at++)
		for (size_t alignment = LABEL_ALIGNMENT; alignment <= WIDEST_ALIGNMENT;
		     alignment *= 2)
			if (padding_at(patcher->text, patcher->size, at, alignment) >= JUMP_SIZE &&
			    padding_is_never_run(patcher->text, at))
				return at;
	return 0;
}

/* The hop is taken first, since the trampoline could take the same padding. */
static bool divert(struct patcher *patcher, const struct site *site, size_t exit)
{
	size_t start = site->call - site->prelude;
	size_t jump = site->prelude >= JUMP_SIZE ? start : find_hop(patcher, start);
	unsigned char first = patcher->text[jump];

	if (!jump)
		return false;
	if (jump != start)
		patcher->text[jump] = JUMP;

	size_t trampoline = make_trampoline(patcher, site, exit);
	if (!trampoline) {
		patcher->text[jump] = first;
		return false;
	}
	put_jump(patcher, jump, trampoline);
	if (jump != start)
		set_short_jump(patcher, start, jump);
	return true;
}

size_t patch_text(unsigned char *text, size_t size, size_t capacity)
{
	struct patcher patcher = {
		.text = text, .size = size, .capacity = capacity, .search_end = size
	};
	struct site sites[SITES_MAX];
	size_t count = sites_find(text, size, sites, SITES_MAX);
	size_t diverted = 0;

	patcher.exit_known = make_exit(&patcher, stub_enter);
	patcher.exit_any = make_exit(&patcher, stub_enter_any);
	if (!patcher.exit_known || !patcher.exit_any)
		return 0;

	/* A long prelude fits only in the slack, so those have the first choice of it. */
	for (int is_long = true; is_long >= false; is_long--)
		for (const struct site *site = sites; site < sites + count; site++)
			if ((site->prelude > JUMP_SIZE) == is_long)
				diverted += divert(&patcher, site,
						   site->is_known ? patcher.exit_known
								  : patcher.exit_any);
	return diverted;
}

/* A segment may hold data too, so only the page of a site is searched for padding. */
bool patch_site(struct patcher *patcher, size_t call, int number, bool frugal)
{
	size_t page = align_down(call, PAGE_SIZE);
	struct site site;

	if (!site_at(patcher->text, patcher->size, call, number, &site) ||
	    call - site.prelude < page)
		return false;
	for (size_t gap = 0; gap < FUNCTION_ALIGNMENT; gap++)
		patcher->searched[gap] = page + FUNCTION_ALIGNMENT;
	patcher->search_end = page + PAGE_SIZE;

	/* An exit in padding must lie in a page that comes no later than those that use it. The
	 * last page comes first. */
	if (!patcher->exit_frugal) {
		patcher->exit_frugal = make_exit(patcher, stub_enter_frugal);
		patcher->exit_any = make_exit(patcher, stub_enter_any);
	}

	size_t exit = frugal || !patcher->exit_any ? patcher->exit_frugal : patcher->exit_any;
	return exit && (exit >= page || patcher->search_end < patcher->size) &&
	       divert(patcher, &site, exit);
}

/* A thread's way from a site to the stub, worked out without running it. */
struct detour {
	uint64_t ip, r11;
	uint64_t back; /* after the site's syscall instruction */
	size_t left; /* how much of the site's prelude has yet to run */
	uint64_t copy; /* where the trampoline has that much */
	bool passed_lea; /* A second would show that the first was the program's own. */
};

/* No piece of a patch crosses the end of a page. */
static bool peek(struct thread *thread, uint64_t ip, unsigned char code[static PEEK_SIZE])
{
	memset(code, 0, PEEK_SIZE);
	return host_copy(thread, false, code, ip, MIN(PEEK_SIZE, PAGE_SIZE - ip % PAGE_SIZE)) == 0;
}

/* Where the distance at this offset from `ip` points. */
static uint64_t target_of(uint64_t ip, const unsigned char *code, size_t offset)
{
	int32_t distance;

	memcpy(&distance, code + offset, sizeof(distance));
	return ip + offset + sizeof(distance) + distance;
}

/* Steps over a prelude of this size, if it is the first piece of a trampoline in two. */
static bool follow_piece(struct thread *thread, struct detour *detour, const unsigned char *code,
			 size_t prelude)
{
	uint64_t rest = target_of(detour->ip, code, prelude + 1);
	unsigned char there[PEEK_SIZE];

	if (detour->left || code[prelude] != JUMP ||
	    !decode_are_movable(code, code + prelude, true) || !peek(thread, rest, there) ||
	    memcmp(there, LEA_RCX, strlen(LEA_RCX)) != 0)
		return false;
	detour->left = prelude;
	detour->copy = detour->ip;
	detour->ip = rest;
	return true;
}

static bool is_exit(const unsigned char *code)
{
	return memcmp(code, MOV_R11, strlen(MOV_R11)) == 0 &&
	       memcmp(code + EXIT_SIZE - strlen(JUMP_R11), JUMP_R11, strlen(JUMP_R11)) == 0;
}

/* Takes one step, if it is one that this file writes. A trampoline may lie just after the end of
 * the code that the thread is in, so the way to it must be a prelude too. */
static bool follow(struct thread *thread, struct detour *detour)
{
	unsigned char code[PEEK_SIZE];

	if (!peek(thread, detour->ip, code))
		return false;

	const unsigned char *lea =
		memmem(code, sizeof(code) - sizeof(int32_t), LEA_RCX, strlen(LEA_RCX));
	if (code[0] == JUMP) {
		detour->ip = target_of(detour->ip, code, 1);
	} else if (is_exit(code)) {
		memcpy(&detour->ip, code + strlen(MOV_R11), sizeof(detour->ip));
	} else if (memcmp(code, JUMP_R11, strlen(JUMP_R11)) == 0) {
		detour->ip = detour->r11;
	} else if (follow_piece(thread, detour, code, JUMP_SIZE) ||
		   follow_piece(thread, detour, code, MOVE_SIZE) ||
		   follow_piece(thread, detour, code, SHORT_JUMP_SIZE)) {
		return true;
	} else if (lea && !detour->passed_lea && decode_are_movable(code, lea, true)) {
		size_t before = lea - code;

		detour->passed_lea = true;
		if (!detour->left)
			detour->copy = detour->ip;
		detour->left += before;
		detour->back = target_of(detour->ip, code, before + strlen(LEA_RCX));
		detour->ip += before + LEA_SIZE;
	} else {
		return false;
	}
	return true;
}

static bool leads_to_stub(struct thread *thread, struct detour *detour)
{
	for (int step = 0; step < LONGEST_DETOUR && follow(thread, detour); step++)
		if (detour->ip == stub_address(stub_enter) ||
		    detour->ip == stub_address(stub_enter_any) ||
		    detour->ip == stub_address(stub_enter_frugal))
			return true;
	return false;
}

static uint64_t place_in_site(const struct detour *detour)
{
	return detour->back - SYSCALL_INSTRUCTION_SIZE - detour->left;
}

void thread_leave_patch(struct thread *thread)
{
	struct user_regs_struct *regs = thread_regs(thread);
	struct detour detour = { .ip = regs->rip, .r11 = regs->r11, .back = regs->rcx };

	if (lanes.mailbox && (int64_t)regs->orig_rax < 0 && leads_to_stub(thread, &detour))
		regs->rip = place_in_site(&detour);
}

/* If a patched site starts at `start`, gives the bytes that its jump replaced, and their number. */
static size_t replaced_at(struct thread *thread, uint64_t start,
			  unsigned char code[static JUMP_SIZE])
{
	if (host_copy(thread, false, code, start, JUMP_SIZE) < 0 ||
	    (code[0] != JUMP && code[0] != SHORT_JUMP))
		return 0;

	struct detour detour = { .ip = code[0] == JUMP
					       ? target_of(start, code, 1)
					       : start + SHORT_JUMP_SIZE + (int8_t)code[1] };
	if (!leads_to_stub(thread, &detour) || place_in_site(&detour) != start)
		return 0;

	size_t size = MIN(detour.left, JUMP_SIZE);
	return host_copy(thread, false, code, detour.copy, size) == 0 ? size : 0;
}

void patch_undo(struct thread *thread, unsigned char *copy, size_t size, uint64_t address)
{
	for (uint64_t start = address - (JUMP_SIZE - 1); start < address + size; start++) {
		unsigned char code[JUMP_SIZE];

		if (start >= address && copy[start - address] != JUMP &&
		    copy[start - address] != SHORT_JUMP)
			continue;
		for (size_t i = replaced_at(thread, start, code); i-- > 0;)
			if (start + i - address < size)
				copy[start + i - address] = code[i];
	}
}
