/* The oldest and the newest calls by which one task waits and another wakes it. */
#include "tests/guest/harness.h"

#include <linux/futex.h>
#include <mqueue.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <time.h>

/* Linux 6.7 */
enum {
	CALL_FUTEX_WAKE = 454,
	CALL_FUTEX_WAIT,
	CALL_FUTEX_REQUEUE,
	WORD_OF_32_BITS = 2,
};

struct futex_word {
	uint64_t value, address;
	uint32_t flags, reserved;
};

TEST(the_first_epoll_and_eventfd_work_with_the_latest_wait)
{
	int epoll = CHECK_OK(syscall(SYS_epoll_create, 1));
	int counter = CHECK_OK(syscall(SYS_eventfd, 3));
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = 7 };
	eventfd_t count;

	CHECK_ERRNO(syscall(SYS_epoll_create, 0), EINVAL);
	CHECK(fcntl(epoll, F_GETFD) == 0 && fcntl(counter, F_GETFD) == 0);
	CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, counter, &event));
	event.data.u32 = 0;
	CHECK_EQ(syscall(SYS_epoll_pwait2, epoll, &event, 1, NULL, NULL, 0), 1);
	CHECK(event.data.u32 == 7 && eventfd_read(counter, &count) == 0 && count == 3);
	CHECK_EQ(
		syscall(SYS_epoll_pwait2, epoll, &event, 1, &(struct timespec){ 0, 1000 }, NULL, 0),
		0);
	CHECK_ERRNO(
		syscall(SYS_epoll_pwait2, epoll, &event, 1, &(struct timespec){ 0, -1 }, NULL, 0),
		EINVAL);
}

TEST(signals_to_a_thread_reach_the_first_signalfd)
{
	siginfo_t queued = { .si_code = SI_QUEUE, .si_value.sival_int = 42 };
	struct signalfd_siginfo got;
	sigset_t wanted;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	sigprocmask(SIG_BLOCK, &wanted, NULL);

	int fd = CHECK_OK(syscall(SYS_signalfd, -1, &wanted, sizeof(uint64_t)));
	CHECK_OK(syscall(SYS_tkill, gettid(), SIGUSR1));
	CHECK_OK(read(fd, &got, sizeof(got)));
	CHECK(got.ssi_code == SI_TKILL && got.ssi_pid == getpid());
	CHECK_OK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGUSR1, &queued));
	CHECK_OK(read(fd, &got, sizeof(got)));
	CHECK(got.ssi_code == SI_QUEUE && got.ssi_int == 42);
	CHECK_ERRNO(syscall(SYS_tkill, 0, SIGUSR1), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_tgsigqueueinfo, getppid(), gettid(), 0, &queued), ESRCH);
	CHECK_ERRNO(syscall(SYS_signalfd, -1, &wanted, 4), EINVAL);
}

static long wait_on(uint32_t *word, uint32_t value)
{
	return syscall(CALL_FUTEX_WAIT, word, value, FUTEX_BITSET_MATCH_ANY, WORD_OF_32_BITS, NULL,
		       CLOCK_MONOTONIC);
}

static long wake_one(uint32_t *word)
{
	return syscall(CALL_FUTEX_WAKE, word, FUTEX_BITSET_MATCH_ANY, 1, WORD_OF_32_BITS);
}

TEST(a_waiter_is_moved_and_woken_by_the_new_futex_calls)
{
	uint32_t *words =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct futex_word pair[] = { { 0, (uintptr_t)&words[0], WORD_OF_32_BITS },
				     { 0, (uintptr_t)&words[1], WORD_OF_32_BITS } };

	if (wake_one(words) < 0 && errno == ENOSYS && !in_sandbox())
		test_skip("needs Linux 6.7");
	CHECK_ERRNO(wait_on(words, 1), EAGAIN);

	pid_t child = CHECK_OK(fork());
	if (!child)
		_exit(wait_on(words, 0) != 0);
	while (CHECK_OK(syscall(CALL_FUTEX_REQUEUE, pair, 0, 0, 1)) == 0)
		usleep(1000);
	CHECK_EQ(wake_one(&words[0]), 0);
	CHECK_EQ(wake_one(&words[1]), 1);
	CHECK_EQ(child_status(child), 0);
	pair[0].value = 1;
	CHECK_ERRNO(syscall(CALL_FUTEX_REQUEUE, pair, 0, 0, 1), EAGAIN);
}

TEST(the_robust_list_is_the_one_that_was_set)
{
	static struct robust_list_head head = { .list.next = &head.list };
	struct robust_list_head *got;
	size_t size;

	CHECK_OK(syscall(SYS_set_robust_list, &head, sizeof(head)));
	CHECK_OK(syscall(SYS_get_robust_list, 0, &got, &size));
	CHECK(got == &head && size == sizeof(head));
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(syscall(SYS_get_robust_list, getppid(), &got, &size), EPERM);
}

TEST(semop_does_all_or_nothing)
{
	int set = CHECK_OK(semget(IPC_PRIVATE, 2, 0600));
	struct sembuf steps[] = { { 0, 2, 0 }, { 1, -1, IPC_NOWAIT } };

	CHECK_ERRNO(syscall(SYS_semop, set, steps, 2), EAGAIN);
	CHECK_EQ(semctl(set, 0, GETVAL), 0);
	CHECK_OK(syscall(SYS_semop, set, steps, 1));
	CHECK_EQ(semctl(set, 0, GETVAL), 2);
	CHECK_ERRNO(syscall(SYS_semop, set, &(struct sembuf){ 2, 1, 0 }, 1), EFBIG);
	CHECK_OK(semctl(set, 0, IPC_RMID));
}

TEST(only_a_queues_blocking_can_be_changed)
{
	struct mq_attr attributes = { .mq_maxmsg = 2, .mq_msgsize = 8 };
	mqd_t queue = CHECK_OK(mq_open("/changed", O_RDWR | O_CREAT, 0600, &attributes));
	char text[8];

	CHECK_OK(mq_unlink("/changed"));
	CHECK_OK(mq_send(queue, "x", 1, 0));
	CHECK_OK(mq_setattr(queue, &(struct mq_attr){ .mq_flags = O_NONBLOCK, .mq_maxmsg = 5 },
			    &attributes));
	CHECK(attributes.mq_flags == 0 && attributes.mq_curmsgs == 1);
	CHECK_OK(mq_getattr(queue, &attributes));
	CHECK(attributes.mq_flags == O_NONBLOCK && attributes.mq_maxmsg == 2);
	CHECK_EQ(mq_receive(queue, text, sizeof(text), NULL), 1);
	CHECK_ERRNO(mq_receive(queue, text, sizeof(text), NULL), EAGAIN);
	CHECK_ERRNO(mq_setattr(queue, &(struct mq_attr){ .mq_flags = O_APPEND }, NULL), EINVAL);
}
