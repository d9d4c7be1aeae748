/* The sandbox answers some calls ahead, or inside the guest. None may differ from Linux's answer.
 */
#include "tests/guest/harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <termios.h>

enum {
	WARM_UP_ROUNDS = 200,
	TICKS = 300,
	ROUNDS = 20, /* since a window lapses by itself, which could hide a fault in one round */
	TWO_SHORT_ENTRIES = 48,
	LARGE_SIZE = 200000
};

/* Ends with the habit of reading each file that it opens. */
static void warm_up(void)
{
	char text[16];

	write_file("habit", "habit");
	for (int i = 0; i < WARM_UP_ROUNDS; i++) {
		int fd = CHECK_OK(open("habit", O_RDONLY));

		CHECK_EQ(read(fd, text, sizeof(text)), 5);
		CHECK_OK(close(fd));
	}
}

static int open_ahead(const char *text)
{
	write_file("file", text);
	warm_up();
	return CHECK_OK(open("file", O_RDONLY));
}

static const char *read_text(int fd, size_t count)
{
	static char text[64];

	text[CHECK_OK(read(fd, text, count))] = '\0';
	return text;
}

TEST(a_file_is_read_asked_about_and_closed)
{
	int set = CHECK_OK(epoll_create1(0));
	struct stat by_fd, by_name;
	struct statx extended;

	for (int round = 0; round < 3; round++) {
		int fd = open_ahead("0123456789");

		CHECK_ERRNO(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){ 0 }), EPERM);
		CHECK_OK(fstat(fd, &by_fd));
		CHECK_OK(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended));
		CHECK_ERRNO(ioctl(fd, TCGETS, &(struct termios){ 0 }), ENOTTY);
		CHECK_STR(read_text(fd, 4), "0123");
		CHECK_EQ(lseek(fd, 0, SEEK_CUR), 4);
		CHECK_STR(read_text(fd, 60), "456789");
		CHECK_STR(read_text(fd, 60), "");
		CHECK_OK(close(fd));
		CHECK_ERRNO(close(fd), EBADF);
		CHECK_OK(stat("file", &by_name));
		CHECK(by_fd.st_ino == by_name.st_ino && extended.stx_ino == by_name.st_ino);
		CHECK(by_fd.st_size == 10 && extended.stx_size == 10);
	}
}

TEST(the_offset_and_flags_reach_a_copy_of_the_descriptor)
{
	int fd = open_ahead("0123456789");

	CHECK_OK(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
	CHECK_STR(read_text(fd, 4), "0123");

	int copy = CHECK_OK(dup(fd));
	CHECK(fcntl(copy, F_GETFL) & O_NONBLOCK);
	CHECK_STR(read_text(copy, 2), "45");
	CHECK_STR(read_text(fd, 60), "6789");
}

TEST(a_bad_pointer_gives_efault_and_loses_nothing)
{
	int fd = open_ahead("0123456789");

	CHECK_ERRNO(read(fd, bad_pointer, 4), EFAULT);
	CHECK_STR(read_text(fd, 60), "0123456789");
	CHECK_ERRNO(fstat(open_ahead("text"), bad_pointer), EFAULT);
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad_pointer, NULL, 8), EFAULT);
}

/* Has a second thread act, and waits for it with no call that the sentry would see. */
static void (*_Atomic errand)(void);
static _Atomic int shared_fd;

static void *run_errands(void *unused)
{
	for (;; sched_yield()) {
		if (errand) {
			errand();
			errand = NULL;
		}
	}
	return unused;
}

static void in_another_thread(void (*action)(void))
{
	static pthread_t thread;

	errand = action;
	if (!thread)
		CHECK_EQ(pthread_create(&thread, NULL, run_errands, NULL), 0);
	while (errand)
		sched_yield();
}

static void rewrite(void)
{
	write_file("file", "newer text");
}

static void change_mode(void)
{
	CHECK_OK(chmod("file", 0600));
}

TEST(a_change_by_another_thread_is_seen)
{
	struct stat status;

	in_another_thread(warm_up);
	for (int round = 0; round < ROUNDS; round++) {
		int fd = open_ahead("old");

		in_another_thread(rewrite);
		CHECK_STR(read_text(fd, 60), "newer text");
		CHECK_OK(chmod("file", 0644));
		fd = open_ahead("old");
		in_another_thread(change_mode);
		CHECK_OK(fstat(fd, &status));
		CHECK_EQ(status.st_mode & 0777, 0600);
	}
}

static void overwrite(void)
{
	CHECK_EQ(pwrite(shared_fd, "new", 3, 0), 3);
}

TEST(a_write_by_a_descriptor_that_was_open_already_is_seen)
{
	in_another_thread(warm_up);
	write_file("file", "old");
	shared_fd = CHECK_OK(open("file", O_WRONLY));
	for (int round = 0; round < ROUNDS; round++) {
		int fd = open_ahead("old");

		in_another_thread(overwrite);
		CHECK_STR(read_text(fd, 60), "new");
	}
}

static void read_on(void)
{
	CHECK_STR(read_text(shared_fd, 2), "45");
}

static void take_the_number(void)
{
	CHECK_EQ(dup(0), shared_fd);
}

static void close_it(void)
{
	CHECK_OK(close(shared_fd));
}

TEST(threads_share_the_offset_and_the_number)
{
	char byte;

	in_another_thread(warm_up);
	shared_fd = open_ahead("0123456789");
	CHECK_STR(read_text(shared_fd, 4), "0123");
	in_another_thread(read_on);
	CHECK_STR(read_text(shared_fd, 60), "6789");
	CHECK_OK(close(shared_fd));
	in_another_thread(take_the_number);

	shared_fd = open_ahead("0123456789");
	in_another_thread(close_it);
	CHECK_ERRNO(read(shared_fd, &byte, 1), EBADF);
}

static void read_on_in_a_child(void)
{
	pid_t child = CHECK_OK(fork());

	if (!child) {
		read_on();
		_exit(0);
	}
	CHECK_EQ(child_status(child), 0);
}

TEST(the_child_of_another_thread_shares_the_offset)
{
	in_another_thread(warm_up);
	shared_fd = open_ahead("0123456789");
	CHECK_STR(read_text(shared_fd, 4), "0123");
	in_another_thread(read_on_in_a_child);
	CHECK_STR(read_text(shared_fd, 60), "6789");
}

static void lock_for_the_process(void)
{
	CHECK_OK(fcntl(shared_fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK }));
}

static void find_no_record_lock(void)
{
	struct flock lock = { .l_type = F_WRLCK };

	CHECK_OK(fcntl(shared_fd, F_OFD_GETLK, &lock));
	CHECK_EQ(lock.l_type, F_UNLCK);
}

TEST(a_close_releases_the_record_locks_that_another_thread_took)
{
	in_another_thread(warm_up);
	write_file("file", "text");
	shared_fd = CHECK_OK(open("file", O_RDONLY));

	int fd = open_ahead("text");
	in_another_thread(lock_for_the_process);
	CHECK_OK(close(fd));
	in_another_thread(find_no_record_lock);
}

static void find_it_unlocked(void)
{
	CHECK_OK(flock(shared_fd, LOCK_EX | LOCK_NB));
}

TEST(a_close_releases_a_lock_at_once)
{
	in_another_thread(warm_up);

	int fd = open_ahead("text");
	shared_fd = CHECK_OK(open("file", O_RDONLY));
	CHECK_OK(flock(fd, LOCK_EX));
	CHECK_STR(read_text(fd, 60), "text");

	pid_t waiter = CHECK_OK(fork());
	if (!waiter) {
		close(fd);
		_exit(flock(shared_fd, LOCK_EX) != 0);
	}
	wait_until_asleep(waiter);
	CHECK_STR(read_text(fd, 60), "");
	CHECK_OK(close(fd));
	in_another_thread(find_it_unlocked);
	CHECK_EQ(child_status(waiter), 0);
}

static void hear_only_the_close(void)
{
	char events[256];

	CHECK_EQ(read(shared_fd, events, sizeof(events)), sizeof(struct inotify_event));
	CHECK_EQ(((struct inotify_event *)events)->mask, IN_CLOSE_NOWRITE);
}

TEST(a_watcher_hears_no_read_that_was_not_made_and_each_close)
{
	in_another_thread(warm_up);
	write_file("file", "text");
	shared_fd = CHECK_OK(inotify_init1(IN_NONBLOCK));
	CHECK_OK(inotify_add_watch(shared_fd, "file", IN_ACCESS | IN_CLOSE_NOWRITE));
	warm_up();
	CHECK_OK(close(CHECK_OK(open("file", O_RDONLY))));
	in_another_thread(hear_only_the_close);
}

static void watch_the_file(void)
{
	shared_fd = CHECK_OK(inotify_init1(IN_NONBLOCK));
	CHECK_OK(inotify_add_watch(shared_fd, "file", IN_CLOSE_NOWRITE));
}

TEST(a_watcher_that_comes_after_the_open_hears_the_close)
{
	in_another_thread(warm_up);

	int fd = open_ahead("text");
	in_another_thread(watch_the_file);
	CHECK_OK(close(fd));
	in_another_thread(hear_only_the_close);
}

static void send_answer(void)
{
	CHECK_EQ(write(shared_fd, "answer", 6), 6);
}

TEST(a_socket_is_empty_only_until_something_comes)
{
	int ends[2];
	char byte;

	in_another_thread(warm_up);
	warm_up();
	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	shared_fd = ends[1];
	for (int round = 0; round < ROUNDS; round++) {
		CHECK_EQ(write(ends[0], "?", 1), 1);
		CHECK_ERRNO(recv(ends[0], &byte, 1, 0), EAGAIN);
		in_another_thread(send_answer);
		CHECK_STR(read_text(ends[0], 60), "answer");
	}
	CHECK_EQ(write(ends[0], "?", 1), 1);
	in_another_thread(close_it);
	CHECK_ERRNO(read(ends[0], &byte, 1), ECONNRESET);
}

static volatile sig_atomic_t ticks;

/* On a slow machine the signals may leave no time for anything else, so they end by themselves. */
static void tick(int signo)
{
	if (++ticks == TICKS)
		alarm(0);
}

/* The ticks are far enough apart for the stub to be answering again when the next one comes. */
static void start_ticking(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick, .sa_flags = SA_RESTART }, NULL);
	CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL));
}

TEST(small_reads_under_signals_give_each_byte_once)
{
	static uint32_t words[LARGE_SIZE / sizeof(uint32_t)];
	const uint32_t count = sizeof(words) / sizeof(*words);
	int fd = CHECK_OK(open("large", O_CREAT | O_WRONLY, 0644));

	for (uint32_t i = 0; i < count; i++)
		words[i] = i;
	CHECK_EQ(write(fd, words, sizeof(words)), sizeof(words));
	CHECK_OK(close(fd));
	warm_up();
	start_ticking();
	while (ticks < TICKS) {
		uint32_t word, next = 0;

		fd = CHECK_OK(open("large", O_RDONLY));
		while (ticks < TICKS && CHECK_OK(read(fd, &word, sizeof(word))))
			CHECK_EQ(word, next++);
		CHECK(ticks >= TICKS || next == count);
		CHECK_OK(close(fd));
	}
}

TEST(no_handler_runs_while_its_signal_is_blocked)
{
	sigset_t alarms, old;

	sigemptyset(&alarms);
	sigaddset(&alarms, SIGALRM);
	warm_up();
	start_ticking();
	while (ticks < TICKS) {
		CHECK_OK(sigprocmask(SIG_BLOCK, &alarms, &old));
		CHECK(!sigismember(&old, SIGALRM));

		int before = ticks;
		for (volatile int i = 0; i < 200; i++)
			;
		CHECK_EQ(ticks, before);
		CHECK_OK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &old, &old, sizeof(uint64_t)));
		CHECK(sigismember(&old, SIGALRM));
	}
}

static pthread_t main_thread;

static void signal_main_thread(void)
{
	CHECK_EQ(pthread_kill(main_thread, SIGUSR1), 0);
}

TEST(a_signal_that_came_while_blocked_is_delivered_by_the_unblocking)
{
	sigset_t user;

	sigemptyset(&user);
	sigaddset(&user, SIGUSR1);
	signal(SIGUSR1, tick);
	main_thread = pthread_self();
	in_another_thread(warm_up);
	warm_up();
	for (int round = 0; round < ROUNDS; round++) {
		CHECK_OK(sigprocmask(SIG_BLOCK, &user, NULL));
		in_another_thread(signal_main_thread);
		CHECK_EQ(ticks, round);
		CHECK_OK(sigprocmask(SIG_UNBLOCK, &user, NULL));
		CHECK_EQ(ticks, round + 1);
	}
}

TEST(a_signal_reaches_a_thread_that_has_just_unblocked_it)
{
	sigset_t user;

	sigemptyset(&user);
	sigaddset(&user, SIGUSR1);
	signal(SIGUSR1, tick);
	main_thread = pthread_self();
	in_another_thread(warm_up);
	CHECK_OK(sigprocmask(SIG_BLOCK, &user, NULL));
	warm_up();
	CHECK_OK(sigprocmask(SIG_UNBLOCK, &user, NULL));
	in_another_thread(signal_main_thread);
	while (!ticks)
		sched_yield();
}

static void ignore_user_signal(void)
{
	signal(SIGUSR2, SIG_IGN);
}

TEST(an_action_that_another_thread_sets_is_seen)
{
	struct sigaction action;

	in_another_thread(warm_up);
	warm_up();
	CHECK_OK(sigaction(SIGUSR1, NULL, &action));
	CHECK_OK(sigaction(SIGUSR2, NULL, &action));
	CHECK(action.sa_handler == SIG_DFL);
	in_another_thread(ignore_user_signal);
	CHECK_OK(sigaction(SIGUSR2, NULL, &action));
	CHECK(action.sa_handler == SIG_IGN);
}

static void *own_id(void *unused)
{
	return (void *)(long)gettid();
}

TEST(ids_follow_new_threads_children_and_users)
{
	void *last = NULL;

	warm_up();
	for (int round = 0; round < ROUNDS; round++) {
		pthread_t thread;
		void *tid;

		CHECK_EQ(pthread_create(&thread, NULL, own_id, NULL), 0);
		CHECK_EQ(pthread_join(thread, &tid), 0);
		CHECK(tid != last && (long)tid != gettid());
		last = tid;
	}

	pid_t own = getpid(), child = CHECK_OK(vfork());
	if (!child)
		_exit(getpid() == own);
	CHECK_EQ(child_status(child), 0);
	CHECK_EQ(getpid(), own);
	CHECK_OK(setresgid(4, 5, 0));
	CHECK_OK(setresuid(2, 3, 0));
	CHECK(getuid() == 2 && geteuid() == 3 && getgid() == 4 && getegid() == 5);
}

static void refuse_getuid_to_all(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getuid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK_OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
			 &(struct sock_fprog){ 4, code }));
}

TEST(a_filter_sees_every_call_from_the_moment_that_it_is_set)
{
	in_another_thread(warm_up);
	warm_up();
	CHECK_EQ(syscall(SYS_getuid), 0);
	in_another_thread(refuse_getuid_to_all);
	for (int i = 0; i < 3; i++)
		CHECK_ERRNO(syscall(SYS_getuid), EDOM);
}

TEST(the_end_of_a_directory_is_not_for_ever)
{
	char entries[1024];

	CHECK_OK(mkdir("folder", 0700));
	write_file("folder/one", "");
	warm_up();
	for (int round = 0; round < WARM_UP_ROUNDS; round++) {
		int fd = CHECK_OK(open("folder", O_RDONLY | O_DIRECTORY));
		long first = CHECK_OK(syscall(SYS_getdents64, fd, entries, TWO_SHORT_ENTRIES));
		long rest = CHECK_OK(syscall(SYS_getdents64, fd, entries, sizeof(entries)));

		CHECK(first > 0 && rest > 0);
		CHECK_EQ(syscall(SYS_getdents64, fd, entries, sizeof(entries)), 0);
		CHECK_EQ(read(fd, entries, 1),
			 -1); /* EISDIR, or on ext4 EINVAL for its last offset */
		CHECK_OK(lseek(fd, 0, SEEK_SET));
		CHECK_EQ(syscall(SYS_getdents64, fd, entries, sizeof(entries)), first + rest);
		CHECK_OK(close(fd));
	}
}

static void wake_up(int signo)
{
	(void)signo;
}

TEST(a_short_sleep_lasts_its_time_unless_a_handler_ends_it)
{
	const struct timespec doze = { .tv_nsec = 2000000 };
	struct timespec before, after;

	warm_up();
	for (int round = 0; round < 2 * ROUNDS; round++) {
		CHECK_OK(clock_gettime(CLOCK_MONOTONIC, &before));
		CHECK_OK(nanosleep(&doze, NULL));
		CHECK_OK(clock_gettime(CLOCK_MONOTONIC, &after));
		CHECK((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec -
			      before.tv_nsec >=
		      doze.tv_nsec);
	}
	CHECK_ERRNO(nanosleep(&(struct timespec){ .tv_nsec = -1 }, NULL), EINVAL);
	CHECK_ERRNO(nanosleep(bad_pointer, NULL), EFAULT);

	struct sigaction action = { .sa_handler = wake_up, .sa_flags = SA_RESTART };
	CHECK_OK(sigaction(SIGALRM, &action, NULL));
	CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 7000 }, { 0, 7000 } }, NULL));
	for (int round = 0; round < ROUNDS; round++) {
		while (nanosleep(&doze, NULL) == 0)
			continue;
		CHECK_EQ(errno, EINTR);
	}
}
