/* poll, select, epoll, eventfd, timerfd and signalfd. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/personality.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "tests/guest/readiness.h"

static int watch(int set, int operation, int fd, uint32_t events)
{
	return epoll_ctl(set, operation, fd, &(struct epoll_event){ events, { .fd = fd } });
}

static int set_of(int fd, uint32_t events)
{
	int set = (int)CHECK_OK(epoll_create1(0));

	CHECK_OK(watch(set, EPOLL_CTL_ADD, fd, events));
	return set;
}

/* The descriptor of the next event, or -1. */
static int next_event(int set, int timeout)
{
	struct epoll_event event;

	return CHECK_OK(epoll_wait(set, &event, 1, timeout)) ? event.data.fd : -1;
}

static void do_nothing(int signo)
{
}

TEST(poll_writes_only_revents)
{
	int fds[2];

	CHECK_OK(pipe(fds));
	close(fds[1]);

	struct pollfd asked[] = { { fds[0], POLLIN, 0 }, { 999, POLLIN, 0 }, { -1, POLLIN, 7 } };

	CHECK_EQ(poll(asked, 3, -1), 2);
	CHECK_EQ(asked[0].events, POLLIN);
	CHECK_EQ(asked[0].revents, POLLHUP);
	CHECK_EQ(asked[1].revents, POLLNVAL);
	CHECK_EQ(asked[2].revents, 0);
	CHECK_ERRNO(syscall(SYS_poll, bad_pointer, 1, 0), EFAULT);
	CHECK_ERRNO(syscall(SYS_poll, asked, -1, 0), EINVAL);
}

TEST(sleepers_wake_for_another_process)
{
	int event = eventfd(0, 0);
	int set = set_of(event, EPOLLIN);
	pid_t children[3];
	fd_set readable;

	FD_ZERO(&readable);
	FD_SET(event, &readable);
	if (!(children[0] = fork()))
		_exit(poll(&(struct pollfd){ set, POLLIN, 0 }, 1, -1));
	if (!(children[1] = fork()))
		_exit(select(event + 1, &readable, NULL, NULL, NULL));
	if (!(children[2] = fork()))
		_exit(next_event(set, -1) == event);
	for (int i = 0; i < 3; i++)
		wait_until_asleep(children[i]);
	CHECK_OK(eventfd_write(event, 1));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(child_status(children[i]), 1);
}

TEST(select_counts_each_set_and_updates_the_timeout)
{
	int both = eventfd(1, 0);
	int idle = eventfd(0, 0);
	struct timeval timeout = { 0, 2000 };
	fd_set in, out;

	FD_ZERO(&in);
	FD_SET(both, &in);
	FD_SET(idle, &in);
	out = in;
	CHECK_EQ(select(idle + 1, &in, &out, NULL, NULL), 3);
	CHECK(FD_ISSET(both, &in) && !FD_ISSET(idle, &in) && FD_ISSET(idle, &out));
	CHECK_EQ(syscall(SYS_select, idle + 1, NULL, NULL, &out, &timeout), 0);
	CHECK(!FD_ISSET(idle, &out) && timeout.tv_usec == 0);
	close(both);
	CHECK_ERRNO(select(idle + 1, &in, NULL, NULL, NULL), EBADF);
	CHECK_ERRNO(select(-1, NULL, NULL, NULL, NULL), EINVAL);
	CHECK_ERRNO(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){ -1, 0 }), EINVAL);
}

TEST(masks_let_a_pending_signal_in_and_are_restored)
{
	struct epoll_event event;
	sigset_t none, after;

	sigemptyset(&none);
	signal(SIGUSR1, do_nothing);
	hold_signal(SIGUSR1);
	raise(SIGUSR1);
	CHECK_ERRNO(ppoll(NULL, 0, &(struct timespec){ 0 }, &none), EINTR);
	raise(SIGUSR1);
	CHECK_ERRNO(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
	raise(SIGUSR1);
	CHECK_ERRNO(epoll_pwait(epoll_create1(0), &event, 1, -1, &none), EINTR);
	sigprocmask(SIG_BLOCK, NULL, &after);
	CHECK(sigismember(&after, SIGUSR1));
}

TEST(epoll_ctl_errors)
{
	int event = eventfd(0, 0);
	int set = set_of(event, EPOLLIN);
	int other = eventfd(0, 0);

	CHECK_ERRNO(watch(set, EPOLL_CTL_ADD, event, EPOLLIN), EEXIST);
	CHECK_ERRNO(watch(set, EPOLL_CTL_MOD, other, EPOLLIN), ENOENT);
	CHECK_ERRNO(watch(set, EPOLL_CTL_ADD, set, EPOLLIN), EINVAL);
	CHECK_ERRNO(watch(event, EPOLL_CTL_ADD, other, EPOLLIN), EINVAL);
	CHECK_ERRNO(watch(set, EPOLL_CTL_ADD, creat("file", 0600), EPOLLIN), EPERM);
	CHECK_ERRNO(watch(set, EPOLL_CTL_ADD, other, EPOLLEXCLUSIVE | EPOLLONESHOT), EINVAL);
	CHECK_ERRNO(watch(set, EPOLL_CTL_ADD, 99, EPOLLIN), EBADF);
	CHECK_ERRNO(epoll_ctl(set, EPOLL_CTL_ADD, other, NULL), EFAULT);
	CHECK_OK(epoll_ctl(set, EPOLL_CTL_DEL, event, NULL));
}

TEST(epoll_level_edge_and_one_shot)
{
	int event = eventfd(1, 0);
	int level = set_of(event, EPOLLIN);
	int edge = set_of(event, EPOLLIN | EPOLLET);
	int once = set_of(event, EPOLLIN | EPOLLONESHOT);

	for (int round = 0; round < 2; round++) {
		CHECK_EQ(next_event(level, 0), event);
		CHECK_EQ(next_event(edge, 0), round ? -1 : event);
		CHECK_EQ(next_event(once, 0), round ? -1 : event);
	}
	CHECK_OK(eventfd_write(event, 1));
	CHECK_EQ(next_event(edge, 0), event);
	CHECK_EQ(next_event(once, 1), -1);
	CHECK_OK(watch(once, EPOLL_CTL_MOD, event, EPOLLIN));
	CHECK_EQ(next_event(once, 0), event);
}

TEST(epoll_takes_turns_and_loses_nothing_to_a_fault)
{
	int first = eventfd(1, 0);
	int second = eventfd(1, 0);
	int set = set_of(first, EPOLLIN);

	CHECK_OK(watch(set, EPOLL_CTL_ADD, second, EPOLLIN | EPOLLET));
	CHECK_ERRNO(syscall(SYS_epoll_wait, set, bad_pointer, 2, 0), EFAULT);
	CHECK_EQ(next_event(set, 0), first);
	CHECK_EQ(next_event(set, 0), second);
	CHECK_EQ(next_event(set, 0), first);
}

TEST(epoll_entry_lasts_until_the_last_close)
{
	int event = eventfd(1, 0);
	int copy = dup(event);
	int set = set_of(event, EPOLLIN);

	close(event);
	CHECK_EQ(next_event(set, 0), event);
	close(copy);
	CHECK_EQ(next_event(set, 0), -1);
}

TEST(epoll_exclusive_wakes_one_waiter)
{
	int event = eventfd(0, 0);
	int sets[3];

	for (int i = 0; i < 3; i++)
		sets[i] = set_of(event, EPOLLIN | EPOLLET | EPOLLEXCLUSIVE);

	pid_t child = fork();

	if (child == 0)
		_exit(next_event(sets[1], -1) == event);
	wait_until_asleep(child);
	CHECK_OK(eventfd_write(event, 1));
	CHECK_EQ(child_status(child), 1);
	CHECK_EQ(next_event(sets[2], 0), -1);
}

TEST(select_keeps_a_sticky_timeout)
{
	struct timeval timeout = { 0, 1000 };

	CHECK_OK(syscall(SYS_personality, STICKY_TIMEOUTS));
	CHECK_EQ(syscall(SYS_select, 0, NULL, NULL, NULL, &timeout), 0);
	CHECK_EQ(timeout.tv_usec, 1000);
}

TEST(epoll_nesting_is_bounded)
{
	int event = eventfd(0, 0);
	int sets[5] = { set_of(event, EPOLLIN) };

	for (int i = 1; i < 5; i++)
		sets[i] = set_of(sets[i - 1], EPOLLIN);
	CHECK_ERRNO(watch(sets[0], EPOLL_CTL_ADD, sets[2], EPOLLIN), ELOOP);
	CHECK_ERRNO(watch(epoll_create1(0), EPOLL_CTL_ADD, sets[4], EPOLLIN), ELOOP);
	CHECK_EQ(next_event(sets[4], 0), -1);
	CHECK_OK(eventfd_write(event, 1));
	CHECK_EQ(next_event(sets[4], 0), sets[3]);
}

TEST(eventfd_counts)
{
	int event = eventfd(2, EFD_NONBLOCK);
	int semaphore = eventfd(2, EFD_SEMAPHORE);
	eventfd_t value;

	CHECK_ERRNO(read(event, &value, 4), EINVAL);
	CHECK_ERRNO(eventfd_write(event, UINT64_MAX), EINVAL);
	CHECK_OK(eventfd_write(event, UINT64_MAX - 3));
	CHECK_EQ(ready_now(event), POLLIN);
	CHECK_ERRNO(eventfd_write(event, 1), EAGAIN);
	CHECK_OK(eventfd_read(event, &value));
	CHECK_EQ(value, UINT64_MAX - 1);
	CHECK_ERRNO(eventfd_read(event, &value), EAGAIN);
	CHECK_OK(eventfd_read(semaphore, &value));
	CHECK_EQ(value, 1);
	CHECK_EQ(ready_now(semaphore), POLLIN | POLLOUT);
}

TEST(timerfd_counts_missed_expirations)
{
	int timer = timerfd_create(CLOCK_REALTIME, 0);
	struct itimerspec setting = { .it_interval = { 1000, 0 } };
	uint64_t ticks;

	clock_gettime(CLOCK_REALTIME, &setting.it_value);
	setting.it_value.tv_sec -= 2500;
	CHECK_OK(timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL));
	CHECK_EQ(read(timer, &ticks, sizeof(ticks)), sizeof(ticks));
	CHECK_EQ(ticks, 3);
	CHECK_EQ(ready_now(timer), 0);
	CHECK_OK(timerfd_gettime(timer, &setting));
	CHECK(setting.it_value.tv_sec > 400 && setting.it_value.tv_sec <= 500);
	CHECK_ERRNO(timerfd_gettime(eventfd(0, 0), &setting), EINVAL);
	CHECK_ERRNO(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
}

TEST(timerfd_gives_an_edge_after_each_read)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
	int set = set_of(timer, EPOLLIN | EPOLLET);
	uint64_t ticks;

	CHECK_OK(timerfd_settime(timer, 0, &(struct itimerspec){ { 0, 500000 }, { 0, 1 } }, NULL));
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(next_event(set, PATIENCE_MS), timer);
		CHECK_EQ(read(timer, &ticks, sizeof(ticks)), sizeof(ticks));
	}
}

TEST(signalfd_reads_queued_signals)
{
	sigset_t set = hold_signal(SIGRTMIN);
	int signals = signalfd(-1, &set, SFD_NONBLOCK);
	struct signalfd_siginfo infos[3];

	CHECK_ERRNO(read(signals, infos, sizeof(infos)), EAGAIN);
	for (int i = 1; i <= 2; i++)
		CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){ i }));
	CHECK_ERRNO(read(signals, infos, 8), EINVAL);
	CHECK_EQ(read(signals, infos, sizeof(infos)), 2 * sizeof(infos[0]));
	CHECK_EQ(infos[1].ssi_int, 2);
	CHECK_EQ(infos[1].ssi_pid, getpid());
	CHECK_EQ(infos[1].ssi_code, SI_QUEUE);
}

TEST(signalfd_outlives_a_process_that_polled_it)
{
	sigset_t wanted = hold_signal(SIGCHLD);
	int signals = signalfd(-1, &wanted, 0);
	int set = set_of(signals, EPOLLIN);
	struct signalfd_siginfo info;
	pid_t child = fork();

	if (child == 0)
		_exit(ready_now(signals) ? 1 : 7);
	CHECK_EQ(next_event(set, PATIENCE_MS), signals);
	CHECK_EQ(child_status(child), 7);
	CHECK_EQ(read(signals, &info, sizeof(info)), sizeof(info));
	CHECK_EQ(info.ssi_status, 7);
	CHECK_EQ(info.ssi_pid, child);
}

TEST(event_files_have_no_offset)
{
	int counter = CHECK_OK(eventfd(1, 0));
	uint64_t value = 1;

	CHECK_EQ(lseek(counter, 8, SEEK_SET), 0);
	CHECK_ERRNO(pread(counter, &value, sizeof(value), 0), ESPIPE);
	CHECK_ERRNO(pwrite(counter, &value, sizeof(value), 0), ESPIPE);
}
