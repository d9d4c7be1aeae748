/* Every host call that a guest's process can make is in the tables of this file.
 *
 * Any other traps, and a trapped call can never be made to run. A notified one can, by a sentry
 * that has been taken over, so only calls that the sentry itself may make are notified by their
 * own number. The stub carries the rest under numbers that the host does not have. */
#include "platform/filter.h"

#include "base/auto.h"
#include "base/io.h"
#include "platform/stub.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define IS(index, value)                     \
	{                                    \
		index, SCMP_CMP_EQ, value, 0 \
	}
#define MASKED(index, mask, value)                     \
	{                                              \
		index, SCMP_CMP_MASKED_EQ, mask, value \
	}
#define INT_IS(index, value) MASKED(index, UINT32_MAX, value)
#define PRIVATE_FUTEX(operation) \
	MASKED(1, UINT32_MAX & ~FUTEX_CLOCK_REALTIME, (operation) | FUTEX_PRIVATE_FLAG)

#define MAP_NEVER (MAP_HUGETLB | MAP_SYNC)
#define MAP_NOT_DIRECT (MAP_NEVER | MAP_LOCKED)

struct rule {
	int number;
	struct scmp_arg_cmp when[3]; /* all of these; the list ends at one with no operator */
};

/* The direct lane: calls that touch only the caller's own memory and scheduling. */
static const struct rule direct_rules[] = {
	{ SYS_mmap,
	  { MASKED(3, MAP_TYPE | MAP_ANONYMOUS | MAP_NOT_DIRECT, MAP_PRIVATE | MAP_ANONYMOUS) } },
	{ .number = SYS_munmap },
	{ .number = SYS_mprotect },
	{ .number = SYS_mremap },
	{ SYS_madvise, { INT_IS(2, MADV_DONTNEED) } },
	{ SYS_madvise, { INT_IS(2, MADV_FREE) } },
	{ SYS_madvise, { INT_IS(2, MADV_HUGEPAGE) } },
	{ SYS_madvise, { INT_IS(2, MADV_NOHUGEPAGE) } },
	{ SYS_madvise, { INT_IS(2, MADV_DONTFORK) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAIT) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAKE) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAIT_BITSET) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAKE_BITSET) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_REQUEUE) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_CMP_REQUEUE) } },
	{ SYS_futex, { PRIVATE_FUTEX(FUTEX_WAKE_OP) } },
	{ .number = SYS_sched_yield },
};

/* What the sentry does inside a guest's process, beyond the direct lane's memory calls. The
 * guest can do the same, by jumping into the stub. Its clones and execs stop for the tracer, who
 * kills a process that makes one unasked. */
static const struct rule stub_rules[] = {
	{ SYS_mmap, { MASKED(3, MAP_ANONYMOUS | MAP_NEVER, MAP_ANONYMOUS) } },
	{ SYS_mmap, { MASKED(3, MAP_NEVER, 0), { 4, SCMP_CMP_LT, HOST_SLOTS, 0 } } },
	{ SYS_madvise, { IS(2, MADV_DOFORK) } },
	{ SYS_madvise, { IS(2, MADV_WIPEONFORK) } },
	{ SYS_madvise, { IS(2, MADV_KEEPONFORK) } },
	{ SYS_madvise, { IS(2, MADV_REMOVE) } },
	{ .number = SYS_msync },
	{ .number = SYS_mlock2 },
	{ .number = SYS_munlock },
	{ SYS_close_range, { IS(0, HOST_SLOT_FIRST), IS(1, HOST_SLOTS - 1), IS(2, 0) } },
	{ SYS_clone, { IS(0, HOST_CLONE_FORK) } },
	{ SYS_clone, { IS(0, HOST_CLONE_VFORK) } },
	{ SYS_clone, { IS(0, HOST_CLONE_THREAD) } },
	{ SYS_execveat, { IS(0, STUB_PROGRAM_FD), IS(4, AT_EMPTY_PATH) } },
	{ .number = SYS_exit },
};

/* Without a listener, loans arrive by this call, which waits for the tracer's leave. */
static const struct rule loan_rules[] = {
	{ SYS_recvmsg, { IS(0, STUB_SOCKET_FD), IS(2, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) } },
};

/* The notify lane, for sites that are not patched. */
static const struct rule notify_rules[] = {
	{ .number = SYS_read },	      { .number = SYS_write },	    { .number = SYS_close },
	{ .number = SYS_openat },     { .number = SYS_newfstatat }, { .number = SYS_lseek },
	{ .number = SYS_pread64 },    { .number = SYS_pwrite64 },   { .number = SYS_fcntl },
	{ .number = SYS_getdents64 }, { .number = SYS_readlinkat }, { .number = SYS_unlinkat },
	{ .number = SYS_mkdirat },    { .number = SYS_epoll_ctl },  { .number = SYS_epoll_wait },
	{ .number = SYS_ppoll },      { .number = SYS_getrandom },  { .number = SYS_clock_gettime },
};

struct rule_table {
	const struct rule *rules;
	size_t count;
};

#define TABLE(rules) ((struct rule_table){ rules, ARRAY_SIZE(rules) })

static bool table_has(struct rule_table table, int number)
{
	for (size_t i = 0; i < table.count; i++)
		if (table.rules[i].number == number)
			return true;
	return false;
}

bool guest_filter_is_direct(int number)
{
	return table_has(TABLE(direct_rules), number);
}

bool guest_filter_reaches_host(int number)
{
	return guest_filter_is_direct(number) || table_has(TABLE(stub_rules), number) ||
	       table_has(TABLE(loan_rules), number) || table_has(TABLE(notify_rules), number);
}

static int add_rules(scmp_filter_ctx filter, uint32_t action, struct rule_table table)
{
	for (size_t i = 0; i < table.count; i++) {
		const struct rule *rule = &table.rules[i];
		unsigned count = 0;

		while (count < ARRAY_SIZE(rule->when) && rule->when[count].op)
			count++;

		int result =
			seccomp_rule_add_array(filter, action, rule->number, count, rule->when);
		if (result < 0)
			return result;
	}
	return 0;
}

static int add_guest_rules(scmp_filter_ctx filter, const struct guest_filter_options *options)
{
	int result = options->direct ? add_rules(filter, SCMP_ACT_ALLOW, TABLE(direct_rules)) : 0;

	if (result == 0 && options->notify)
		result = add_rules(filter, SCMP_ACT_NOTIFY, TABLE(notify_rules));
	return result;
}

static int add_stub_rules(scmp_filter_ctx filter, const struct guest_filter_options *options)
{
	int result = add_rules(filter, SCMP_ACT_ALLOW, TABLE(direct_rules));

	if (result == 0)
		result = add_rules(filter, SCMP_ACT_ALLOW, TABLE(stub_rules));
	if (result == 0 && !options->notify)
		result = add_rules(filter, SCMP_ACT_TRACE(0), TABLE(loan_rules));
	return result;
}

static int export_filter(scmp_filter_ctx filter, struct buffer *program)
{
	AUTO(close) int file = memfd_create("filter", MFD_CLOEXEC);

	if (file < 0)
		return -errno;

	int result = seccomp_export_bpf(filter, file);
	if (result < 0)
		return result;
	return lseek(file, 0, SEEK_SET) < 0 ? -errno : io_read_all(file, program);
}

static int compile(int (*add)(scmp_filter_ctx, const struct guest_filter_options *),
		   const struct guest_filter_options *options, struct buffer *program)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);

	if (!filter)
		return -ENOMEM;

	/* This covers the i386 and x32 entries. */
	int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRAP);
	if (result == 0)
		result = add(filter, options);
	if (result == 0)
		result = export_filter(filter, program);
	seccomp_release(filter);
	return result;
}

#define LOAD(field, offset) \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + (offset))

/* libseccomp can test neither a range of numbers nor the caller's address. So it compiles one
 * program for the stub's page and one for the rest, and these instructions choose between them. */
int guest_filter_build(const struct guest_filter_options *options, struct buffer *program)
{
	AUTO(buffer_fini) struct buffer for_stub = { 0 };
	int result = compile(add_stub_rules, options, &for_stub);

	if (result < 0)
		return result;

	const struct sock_filter choice[] = {
		LOAD(instruction_pointer, sizeof(uint32_t)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STUB_BASE >> 32, 0, 6),
		LOAD(instruction_pointer, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, STUB_CODE_SIZE, 4, 0),
		LOAD(nr, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, STUB_CARRIED, 0, 3),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, STUB_NUMBERS_END, 2, 0),
		BPF_STMT(BPF_RET | BPF_K,
			 options->notify ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_TRAP),
		BPF_STMT(BPF_JMP | BPF_JA, for_stub.size / sizeof(struct sock_filter)),
	};
	_Static_assert((uint32_t)STUB_BASE == 0,
		       "the test of the address's low half depends on it");

	buffer_add(program, choice, sizeof(choice));
	buffer_add(program, for_stub.data, for_stub.size);
	return compile(add_guest_rules, options, program);
}
