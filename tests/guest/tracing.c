/* One process reaching into another: ptrace, process_vm_readv, pidfds and kcmp. */
#include "harness.h"

#include <linux/kcmp.h>
#include <poll.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/user.h>

static volatile long marker = 1;

/* Returns a stopped child, or 0 in that child once it is resumed. */
static pid_t fork_traced(long options)
{
	pid_t child = CHECK_OK(fork());
	int status;

	if (child == 0) {
		CHECK_OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
		raise(SIGSTOP);
		return 0;
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, W_STOPCODE(SIGSTOP));
	CHECK_OK(ptrace(PTRACE_SETOPTIONS, child, 0, options));
	return child;
}

/* Gives the code of the next stop. */
static int next_stop(pid_t child)
{
	int status;

	CHECK_EQ(waitpid(child, &status, __WALL), child);
	CHECK(WIFSTOPPED(status));
	return status >> 8;
}

static int run_to_stop(pid_t child, int request)
{
	CHECK_OK(ptrace(request, child, 0, 0));
	return next_stop(child);
}

static pid_t fork_idle(void)
{
	pid_t child = CHECK_OK(fork());

	if (child == 0)
		for (;;)
			pause();
	wait_until_asleep(child);
	return child;
}

TEST(a_tracer_edits_memory)
{
	pid_t child = fork_traced(0);

	if (child == 0)
		_exit((int)marker);
	CHECK_EQ(ptrace(PTRACE_PEEKDATA, child, &marker, 0), 1);
	CHECK_OK(ptrace(PTRACE_POKEDATA, child, &marker, 42));
	CHECK_ERRNO(ptrace(PTRACE_POKEDATA, child, bad_pointer, 0), EIO);
	CHECK_OK(ptrace(PTRACE_DETACH, child, 0, 0));
	CHECK_EQ(child_status(child), 42);
}

TEST(a_tracer_sees_calls_and_edits_results)
{
	pid_t child = fork_traced(PTRACE_O_TRACESYSGOOD);
	struct user_regs_struct regs;

	if (child == 0)
		_exit((int)syscall(SYS_getppid));
	do {
		CHECK_EQ(run_to_stop(child, PTRACE_SYSCALL), SIGTRAP | 0x80);
		CHECK_OK(ptrace(PTRACE_GETREGS, child, 0, &regs));
	} while (regs.orig_rax != SYS_getppid);
	CHECK_EQ(regs.rax, -ENOSYS);

	CHECK_EQ(run_to_stop(child, PTRACE_SYSCALL), SIGTRAP | 0x80);
	CHECK_OK(ptrace(PTRACE_GETREGS, child, 0, &regs));
	CHECK_EQ(regs.rax, getpid());
	regs.rax = 7;
	CHECK_OK(ptrace(PTRACE_SETREGS, child, 0, &regs));
	CHECK_OK(ptrace(PTRACE_CONT, child, 0, 0));
	CHECK_EQ(child_status(child), 7);
}

TEST(a_tracer_steps_and_meets_breakpoints)
{
	pid_t child = fork_traced(0);

	if (child == 0) {
		__asm__ volatile("int3; nop; nop");
		_exit(0);
	}
	CHECK_EQ(run_to_stop(child, PTRACE_CONT), SIGTRAP);

	long before = ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rip), 0);
	CHECK_EQ(run_to_stop(child, PTRACE_SINGLESTEP), SIGTRAP);
	CHECK_EQ(ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rip), 0), before + 1);
	CHECK_OK(ptrace(PTRACE_CONT, child, 0, 0));
	CHECK_EQ(child_status(child), 0);
}

TEST(a_tracer_follows_a_fork)
{
	pid_t child = fork_traced(PTRACE_O_TRACEFORK);
	unsigned long grandchild;

	if (child == 0)
		_exit(fork() == 0 ? 3 : 0);
	CHECK_EQ(run_to_stop(child, PTRACE_CONT), SIGTRAP | PTRACE_EVENT_FORK << 8);
	CHECK_OK(ptrace(PTRACE_GETEVENTMSG, child, 0, &grandchild));
	CHECK_EQ(next_stop((pid_t)grandchild), SIGSTOP);
	CHECK_OK(ptrace(PTRACE_CONT, grandchild, 0, 0));
	CHECK_EQ(child_status((pid_t)grandchild), 3);
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQ(child_status(child), 128 + SIGKILL);
}

TEST(a_tracer_hears_of_an_exit_beforehand)
{
	pid_t child = fork_traced(PTRACE_O_TRACEEXIT);
	unsigned long status;

	if (child == 0)
		_exit(9);
	CHECK_EQ(run_to_stop(child, PTRACE_CONT), SIGTRAP | PTRACE_EVENT_EXIT << 8);
	CHECK_OK(ptrace(PTRACE_GETEVENTMSG, child, 0, &status));
	CHECK_EQ(status, W_EXITCODE(9, 0));
	CHECK_OK(ptrace(PTRACE_CONT, child, 0, 0));
	CHECK_EQ(child_status(child), 9);
}

TEST(a_seized_task_can_be_interrupted_and_signalled)
{
	pid_t child = fork_idle();

	CHECK_OK(ptrace(PTRACE_SEIZE, child, 0, 0));
	CHECK_ERRNO(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
	CHECK_EQ(run_to_stop(child, PTRACE_INTERRUPT), SIGTRAP | PTRACE_EVENT_STOP << 8);
	CHECK_OK(kill(child, SIGUSR1));
	CHECK_EQ(run_to_stop(child, PTRACE_CONT), SIGUSR1);
	CHECK_OK(ptrace(PTRACE_CONT, child, 0, SIGTERM));
	CHECK_EQ(child_status(child), 128 + SIGTERM);
}

TEST(a_stopped_task_can_be_read_as_soon_as_it_is_attached)
{
	pid_t child = fork_idle();

	CHECK_OK(kill(child, SIGSTOP));
	CHECK_EQ(waitpid(child, NULL, WUNTRACED), child);
	CHECK_OK(ptrace(PTRACE_ATTACH, child, 0, 0));
	CHECK_EQ(ptrace(PTRACE_PEEKDATA, child, &marker, 0), 1);
	CHECK_OK(kill(child, SIGKILL));
}

TEST(an_undumpable_tracee_cannot_be_read_without_privilege)
{
	CHECK_OK(setuid(1000));
	CHECK_OK(prctl(PR_SET_DUMPABLE, 1));

	pid_t child = fork_traced(0);
	if (child == 0)
		_exit(prctl(PR_SET_DUMPABLE, 0) || raise(SIGUSR1));
	CHECK_EQ(run_to_stop(child, PTRACE_CONT), SIGUSR1);
	CHECK_ERRNO(ptrace(PTRACE_PEEKDATA, child, &marker, 0), EIO);
	CHECK_OK(kill(child, SIGKILL));
}

TEST(another_user_is_kept_out)
{
	pid_t child = fork_idle();
	long copy = 0;
	struct iovec local = { &copy, sizeof(copy) }, remote = { (void *)&marker, sizeof(copy) };
	char path[64];

	CHECK_EQ(process_vm_readv(child, &local, 1, &remote, 1, 0), sizeof(copy));
	CHECK_EQ(copy, 1);
	CHECK_OK(setresuid(1000, 1000, 0));
	CHECK_ERRNO(process_vm_readv(child, &local, 1, &remote, 1, 0), EPERM);
	CHECK_ERRNO(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
	snprintf(path, sizeof(path), "/proc/%d/cwd", child);
	CHECK_ERRNO(open(path, O_RDONLY), EACCES);
	CHECK_OK(seteuid(0));
	CHECK_OK(kill(child, SIGKILL));
}

TEST(a_pidfd_reaches_its_process_until_it_is_reaped)
{
	int file = CHECK_OK(creat("file", 0600));
	pid_t child = fork_idle();
	struct pollfd handle = { CHECK_OK(syscall(SYS_pidfd_open, child, 0)), POLLIN, 0 };
	int copy = CHECK_OK(syscall(SYS_pidfd_getfd, handle.fd, file, 0));

	if (syscall(SYS_kcmp, getpid(), child, KCMP_VM, 0, 0) > 0)
		CHECK_EQ(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, copy, file), 0);
	CHECK_EQ(poll(&handle, 1, 0), 0);
	CHECK_OK(syscall(SYS_pidfd_send_signal, handle.fd, SIGTERM, NULL, 0));
	CHECK_EQ(poll(&handle, 1, -1), 1);
	CHECK_EQ(child_status(child), 128 + SIGTERM);
	CHECK_ERRNO(syscall(SYS_pidfd_send_signal, handle.fd, 0, NULL, 0), ESRCH);
}

/* Had the copy kept the sentry to itself, the timer could not have ended its source. */
TEST(a_huge_copy_lets_other_processes_go_on)
{
	enum {
		PARTS = 1000,
		PART_SIZE = 1 << 21
	};
	static struct iovec parts[PARTS];
	char *part =
		mmap(NULL, PART_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (!in_sandbox())
		test_skip("Linux keeps the memory until the copy ends");
	for (int i = 0; i < PARTS; i++)
		parts[i] = (struct iovec){ part, PART_SIZE };

	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 20000 }, NULL);
		_exit(pause());
	}
	CHECK(process_vm_readv(child, parts, PARTS, parts, PARTS, 0) < (long)PARTS * PART_SIZE);
	CHECK_EQ(child_status(child), 128 + SIGALRM);
}
