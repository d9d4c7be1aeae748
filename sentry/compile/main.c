/* compile-filters: a step of the build. Prints, as C, the guests' and the sentry's seccomp filters
 * and the route of each call. */
#include "base/auto.h"
#include "base/io.h"
#include "compile/routes.h"
#include "control/filter.h"
#include "platform/filter.h"
#include "platform/stub.h"

#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* What libseccomp may assume of the kernel, whichever one the build runs on. */
#define API_WITH_NOTIFY 5
#define OPTIMIZE_AS_TREE 2

/* A table and what becomes of its calls. A list of these ends with { 0 }. */
struct clause {
	const struct filter_table *table;
	uint32_t action;
	bool skipped;
};

static void require(int result, const char *step)
{
	if (result >= 0)
		return;
	fprintf(stderr, "compile-filters: %s: %s\n", step, strerror(-result));
	exit(EXIT_FAILURE);
}

static void add_clause(scmp_filter_ctx filter, const struct clause *clause)
{
	for (size_t i = 0; !clause->skipped && i < clause->table->count; i++) {
		const struct filter_rule *rule = &clause->table->rules[i];
		unsigned count = 0;

		while (count < ARRAY_SIZE(rule->when) && rule->when[count].op)
			count++;
		require(seccomp_rule_add_array(filter, clause->action, rule->number, count,
					       rule->when),
			"adding a rule");
	}
}

/* Every other call traps, as do the i386 and x32 entries. A trapped call can never be made to run.
 */
static void compile(const struct clause *clauses, struct buffer *program)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);
	AUTO(close) int file = memfd_create("filter", MFD_CLOEXEC);

	require(filter && file >= 0 ? 0 : -ENOMEM, "starting a filter");
	require(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRAP), "an attribute");
	require(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE),
		"an attribute");
	for (; clauses->table; clauses++)
		add_clause(filter, clauses);
	require(seccomp_export_bpf(filter, file), "exporting");
	require(lseek(file, 0, SEEK_SET) < 0 ? -errno : io_read_all(file, program), "reading back");
	seccomp_release(filter);
}

#define LOAD(field, offset) \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + (offset))

_Static_assert((uint32_t)STUB_BASE == 0, "the test of the address's low half depends on it");

/* libseccomp can test neither a range of numbers nor the caller's address. So it compiles one
 * program for the stub's page and one for the rest, and these instructions choose between them. */
static void compile_guest(unsigned options, struct buffer *program)
{
	bool notify = options & FILTER_NOTIFY;
	bool direct = options & FILTER_DIRECT;
	bool restored = options & FILTER_RESTORED;
	AUTO(buffer_fini) struct buffer for_stub = { 0 };
	struct filter_table notified = routes_notified();
	const struct clause in_stub[] = {
		{ &guest_direct_calls, SCMP_ACT_ALLOW, false },
		{ &guest_discard_calls, SCMP_ACT_ALLOW, false },
		{ &guest_remap_calls, restored ? SCMP_ACT_TRACE(0) : SCMP_ACT_ALLOW, false },
		{ &guest_stub_calls, SCMP_ACT_ALLOW, false },
		{ &guest_loan_calls, SCMP_ACT_TRACE(0), notify },
		{ 0 },
	};
	const struct clause elsewhere[] = {
		{ &guest_direct_calls, SCMP_ACT_ALLOW, !direct },
		{ &guest_discard_calls, SCMP_ACT_ALLOW, !direct || restored },
		{ &guest_remap_calls, SCMP_ACT_ALLOW, !direct || restored },
		{ &notified, SCMP_ACT_NOTIFY, !notify },
		{ 0 },
	};

	compile(in_stub, &for_stub);

	const struct sock_filter choice[] = {
		LOAD(instruction_pointer, sizeof(uint32_t)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STUB_BASE >> 32, 0, 6),
		LOAD(instruction_pointer, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, STUB_CODE_SIZE, 4, 0),
		LOAD(nr, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, STUB_CARRIED, 0, 3),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, STUB_NUMBERS_END, 2, 0),
		BPF_STMT(BPF_RET | BPF_K, notify ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_TRAP),
		BPF_STMT(BPF_JMP | BPF_JA, for_stub.size / sizeof(struct sock_filter)),
	};

	buffer_add(program, choice, sizeof(choice));
	buffer_add(program, for_stub.data, for_stub.size);
	compile(elsewhere, program);
}

static void compile_sentry(struct buffer *program)
{
	const struct sock_filter newer[] = {
		LOAD(nr, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, SENTRY_NEWER_CALLS, 0, 2),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, SENTRY_NEWER_CALLS_END, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
	};

	buffer_add(program, newer, sizeof(newer));
	compile((struct clause[]){ { &sentry_allowed_calls, SCMP_ACT_ALLOW, false },
				   { &sentry_refused_calls, SCMP_ACT_ERRNO(ENOSYS), false },
				   { 0 } },
		program);
}

/* Prints the initializer of a struct sock_fprog, and empties the program. */
static void print_program(struct buffer *program)
{
	struct reader code = reader_of(program->data, program->size);

	require(program->failed ? -ENOMEM : 0, "compiling");
	printf("{ %zu, (struct sock_filter *)(const struct sock_filter[]){\n",
	       program->size / sizeof(struct sock_filter));
	for (struct sock_filter step; reader_copy(&code, &step, sizeof(step));)
		printf("\t{ %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
	puts("} }");
	buffer_clear(program);
}

int main(void)
{
	AUTO(buffer_fini) struct buffer program = { 0 };

	require(seccomp_api_set(API_WITH_NOTIFY), "libseccomp is too old");
	puts("/* Made by compile-filters. */\n#include \"control/filter.h\"\n"
	     "#include \"platform/filter.h\"\n#include \"platform/route.h\"\n\n"
	     "const struct sock_fprog sentry_filter =");
	compile_sentry(&program);
	print_program(&program);
	puts(";\n\nconst struct sock_fprog guest_filters[FILTER_VARIANTS] = {");
	for (unsigned options = 0; options < FILTER_VARIANTS; options++) {
		compile_guest(options, &program);
		print_program(&program);
		puts(",");
	}
	puts("};\n");
	routes_print();
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
