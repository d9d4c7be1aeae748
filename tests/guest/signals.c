/* Handlers, masks, faults, alternate stacks and restarts. */
#include "tests/guest/harness.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <ucontext.h>
#include <xmmintrin.h>

static volatile sig_atomic_t caught;
static siginfo_t last;
static sigjmp_buf escape;
static int ends[2];

static void note(int signo, siginfo_t *info, void *context)
{
	last = *info;
	caught++;
}

static void leave(int signo, siginfo_t *info, void *context)
{
	last = *info;
	siglongjmp(escape, 1);
}

static void handle(int signo, void (*handler)(int, siginfo_t *, void *), int flags)
{
	CHECK_OK(sigaction(
		signo,
		&(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags },
		NULL));
}

static sigset_t change_mask(int how, int signo)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signo);
	CHECK_OK(sigprocmask(how, &set, NULL));
	return set;
}

static void tick_every(int microseconds)
{
	CHECK_OK(setitimer(ITIMER_REAL,
			   &(struct itimerval){ { 0, microseconds }, { 0, microseconds } }, NULL));
}

TEST(a_handler_runs_before_kill_returns)
{
	handle(SIGUSR1, note, SA_RESETHAND);
	CHECK_OK(kill(getpid(), SIGUSR1));
	CHECK(caught == 1 && last.si_code == SI_USER && last.si_pid == getpid());
	CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}

TEST(only_realtime_signals_queue)
{
	for (int signo = SIGUSR1; signo <= SIGRTMIN; signo += SIGRTMIN - SIGUSR1) {
		caught = 0;
		handle(signo, note, 0);
		change_mask(SIG_BLOCK, signo);
		for (int i = 1; i <= 3; i++)
			CHECK_OK(sigqueue(getpid(), signo, (union sigval){ .sival_int = i }));
		change_mask(SIG_UNBLOCK, signo);
		CHECK_EQ(caught, signo == SIGUSR1 ? 1 : 3);
		CHECK_EQ(last.si_value.sival_int, caught);
	}
}

TEST(bad_arguments_are_refused)
{
	CHECK(signal(SIGKILL, SIG_IGN) == SIG_ERR);
	CHECK_ERRNO(kill(getpid(), 65), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigaction, SIGINT, bad_pointer, NULL, 8), EFAULT);
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, 99, &last, NULL, 8), EINVAL);
	CHECK_ERRNO(syscall(SYS_tgkill, getppid(), gettid(), 0), ESRCH);
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(kill(getppid(), 0), EPERM);
}

TEST(sigsuspend_restores_the_mask_after_the_handler)
{
	sigset_t mask;

	handle(SIGUSR1, note, SA_RESTART);
	change_mask(SIG_BLOCK, SIGUSR1);
	CHECK_OK(raise(SIGUSR1));
	sigemptyset(&mask);
	CHECK_ERRNO(sigsuspend(&mask), EINTR);
	sigprocmask(SIG_BLOCK, NULL, &mask);
	CHECK(caught == 1 && sigismember(&mask, SIGUSR1));
}

TEST(sigtimedwait_takes_a_blocked_signal)
{
	sigset_t set = change_mask(SIG_BLOCK, SIGALRM);

	CHECK_ERRNO(sigtimedwait(&set, &last, &(struct timespec){ 0, 1000 }), EAGAIN);
	tick_every(5000);
	CHECK_EQ(sigwaitinfo(&set, &last), SIGALRM);
}

TEST(a_fault_names_its_address)
{
	volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	handle(SIGSEGV, leave, 0);
	if (!sigsetjmp(escape, 1))
		page[5] = 1;
	CHECK(last.si_code == SEGV_ACCERR && last.si_addr == page + 5);
}

TEST(a_blocked_fault_kills)
{
	pid_t child = CHECK_OK(fork());

	if (!child) {
		handle(SIGILL, note, 0);
		change_mask(SIG_BLOCK, SIGILL);
		__builtin_trap();
	}
	CHECK_EQ(child_status(child), 128 + SIGILL);
}

static void step_over(int signo, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	registers[REG_RIP] += 2;
	registers[REG_RAX] = -512; /* the kernel's own ERESTARTSYS */
}

TEST(a_handler_may_edit_the_registers)
{
	long rax = 0;

	handle(SIGILL, step_over, 0);
	__asm__ volatile("ud2" : "+a"(rax));
	CHECK_EQ(rax, -512);
}

static void note_rounding(int signo, siginfo_t *info, void *context)
{
	caught = _MM_GET_ROUNDING_MODE() == _MM_ROUND_NEAREST;
}

TEST(a_handler_has_its_own_floating_point_state)
{
	handle(SIGUSR1, note_rounding, 0);
	_MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
	raise(SIGUSR1);
	CHECK(caught && _MM_GET_ROUNDING_MODE() == _MM_ROUND_UP);
}

static int overflow(volatile char *above) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[4096] = { above[0] };

	return caught ? 0 : overflow(frame) + frame[1];
}

TEST(an_overflow_is_caught_on_the_alternate_stack)
{
	static char stack[65536];

	CHECK_ERRNO(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = 100 }, NULL), ENOMEM);
	CHECK_OK(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL));
	handle(SIGSEGV, leave, SA_ONSTACK);
	if (!sigsetjmp(escape, 1))
		overflow("");
	CHECK_EQ(last.si_signo, SIGSEGV);
}

static void feed_at_third(int signo, siginfo_t *info, void *context)
{
	if (++caught == 3)
		CHECK_EQ(write(ends[1], "x", 1), 1);
}

TEST(read_restarts_only_with_sa_restart)
{
	char byte;

	CHECK_OK(pipe(ends));
	handle(SIGALRM, note, 0);
	tick_every(2000);
	CHECK_ERRNO(read(ends[0], &byte, 1), EINTR);
	handle(SIGALRM, feed_at_third, SA_RESTART);
	caught = 0;
	CHECK_EQ(read(ends[0], &byte, 1), 1);
}

TEST(a_private_futex_wait_is_interrupted)
{
	int word = 0;

	handle(SIGALRM, note, 0);
	tick_every(2000);
	CHECK_ERRNO(syscall(SYS_futex, &word, 128 /* FUTEX_WAIT_PRIVATE */, 0, NULL), EINTR);
	handle(SIGALRM, note, SA_RESTART);
	CHECK_ERRNO(syscall(SYS_futex, &word, 128, 0, &(struct timespec){ 50, 0 }), EINTR);
}

/* An interrupt lands at every instruction of every lane, sooner or later. */
TEST(a_storm_of_signals_neither_repeats_nor_drops_a_call)
{
	int fd = CHECK_OK(open("count", O_RDWR | O_CREAT, 0600));
	off_t expected = 0;
	mode_t mask = 022;

	handle(SIGALRM, note, 0);
	tick_every(700);
	while (caught < 300) {
		CHECK_EQ(lseek(fd, 1, SEEK_CUR), ++expected);
		if (expected % 64)
			continue;
		CHECK_EQ(syscall(SYS_lseek, fd, 1, SEEK_CUR), ++expected);
		mode_t previous = mask++;
		CHECK_EQ(syscall(SYS_umask, mask & 0777), previous & 0777);
		CHECK_OK(munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0), 1));
	}
}

static void *await_signal(void *unused)
{
	change_mask(SIG_UNBLOCK, SIGUSR1);
	while (!caught)
		;
	return NULL;
}

TEST(a_process_signal_finds_the_thread_that_wants_it)
{
	pthread_t thread;

	handle(SIGUSR1, note, 0);
	change_mask(SIG_BLOCK, SIGUSR1);
	CHECK_EQ(pthread_create(&thread, NULL, await_signal, NULL), 0);
	CHECK_OK(kill(getpid(), SIGUSR1));
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

TEST(a_signal_that_claims_to_be_a_timers_counts_against_the_limit)
{
	enum {
		LIMIT = 4
	};
	siginfo_t info = { .si_signo = SIGRTMIN, .si_code = SI_TIMER };

	CHECK_OK(setuid(4321)); /* Linux counts for each user. */
	int pidfd = CHECK_OK(syscall(SYS_pidfd_open, getpid(), 0));
	change_mask(SIG_BLOCK, SIGRTMIN);
	CHECK_OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ LIMIT, LIMIT }));
	for (int i = 0; i < LIMIT; i++)
		CHECK_OK(syscall(SYS_rt_sigqueueinfo, getpid(), SIGRTMIN, &info));
	CHECK_ERRNO(syscall(SYS_rt_sigqueueinfo, getpid(), SIGRTMIN, &info), EAGAIN);
	CHECK_ERRNO(syscall(SYS_pidfd_send_signal, pidfd, SIGRTMIN, &info, 0), EAGAIN);
}

TEST(a_leader_cannot_pass_for_the_kernel_to_its_group)
{
	enum {
		TO_GROUP = 1 << 2
	};
	siginfo_t info = { .si_signo = SIGUSR1, .si_code = SI_QUEUE };
	int pidfd = CHECK_OK(syscall(SYS_pidfd_open, getpid(), 0));

	handle(SIGUSR1, note, 0);
	if (syscall(SYS_pidfd_send_signal, pidfd, SIGUSR1, &info, TO_GROUP) < 0 && !in_sandbox())
		test_skip("a pidfd names no group before Linux 6.9");
	CHECK_EQ(caught, 1);
	info.si_code = SI_KERNEL;
	CHECK_ERRNO(syscall(SYS_pidfd_send_signal, pidfd, SIGUSR1, &info, TO_GROUP), EPERM);
	CHECK_OK(syscall(SYS_pidfd_send_signal, pidfd, SIGUSR1, &info, 0));
	CHECK(caught == 2 && last.si_code == SI_KERNEL);
}

static _Atomic pid_t waiting;

static void *take_one_of(void *set)
{
	waiting = gettid();
	CHECK_OK(sigwaitinfo(set, NULL));
	return NULL;
}

/* Two timers with one expiry send their signals before either waiter has run. */
TEST(two_signals_at_once_end_two_waits)
{
	struct itimerspec soon = { 0 };
	pthread_t threads[2];
	sigset_t set = change_mask(SIG_BLOCK, SIGUSR1);

	change_mask(SIG_BLOCK, SIGUSR2);
	sigaddset(&set, SIGUSR2);
	for (int i = 0; i < 2; i++) {
		waiting = 0;
		CHECK_EQ(pthread_create(&threads[i], NULL, take_one_of, &set), 0);
		while (!waiting)
			sched_yield();
		wait_until_asleep(waiting);
	}
	CHECK_OK(clock_gettime(CLOCK_MONOTONIC, &soon.it_value));
	soon.it_value.tv_nsec += 10000000;
	soon.it_value.tv_sec += soon.it_value.tv_nsec / 1000000000;
	soon.it_value.tv_nsec %= 1000000000;
	for (int i = 0; i < 2; i++) {
		struct sigevent event = { .sigev_signo = i ? SIGUSR2 : SIGUSR1 };
		timer_t timer;

		CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
		CHECK_OK(timer_settime(timer, TIMER_ABSTIME, &soon, NULL));
	}
	for (int i = 0; i < 2; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

HELPER(hears_of_a_child_by_sigchld)
{
	sigset_t set;

	sigfillset(&set);
	CHECK_OK(close((int)strtol(argv[1], NULL, 10)));
	CHECK_EQ(sigwaitinfo(&set, NULL), SIGCHLD);
	return 0;
}

TEST(an_old_program_cannot_choose_the_signal_that_a_new_one_gets)
{
	char number[16];

	change_mask(SIG_BLOCK, SIGUSR1);
	change_mask(SIG_BLOCK, SIGCHLD);
	CHECK_OK(pipe(ends));
	if (CHECK_OK(syscall(SYS_clone, SIGUSR1, 0, 0, 0, 0)) == 0) {
		close(ends[1]);
		_exit((int)read(ends[0], number, 1));
	}
	snprintf(number, sizeof(number), "%d", ends[1]);
	CHECK_OK(execl(helper_path(), "helper", "--helper", "hears_of_a_child_by_sigchld", number,
		       NULL));
}
