/* Filters that the guest installs on itself. */
#include "harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static long install(struct sock_filter *code, unsigned short length, unsigned flags)
{
	CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		       &(struct sock_fprog){ length, code });
}

static void answer_with(unsigned number, uint32_t verdict, unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
		BPF_STMT(BPF_RET, verdict),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	CHECK_EQ(install(code, 4, flags), 0);
}

TEST(unsafe_programs_are_refused)
{
	const struct sock_filter firsts[] = {
		BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(struct seccomp_data)),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
		BPF_STMT(BPF_LD | BPF_MEM, 0),
		BPF_STMT(BPF_ALU | BPF_DIV, 0),
	};

	for (size_t i = 0; i < sizeof(firsts) / sizeof(*firsts); i++) {
		struct sock_filter code[] = { firsts[i], BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };

		CHECK_ERRNO(install(code, 2, 0), EINVAL);
	}
}

TEST(the_strictest_filter_wins_and_is_inherited)
{
	answer_with(SYS_getppid, SECCOMP_RET_KILL_PROCESS, 0);
	answer_with(SYS_getppid, SECCOMP_RET_ERRNO | EDOM, 0);
	CHECK_EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);

	pid_t child = CHECK_OK(fork());
	if (child == 0)
		_exit(getppid() > 0);
	CHECK_EQ(child_status(child), 128 + SIGSYS);
}

TEST(a_filter_sees_memory_calls)
{
	answer_with(SYS_mmap, SECCOMP_RET_ERRNO | EDOM, 0);
	CHECK_ERRNO(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), EDOM);
}

static siginfo_t trapped;
static greg_t trapped_at;

static void note_trap(int signo, siginfo_t *info, void *context)
{
	(void)signo;
	trapped = *info;
	trapped_at = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = 77;
}

TEST(a_trap_lets_a_handler_answer)
{
	CHECK_OK(sigaction(
		SIGSYS, &((struct sigaction){ .sa_sigaction = note_trap, .sa_flags = SA_SIGINFO }),
		NULL));
	answer_with(SYS_getppid, SECCOMP_RET_TRAP | 5, 0);
	CHECK_EQ(syscall(SYS_getppid), 77);
	CHECK_EQ(trapped.si_syscall, SYS_getppid);
	CHECK_EQ(trapped.si_errno, 5);
}

/* The sandbox sends a busy program's calls through a stub of its own. */
TEST(filters_and_traps_see_the_address_of_the_call)
{
	CHECK_OK(sigaction(
		SIGSYS, &((struct sigaction){ .sa_sigaction = note_trap, .sa_flags = SA_SIGINFO }),
		NULL));
	for (int i = 0; i < 500; i++)
		getppid();
	answer_with(SYS_getppid, SECCOMP_RET_TRAP, 0);
	CHECK_EQ(getppid(), 77);
	CHECK_EQ(trapped.si_call_addr, trapped_at);

	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getppid, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, instruction_pointer)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, (uint32_t)trapped_at, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_TRAP | 9),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	CHECK_EQ(install(code, 6, 0), 0);
	CHECK_EQ(getppid(), 77);
	CHECK_EQ(trapped.si_errno, 9);
}

static void *filter_everyone(void *unused)
{
	answer_with(SYS_getppid, SECCOMP_RET_ERRNO | EDOM, SECCOMP_FILTER_FLAG_TSYNC);
	return unused;
}

TEST(tsync_reaches_the_other_threads)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, filter_everyone, NULL), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
	CHECK_ERRNO(syscall(SYS_getppid), EDOM);
}

static pthread_barrier_t filtered;

static void *check_filtered(void *unused)
{
	pthread_barrier_wait(&filtered);
	CHECK_ERRNO(syscall(SYS_getppid), EDOM);
	CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
	return unused;
}

static void *filter_everyone_and_wait(void *unused)
{
	return check_filtered(filter_everyone(unused));
}

TEST(tsync_reaches_a_thread_that_is_being_made)
{
	enum {
		THREADS = 16
	};
	pthread_t threads[THREADS];

	CHECK_EQ(pthread_barrier_init(&filtered, NULL, THREADS), 0);
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL,
					i == 0 ? filter_everyone_and_wait : check_filtered, NULL),
			 0);
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

TEST(strict_mode_kills)
{
	if (prctl(PR_GET_SECCOMP) != 0)
		test_skip("a filter is installed already");

	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		CHECK_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
		syscall(SYS_exit, getppid() > 0);
	}
	CHECK_EQ(child_status(child), 128 + SIGKILL);
}
