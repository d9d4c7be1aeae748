/* The futexes that the sentry serves: shared, priority-inheriting and robust ones. */
#include "harness.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>

#define CONTENDERS 3
#define ROUNDS 2000

static void *shared_page(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

static long futex(uint32_t *word, int op, uint32_t value, long second, uint32_t *other,
		  uint32_t third)
{
	return syscall(SYS_futex, word, op, value, second, other, third);
}

static pid_t start_waiter(uint32_t *word, uint32_t bitset)
{
	pid_t child = CHECK_OK(fork());

	if (child == 0)
		_exit(futex(word, FUTEX_WAIT_BITSET, 0, 0, NULL, bitset) != 0);
	wait_until_asleep(child);
	return child;
}

TEST(wait_checks_its_arguments)
{
	const struct timespec brief = { .tv_nsec = 1000 }, invalid = { .tv_nsec = -1 };
	uint32_t *word = shared_page();

	CHECK_ERRNO(futex(word, FUTEX_WAIT, 1, 0, NULL, 0), EAGAIN);
	CHECK_ERRNO(futex(word, FUTEX_WAIT, 0, (long)&brief, NULL, 0), ETIMEDOUT);
	CHECK_ERRNO(futex(word, FUTEX_WAIT, 0, (long)&invalid, NULL, 0), EINVAL);
	CHECK_ERRNO(syscall(SYS_futex, (char *)word + 1, FUTEX_WAIT, 0, NULL), EINVAL);
	CHECK_ERRNO(futex(bad_pointer, FUTEX_WAIT, 0, 0, NULL, 0), EFAULT);
	CHECK_ERRNO(futex(bad_pointer, FUTEX_WAKE, 1, 0, NULL, 0), EFAULT);
	CHECK_ERRNO(futex(word, FUTEX_WAIT_BITSET, 0, 0, NULL, 0), EINVAL);
	CHECK_ERRNO(futex(word, 99, 0, 0, NULL, 0), ENOSYS);
}

TEST(a_word_is_the_same_at_two_addresses)
{
	int fd = CHECK_OK(memfd_create("words", 0));

	CHECK_OK(ftruncate(fd, 8192));
	uint32_t *whole = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	uint32_t *half = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 4096);
	pid_t child = start_waiter(half, 1);

	CHECK_EQ(futex(whole, FUTEX_WAKE, 1, 0, NULL, 0), 0);
	CHECK_EQ(futex(whole + 1024, FUTEX_WAKE_BITSET, 1, 0, NULL, 2), 0);
	CHECK_EQ(futex(whole + 1024, FUTEX_WAKE, 1, 0, NULL, 0), 1);
	CHECK_EQ(child_status(child), 0);
}

TEST(requeue_wakes_some_and_moves_the_rest)
{
	uint32_t *words = shared_page();
	pid_t children[3];

	for (int i = 0; i < 3; i++)
		children[i] = start_waiter(words, FUTEX_BITSET_MATCH_ANY);
	CHECK_ERRNO(futex(words, FUTEX_CMP_REQUEUE, 1, 9, words + 1, 5), EAGAIN);
	CHECK_EQ(futex(words, FUTEX_CMP_REQUEUE, 1, 9, words + 1, 0), 3);
	CHECK_EQ(futex(words, FUTEX_WAKE, 9, 0, NULL, 0), 0);
	CHECK_EQ(futex(words + 1, FUTEX_WAKE, 9, 0, NULL, 0), 2);
	for (int i = 0; i < 3; i++)
		CHECK_EQ(child_status(children[i]), 0);
}

TEST(wake_op_changes_the_second_word)
{
	uint32_t *words = shared_page();
	pid_t child = start_waiter(words + 1, FUTEX_BITSET_MATCH_ANY);

	CHECK_EQ(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1,
		       FUTEX_OP(FUTEX_OP_ADD, 7, FUTEX_OP_CMP_EQ, 0)),
		 1);
	CHECK_EQ(words[1], 7);
	CHECK_EQ(child_status(child), 0);
}

static void *wake_until_heard(void *word)
{
	while (futex(word, FUTEX_WAKE_PRIVATE, 1, 0, NULL, 0) == 0)
		usleep(1000);
	return NULL;
}

TEST(waitv_hears_a_private_wake)
{
	uint32_t words[2] = { 0 };
	struct futex_waitv list[2] = {
		{ .uaddr = (uintptr_t)&words[0], .flags = FUTEX_32 },
		{ .uaddr = (uintptr_t)&words[1], .flags = FUTEX_32 | FUTEX_PRIVATE_FLAG },
	};
	pthread_t thread;

	if (syscall(SYS_futex_waitv, NULL, 0, 0, NULL, 0) < 0 && errno == ENOSYS)
		test_skip("this kernel has no futex_waitv");
	CHECK_EQ(pthread_create(&thread, NULL, wake_until_heard, &words[1]), 0);
	CHECK_EQ(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), 1);
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

struct counter {
	pthread_mutex_t mutex;
	int value;
};

static struct counter *counter_new(int protocol, int robustness)
{
	struct counter *counter = shared_page();
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutexattr_setrobust(&attributes, robustness);
	CHECK_EQ(pthread_mutex_init(&counter->mutex, &attributes), 0);
	return counter;
}

static void *count_up(void *argument)
{
	struct counter *counter = argument;

	for (int i = 0; i < ROUNDS; i++) {
		CHECK_EQ(pthread_mutex_lock(&counter->mutex), 0);
		int value = counter->value;
		if (i % 64 == 0)
			sched_yield();
		counter->value = value + 1;
		CHECK_EQ(pthread_mutex_unlock(&counter->mutex), 0);
	}
	return NULL;
}

TEST(a_contended_pi_mutex_excludes)
{
	struct counter *counter = counter_new(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
	pthread_t threads[CONTENDERS];

	for (int i = 0; i < CONTENDERS; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, count_up, counter), 0);
	for (int i = 0; i < CONTENDERS; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	CHECK_EQ(counter->value, CONTENDERS * ROUNDS);
}

TEST(pi_calls_check_the_owner)
{
	uint32_t word = 0;

	CHECK_ERRNO(futex(&word, FUTEX_UNLOCK_PI, 0, 0, NULL, 0), EPERM);
	CHECK_OK(futex(&word, FUTEX_LOCK_PI, 0, 0, NULL, 0));
	CHECK_EQ(word, gettid());
	CHECK_ERRNO(futex(&word, FUTEX_TRYLOCK_PI, 0, 0, NULL, 0), EDEADLK);
	CHECK_OK(futex(&word, FUTEX_UNLOCK_PI, 0, 0, NULL, 0));
	CHECK_EQ(word, 0);
}

static void check_death_of_owner(int protocol)
{
	struct counter *counter = counter_new(protocol, PTHREAD_MUTEX_ROBUST);
	pid_t parent = getpid();
	int held[2];
	char byte;

	CHECK_OK(pipe(held));
	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		CHECK_EQ(pthread_mutex_lock(&counter->mutex), 0);
		CHECK_EQ(write(held[1], "x", 1), 1);
		while (!(*(volatile int *)&counter->mutex & FUTEX_WAITERS))
			usleep(1000);
		wait_until_asleep(parent);
		raise(SIGKILL);
	}
	CHECK_EQ(read(held[0], &byte, 1), 1);
	CHECK_EQ(pthread_mutex_lock(&counter->mutex), EOWNERDEAD);
	CHECK_EQ(child_status(child), 128 + SIGKILL);
}

TEST(a_robust_mutex_outlives_its_owner)
{
	check_death_of_owner(PTHREAD_PRIO_NONE);
}

TEST(a_robust_pi_mutex_outlives_its_owner)
{
	check_death_of_owner(PTHREAD_PRIO_INHERIT);
}

TEST(a_circular_robust_list_ends)
{
	static struct robust_list loop = { &loop };
	static struct robust_list_head head = { .list = { &loop } };
	pid_t child = CHECK_OK(fork());

	if (child == 0)
		_exit(syscall(SYS_set_robust_list, &head, sizeof(head)) != 0);
	CHECK_EQ(child_status(child), 0);
}

TEST(wake_op_makes_each_change)
{
	static const struct {
		int change, operand;
		uint32_t result;
	} steps[] = { { FUTEX_OP_SET, 12, 12 },
		      { FUTEX_OP_ADD, -2, 10 },
		      { FUTEX_OP_OR, 3, 11 },
		      { FUTEX_OP_ANDN, 6, 9 },
		      { FUTEX_OP_XOR, 5, 12 } };
	uint32_t *words = shared_page();

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		CHECK_OK(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1,
			       FUTEX_OP(steps[i].change, steps[i].operand, FUTEX_OP_CMP_EQ, 0)));
		CHECK_EQ(words[1], steps[i].result);
	}
	CHECK_OK(mprotect(words, 1, PROT_READ));
	CHECK_ERRNO(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1, 0), EFAULT);
}

TEST(wake_op_loses_nobodys_change)
{
	uint32_t *words = shared_page();
	uint32_t *counter = words + 1, *stop = words + 2, *added = words + 3;
	pid_t child = CHECK_OK(fork());

	if (child == 0) {
		for (; !__atomic_load_n(stop, __ATOMIC_SEQ_CST); ++*added)
			__atomic_add_fetch(counter, 1, __ATOMIC_SEQ_CST);
		_exit(0);
	}
	while (!__atomic_load_n(counter, __ATOMIC_SEQ_CST))
		usleep(100);
	for (int round = 0; round < 200; round++)
		CHECK_OK(futex(words, FUTEX_WAKE_OP, 1, 1, counter,
			       FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0)));
	__atomic_store_n(stop, 1, __ATOMIC_SEQ_CST);
	CHECK_EQ(child_status(child), 0);
	CHECK_EQ(*counter - *added, 200);
}
