/* The stub is the guest's to break. Doing so may cost it its own process, and nothing more. */
#include "tests/guest/harness.h"

#include "platform/stub.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <time.h>

static sigjmp_buf back;
static long stub_result;

static void need_stub(void)
{
	if (!in_sandbox())
		test_skip("only the sandbox has a stub");
}

static void after_call(int signo, siginfo_t *info, void *context)
{
	stub_result = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX];
	siglongjmp(back, 1);
}

/* Makes a call from the stub's page, where the filter is at its most generous. */
static long call_from_stub(long number, long first, long second)
{
	const void *gadget = memmem((void *)STUB_BASE, STUB_CODE_SIZE, "\x0f\x05\xcc", 3);

	CHECK(gadget);
	sigaction(SIGTRAP,
		  &(struct sigaction){ .sa_sigaction = after_call, .sa_flags = SA_SIGINFO }, NULL);
	if (!sigsetjmp(back, 1))
		__asm__ volatile("jmp *%0"
				 :
				 : "b"(gadget), "a"(number), "D"(first), "S"(second)
				 : "memory");
	return stub_result;
}

static int status_after(void (*misdeed)(void))
{
	pid_t child = CHECK_OK(fork());

	if (!child) {
		for (int i = 0; i < 500; i++)
			getppid();
		misdeed();
		_exit(0);
	}
	return child_status(child);
}

TEST(a_call_from_the_stub_is_still_the_sentrys)
{
	need_stub();
	CHECK_EQ(call_from_stub(SYS_getpid, 0, 0), getpid());
	CHECK_EQ(call_from_stub(SYS_userfaultfd, 0, 0), -ENOSYS);
}

static void clone_unasked(void)
{
	call_from_stub(SYS_clone, CLONE_PARENT | SIGCHLD, 0);
}

TEST(a_clone_behind_the_sentrys_back_is_fatal)
{
	need_stub();
	CHECK_EQ(status_after(clone_unasked), 128 + SIGKILL);
}

static void map_with_a_stub_that_spins(void)
{
	int fd = open("/bin/true", O_RDONLY);
	char *code = (char *)STUB_BASE;

	alarm(1);
	CHECK_OK(syscall(SYS_mprotect, code, STUB_CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC));
	for (int i = 0; i < STUB_CODE_SIZE; i++)
		((volatile char *)code)[i] = (char)(i % 2 ? 0xfe : 0xeb);
	syscall(SYS_mmap, NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
}

static void map_without_a_stub(void)
{
	int fd = open("/bin/true", O_RDONLY);

	syscall(SYS_munmap, STUB_BASE, STUB_SIZE);
	syscall(SYS_mmap, NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
}

TEST(a_process_with_a_broken_stub_can_be_ended)
{
	need_stub();
	CHECK(status_after(map_with_a_stub_that_spins) > 128);
	CHECK(status_after(map_without_a_stub) > 128);
}

/* Makes the stub writable, and finds this code in it, which starts with a syscall instruction. */
static volatile uint16_t *find_syscall(const char *code, size_t size)
{
	void *found = memmem((void *)STUB_BASE, STUB_CODE_SIZE, code, size);

	CHECK(found);
	CHECK_OK(mprotect((void *)STUB_BASE, STUB_CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC));
	return found;
}

static const char *map_file(int fd)
{
	return mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
}

static void skip_the_borrowing_of_a_file(void)
{
	const uint16_t no_operation = 0x9066;
	volatile uint16_t *in_script = find_syscall("\x0f\x05\x48\x89\x43", 5);
	uint16_t original = *in_script;
	int wanted = CHECK_OK(open("wanted", O_RDONLY));

	CHECK_STR(map_file(CHECK_OK(open("planted", O_RDONLY))), "planted");
	*in_script = no_operation;
	map_file(wanted);
	*in_script = original;
	CHECK_STR(map_file(wanted), "wanted");
}

/* Or a file of the guest's could later pass for a set-user-ID program's C library. */
TEST(a_file_is_not_thought_lent_until_it_has_been)
{
	need_stub();
	write_file("planted", "planted");
	write_file("wanted", "wanted");
	CHECK_EQ(status_after(skip_the_borrowing_of_a_file), 0);
}

static void *exit_with_a_stub_that_spins(void *unused)
{
	const uint16_t jump_to_itself = 0xfeeb;

	CHECK_OK(nice(19));
	*find_syscall("\x0f\x05\xcc", 3) = jump_to_itself;
	syscall(SYS_exit, 0);
	return unused;
}

static void keep_a_thread_that_has_exited(void)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, exit_with_a_stub_that_spins, NULL), 0);
	pause();
}

TEST(a_thread_that_will_not_exit_ends_its_process)
{
	need_stub();
	if (strcmp(getenv("PLACE") ?: "notify", "notify") != 0)
		test_skip("it takes ten seconds, so it runs in one place only");
	CHECK_EQ(status_after(keep_a_thread_that_has_exited), 128 + SIGKILL);
}

static void scribble_on_the_mailbox(void)
{
	volatile uint64_t *mailbox = (uint64_t *)(STUB_BASE + STUB_MAILBOXES_OFFSET);

	alarm(1); /* It may leave itself spinning. */
	srandom(1);
	for (int round = 0; round < 200; round++) {
		for (int i = 1; i < MAILBOX_INPUT / 8; i++)
			mailbox[i] = (uint64_t)random() << (round % 40);
		mailbox[0] = MAILBOX_POSTED | (round % 2 ? SYS_getcwd : SYS_access) << 16;
		call_from_stub(STUB_RING, 0, 0);
	}
}

TEST(a_mailbox_full_of_nonsense_harms_nobody_else)
{
	need_stub();

	int status = status_after(scribble_on_the_mailbox);
	CHECK(status == 0 || status > 128);
	CHECK_EQ(status_after(tzset), 0);
}

static void *scribble_on_the_loans(void *unused)
{
	struct mailbox *mailboxes = (void *)(STUB_BASE + STUB_MAILBOXES_OFFSET);
	volatile uint64_t *words = (uint64_t *)&mailboxes->answers;

	for (;; sched_yield()) {
		uint64_t nonsense = (uint64_t)random() << 33 ^ random();

		words[random() % (sizeof(struct answers) / sizeof(*words))] = nonsense;
		mailboxes->answers.window.state = nonsense;
		mailboxes->answers.mask = nonsense;
	}
	return unused;
}

static void use_loans_full_of_nonsense(void)
{
	pthread_t thread;
	char text[64];

	srandom(1);
	CHECK_EQ(pthread_create(&thread, NULL, scribble_on_the_loans, NULL), 0);
	for (int round = 0; round < 3000; round++) {
		int fd = open("file", O_RDONLY);

		if (read(fd, text, round % sizeof(text)) < 0 || round % 3 == 0)
			sigaction(SIGUSR1, NULL, &(struct sigaction){ 0 });
		sched_yield();
		close(round % 2 ? fd : dup2(fd, fd + 1));
	}
}

TEST(loans_full_of_nonsense_harm_nobody_else)
{
	need_stub();
	write_file("file", "0123456789");

	int status = status_after(use_loans_full_of_nonsense);
	CHECK(status == 0 || status > 128);
	CHECK_EQ(status_after(tzset), 0);
	CHECK_STR(read_file("file"), "0123456789");
}

TEST(small_reads_of_a_large_file_are_answered_from_a_window)
{
	const struct mailbox *mailbox = (void *)(STUB_BASE + STUB_MAILBOXES_OFFSET);
	uint64_t answered = 0;
	char byte;

	if (strcmp(getenv("PLACE") ?: "", "sandbox") != 0)
		test_skip("only that place has the mailbox lane and the direct one");
	write_file("large", "");
	CHECK_OK(truncate("large", 3 * WINDOW_CAPACITY));

	int fd = CHECK_OK(open("large", O_RDONLY));
	for (int i = 0; i < WINDOW_CAPACITY / 4; i++) {
		CHECK_EQ(read(fd, &byte, 1), 1);
		if (i > 1000)
			answered |= mailbox->answers.window.state & WINDOW_READS_MASK;
	}
	CHECK(answered);
}

TEST(a_carried_call_with_a_bad_pointer_gives_efault_and_loses_nothing)
{
	char *read_only = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int ends[2];
	char byte;

	CHECK_OK(pipe(ends));
	for (int i = 0; i < 300; i++) {
		CHECK_EQ(write(ends[1], "x", 1), 1);
		CHECK_ERRNO(read(ends[0], read_only, 1), EFAULT);
		CHECK_ERRNO(access(bad_pointer, F_OK), EFAULT);
		CHECK_ERRNO(stat("/", (struct stat *)read_only), EFAULT);
		CHECK_EQ(read(ends[0], &byte, 1), 1);
		CHECK_EQ(byte, 'x');
	}
}
