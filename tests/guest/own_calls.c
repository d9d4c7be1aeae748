/* Calls that a program makes from its own text, which the sandbox patches once they are common. */
#include "tests/guest/harness.h"

#include "platform/stub.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>

enum {
	ROUNDS = 300,
	PAGE = 4096,
	STACK_WORDS = 64,
};

#define STRING(text) #text
#define NUMBER(name) STRING(name)
#define FUNCTION(name, code) ".balign 32, 0xcc\n" #name ":\n" code ".balign 32, 0xcc\n"

long plain_parent(void), parent_keeping_carry(void), parent_on_stack(uint64_t *top);
long go_call(long number);
long read_then_r8(void), read_then_pass_padding(void), call_through_r11(void);
long parent_for_one_user(void);

/* clang-format off */
__asm__(".text\n.balign 4096, 0xcc\n.skip 64, 0xcc\n"
	FUNCTION(plain_parent, "mov $" NUMBER(SYS_getppid) ", %eax; syscall; ret\n")
	FUNCTION(parent_keeping_carry, "stc; mov $" NUMBER(SYS_getppid) ", %eax; syscall\n"
		 "jc 1f; xor %eax, %eax; 1: ret\n")
	FUNCTION(parent_on_stack, "xchg %rdi, %rsp; mov $" NUMBER(SYS_getppid) ", %eax; syscall\n"
		 "mov %rdi, %rsp; ret\n")
	FUNCTION(go_call, "mov %rdi, %rax; mov %rdi, %rdx; mov %rcx, %rsi; mov %rbx, %rdi; syscall\n"
		 "cmp $-4095, %rax; ret\n")
	FUNCTION(read_then_r8, "mov $-1, %edi; mov $1, %r8d; xor %eax, %eax; xor %r8d, %r8d; syscall\n"
		 "cmp $-4096, %rax; mov %r8, %rax; ret\n")
	/* The add ends in the same byte as a return. */
	FUNCTION(read_then_pass_padding, "push %rbx; mov $-1, %edi; xor %ebx, %ebx; xor %eax, %eax\n"
		 "syscall; cmp $-4096, %rax; add %rax, %rbx; .fill 11, 1, 0x90\n"
		 "mov %rbx, %rax; pop %rbx; ret\n")
	FUNCTION(call_through_r11, "xor %r11d, %r11d; movabs $1, %r11\n"
		 "mov $" NUMBER(SYS_getpid) ", %eax; mov %r11, %rdi; syscall; mov %rdi, %rax; ret\n")
	FUNCTION(parent_for_one_user, "mov $" NUMBER(SYS_getppid) ", %eax; syscall; ret\n")
	/* Room for trampolines, however little the text's last page has. */
	".rept 32; ret; .balign 16, 0xcc; .endr\n"
	".balign 4096, 0xcc\n");
/* clang-format on */

static void make_common(void)
{
	pid_t parent = getppid();

	for (int i = 0; i < ROUNDS; i++) {
		CHECK_EQ(plain_parent(), parent);
		CHECK_EQ(go_call(SYS_getppid), parent);
	}
}

TEST(a_common_site_is_patched_where_the_mailbox_is_open)
{
	const char *place = getenv("PLACE") ?: "";

	if (strcmp(place, "sandbox") != 0)
		test_skip("only that place has the mailbox lane and the direct one");
	make_common();
	CHECK_EQ(*(volatile uint8_t *)plain_parent, 0xe9);
	CHECK_EQ(((volatile uint8_t *)go_call)[9], 0xeb);
}

TEST(a_general_site_makes_any_call_afterwards)
{
	make_common();
	CHECK_EQ(go_call(SYS_getpid), getpid());
	CHECK_EQ(go_call(SYS_sched_yield), 0);
	CHECK_EQ(go_call(2000), -ENOSYS);

	pid_t child = go_call(SYS_fork);
	if (!child)
		_exit(go_call(SYS_getpid) != getpid());
	CHECK_EQ(child_status(child), 0);
}

TEST(flags_that_are_used_afterwards_are_kept)
{
	for (int i = 0; i < ROUNDS; i++)
		CHECK_EQ(parent_keeping_carry(), getppid());
}

TEST(the_end_of_a_longer_instruction_is_not_taken_for_a_read)
{
	for (int i = 0; i < ROUNDS; i++)
		CHECK_EQ(read_then_r8(), 0);
}

TEST(padding_that_is_run_makes_no_call)
{
	for (int i = 0; i < ROUNDS; i++)
		CHECK_EQ(read_then_pass_padding(), -EBADF);
}

static volatile sig_atomic_t steps;

static void count_step(int signo)
{
	steps++;
}

/* The trap flag brings a signal at each instruction of a site, its trampoline and the stub. */
TEST(a_signal_at_each_instruction_changes_nothing)
{
	for (int i = 0; i < ROUNDS; i++)
		CHECK_EQ(call_through_r11(), 1);
	signal(SIGTRAP, count_step);
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);

	long result = call_through_r11();
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~TRAP_FLAG);
	CHECK_EQ(result, 1);
	CHECK(steps > 0);
}

TEST(a_thread_with_a_signal_stack_keeps_what_is_below_its_own)
{
	static char signal_stack[1 << 16];
	uint64_t stack[STACK_WORDS] = { 0 };

	CHECK_OK(sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) },
			     NULL));
	for (int i = 0; i < ROUNDS; i++) {
		pid_t child = i == ROUNDS - 1 ? CHECK_OK(fork()) : 0; /* which has no mailbox */

		CHECK_EQ(parent_on_stack(stack + STACK_WORDS), getppid());
		for (int word = 0; word < STACK_WORDS; word++)
			CHECK_EQ(stack[word], 0);
		if (child)
			CHECK_EQ(child_status(child), 0);
		else if (i == ROUNDS - 1)
			_exit(0);
	}
}

TEST(code_that_a_program_has_changed_stays_changed)
{
	volatile uint8_t *page = (uint8_t *)((uintptr_t)plain_parent & -PAGE);

	CHECK_OK(mprotect((void *)page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC));
	page[0] = 0x90;
	CHECK_OK(mprotect((void *)page, PAGE, PROT_READ | PROT_EXEC));
	make_common();
	CHECK_EQ(page[0], 0x90);
}

static int count_text_regions(void)
{
	char line[512];
	int count = 0;
	FILE *maps = fopen("/proc/self/maps", "r");

	while (fgets(line, sizeof(line), maps))
		count += strstr(line, " r-xp ") && strstr(line, "guest-tests");
	fclose(maps);
	return count;
}

TEST(the_text_stays_one_region)
{
	make_common();
	CHECK_EQ(count_text_regions(), 1);
}

static volatile sig_atomic_t ticks, strays;

static void note_place(int signo, siginfo_t *info, void *context)
{
	uint64_t ip = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	extern const char etext[];

	if (__atomic_add_fetch(&ticks, 1, __ATOMIC_RELAXED) == ROUNDS)
		alarm(0);
	strays += ip - STUB_BASE < STUB_SIZE || ip - (uintptr_t)etext < -(uintptr_t)etext % PAGE;
}

static void *call_for_a_while(void *unused)
{
	while (ticks < ROUNDS) {
		make_common();
		for (int i = 0; i < 100 * ROUNDS && ticks < ROUNDS; i++)
			CHECK_EQ(call_through_r11(), 1);
	}
	return unused;
}

TEST(threads_run_through_the_change_and_handlers_see_only_their_own_code)
{
	pthread_t threads[3];

	sigaction(SIGALRM,
		  &(struct sigaction){ .sa_sigaction = note_place,
				       .sa_flags = SA_SIGINFO | SA_RESTART },
		  NULL);
	CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, call_for_a_while, NULL), 0);
	for (int i = 0; i < 3; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	CHECK_EQ(strays, 0);
}

HELPER(own_calls)
{
	for (int i = 0; i < ROUNDS; i++)
		if (plain_parent() != getppid())
			return 1;
	return 0;
}

static int run_copy(void)
{
	pid_t child = CHECK_OK(fork());

	if (!child)
		_exit(execl("./copy", "copy", "--helper", "own_calls", NULL));
	return child_status(child);
}

TEST(a_program_that_is_rewritten_runs_its_new_code)
{
	static const char site[] = "\xb8\x6e\x00\x00\x00\x0f\x05\xc3\xcc";
	int from = CHECK_OK(open(helper_path(), O_RDONLY));
	int to = CHECK_OK(open("copy", O_CREAT | O_WRONLY, 0755));
	off_t size = lseek(from, 0, SEEK_END);
	const char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, from, 0);

	CHECK_EQ(write(to, text, size), size);
	CHECK_OK(close(to));
	if (access("copy", X_OK) < 0)
		test_skip("this folder is mounted noexec");
	CHECK_EQ(run_copy(), 0);
	CHECK_EQ(run_copy(), 0);

	/* Now plain_parent() asks for its own id, and the helper fails. */
	to = CHECK_OK(open("copy", O_WRONLY));
	CHECK_EQ(pwrite(to, (char[]){ SYS_getpid }, 1,
			(char *)memmem(text, size, site, sizeof(site) - 1) - text + 1),
		 1);
	CHECK_OK(close(to));
	CHECK_EQ(run_copy(), 1);
}

HELPER(site_is_plain)
{
	return *(volatile uint8_t *)parent_for_one_user != 0xb8;
}

TEST(one_user_does_not_choose_the_patches_of_another)
{
	pid_t child = CHECK_OK(fork());

	if (!child) {
		CHECK_OK(setuid(1));
		for (int i = 0; i < ROUNDS; i++)
			parent_for_one_user();
		_exit(0);
	}
	CHECK_EQ(child_status(child), 0);
	child = CHECK_OK(fork());
	if (!child)
		_exit(execl(helper_path(), "helper", "--helper", "site_is_plain", NULL));
	CHECK_EQ(child_status(child), 0);
}
