#include "kernel/seccomp.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/auto.h"
#include "kernel/bpf.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "platform/native.h"

/* Linux's bound on the instructions in one stack, and what each filter adds to its length. */
#define STACK_COST_MAX 32768
#define FILTER_OVERHEAD 4
#define CACHED_CALLS 512

enum shortcut {
	SHORTCUT_UNKNOWN,
	SHORTCUT_ALLOW,
	SHORTCUT_NONE,
};

struct seccomp_filter {
	unsigned references;
	struct seccomp_filter *previous;
	unsigned depth; /* these three count the filters below as well */
	size_t cost;
	bool reads_address;
	bool strict;
	size_t length;
	uint8_t shortcuts[CACHED_CALLS]; /* enum shortcut, for the whole stack */
	struct sock_filter code[];
};

int seccomp_push(struct seccomp_filter **top, const struct sock_filter *code, size_t length)
{
	if (!bpf_check(code, length))
		return -EINVAL;

	size_t cost = length + (*top ? (*top)->cost + FILTER_OVERHEAD : 0);
	if (cost > STACK_COST_MAX)
		return -ENOMEM;

	struct seccomp_filter *filter = charged_alloc(sizeof(*filter) + length * sizeof(*code));
	if (!filter)
		return -ENOMEM;

	filter->references = 1;
	filter->previous = *top;
	filter->depth = seccomp_depth(*top) + 1;
	filter->cost = cost;
	filter->reads_address =
		seccomp_reads_address(*top) ||
		bpf_reads(code, length, offsetof(struct seccomp_data, instruction_pointer),
			  offsetof(struct seccomp_data, args));
	filter->length = length;
	memcpy(filter->code, code, length * sizeof(*code));
	*top = filter;
	return 0;
}

int seccomp_push_strict(struct seccomp_filter **top)
{
	static const struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_read, 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigreturn, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_THREAD),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	int result = seccomp_push(top, code, ARRAY_SIZE(code));

	if (result == 0)
		(*top)->strict = true;
	return result;
}

struct seccomp_filter *seccomp_get(struct seccomp_filter *filter)
{
	if (filter)
		filter->references++;
	return filter;
}

void seccomp_put(struct seccomp_filter *filter)
{
	while (filter && --filter->references == 0) {
		struct seccomp_filter *previous = filter->previous;

		charged_free(filter);
		filter = previous;
	}
}

static enum shortcut find_shortcut(const struct seccomp_filter *top, int number)
{
	const struct seccomp_data call = { .nr = number, .arch = NATIVE_AUDIT_ARCH };
	const size_t known = offsetof(struct seccomp_data, instruction_pointer);

	for (const struct seccomp_filter *filter = top; filter; filter = filter->previous) {
		uint32_t verdict;

		if (!bpf_run(filter->code, &call, known, &verdict) || verdict != SECCOMP_RET_ALLOW)
			return SHORTCUT_NONE;
	}
	return SHORTCUT_ALLOW;
}

bool seccomp_always_allows(struct seccomp_filter *top, int number)
{
	if (!top)
		return true;
	if (number < 0 || number >= CACHED_CALLS)
		return false;
	if (top->shortcuts[number] == SHORTCUT_UNKNOWN)
		top->shortcuts[number] = find_shortcut(top, number);
	return top->shortcuts[number] == SHORTCUT_ALLOW;
}

/* The lowest wins. The cast puts KILL_PROCESS, which has the top bit set, first. */
static int32_t precedence(uint32_t verdict)
{
	return (int32_t)(verdict & SECCOMP_RET_ACTION_FULL);
}

uint32_t seccomp_run(struct seccomp_filter *top, const struct seccomp_data *call)
{
	uint32_t strictest = SECCOMP_RET_ALLOW;

	if (call->arch == NATIVE_AUDIT_ARCH && seccomp_always_allows(top, call->nr))
		return strictest;
	for (const struct seccomp_filter *filter = top; filter; filter = filter->previous) {
		uint32_t verdict = SECCOMP_RET_KILL_PROCESS;

		bpf_run(filter->code, call, sizeof(*call), &verdict);
		if (precedence(verdict) < precedence(strictest))
			strictest = verdict;
	}
	return strictest;
}

int seccomp_mode(const struct seccomp_filter *top)
{
	if (!top)
		return SECCOMP_MODE_DISABLED;
	return top->strict ? SECCOMP_MODE_STRICT : SECCOMP_MODE_FILTER;
}

unsigned seccomp_depth(const struct seccomp_filter *top)
{
	return top ? top->depth : 0;
}

bool seccomp_reads_address(const struct seccomp_filter *top)
{
	return top && top->reads_address;
}

bool seccomp_contains(const struct seccomp_filter *top, const struct seccomp_filter *filter)
{
	while (top && top != filter)
		top = top->previous;
	return top == filter;
}

/* A snapshot lists each stack from the bottom up. A filter that has not been mentioned before is
 * then loaded on top of the one just listed, with no recursion. */
static struct seccomp_filter *loaded_so_far;

static void filter_save(struct snapshot *snapshot, void *object)
{
	struct seccomp_filter *filter = object;

	snapshot_bool(snapshot, &filter->strict);
	snapshot_count(snapshot, filter->length, BPF_MAXINSNS);
	snapshot_bytes(snapshot, filter->code, filter->length * sizeof(*filter->code));
}

static void *filter_load(struct snapshot *snapshot)
{
	struct seccomp_filter *top = seccomp_get(loaded_so_far);
	static struct sock_filter code[BPF_MAXINSNS];
	bool strict = false;

	snapshot_bool(snapshot, &strict);
	size_t length = snapshot_count(snapshot, 0, BPF_MAXINSNS);
	snapshot_bytes(snapshot, code, length * sizeof(*code));
	if (!snapshot_check(snapshot, seccomp_push(&top, code, length) == 0, "seccomp filter"))
		return NULL;
	top->strict = strict;
	return top;
}

static void filter_get(void *filter)
{
	seccomp_get(filter);
}

static void filter_put(void *filter)
{
	seccomp_put(filter);
}

void snapshot_seccomp(struct snapshot *snapshot, struct seccomp_filter **top)
{
	static const struct snapshot_kind kind = {
		.name = "seccomp filter",
		.save = filter_save,
		.load = filter_load,
		.get = filter_get,
		.put = filter_put,
	};
	size_t depth = snapshot_count(snapshot, seccomp_depth(*top), STACK_COST_MAX);

	loaded_so_far = NULL;
	for (size_t level = 1; level <= depth; level++) {
		struct seccomp_filter *filter = *top;

		while (seccomp_depth(filter) > level)
			filter = filter->previous;
		snapshot_link(snapshot, &kind, &filter);
		loaded_so_far = filter;
	}
	if (snapshot_is_loading(snapshot))
		*top = seccomp_get(loaded_so_far);
}
