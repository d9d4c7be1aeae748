#include "base/buffer.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/loop.h"
#include "base/timer.h"
#include "base/waitq.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	ITEMS = 1000
};

static struct item {
	struct hash_link link;
	struct timer timer;
	bool present;
} items[ITEMS];

static bool is_found(struct hash *table, int index)
{
	hash_for_each_match(struct item, item, table, link, hash_number(index))
		if (item == &items[index])
			return true;
	return false;
}

UNIT_TEST(a_hash_table_agrees_with_a_plain_array)
{
	struct hash table = { 0 };
	size_t visited = 0;

	srandom(1);
	for (int step = 0; step < 20 * ITEMS; step++) {
		int index = random() % ITEMS;

		ck_assert_int_eq(is_found(&table, index), items[index].present);
		if (items[index].present)
			hash_remove(&table, &items[index].link);
		else
			hash_add(&table, &items[index].link, hash_number(index));
		items[index].present = !items[index].present;
	}

	size_t count = table.count;
	hash_for_each(struct item, item, &table, link) {
		hash_remove(&table, &item->link);
		visited++;
	}
	ck_assert_uint_eq(visited, count);
	ck_assert_uint_eq(table.count, 0);
	hash_fini(&table);
}

static int64_t last_fired;

static void fire_in_order(struct timer *timer)
{
	struct item *item = container_of(timer, struct item, timer);

	ck_assert(item->present);
	ck_assert_int_ge(timer->deadline, last_fired);
	last_fired = timer->deadline;
	item->present = false;
}

UNIT_TEST(timers_fire_in_order_whatever_is_cancelled)
{
	srandom(2);
	for (int step = 0; step < 20 * ITEMS; step++) {
		struct item *item = &items[random() % ITEMS];

		item->present = random() % 3;
		timer_arm(&item->timer, item->present ? random() % 5000 : NO_DEADLINE,
			  fire_in_order);
	}
	while (timers_fire() != NO_DEADLINE)
		;
	for (int i = 0; i < ITEMS; i++)
		ck_assert(!items[i].present);
}

UNIT_TEST(a_reader_takes_back_what_was_packed_and_no_more)
{
	struct buffer buffer = { 0 };

	buffer_pack_u32(&buffer, 7);
	buffer_pack_string(&buffer, "text");

	struct reader whole = reader_of(buffer.data, buffer.size);
	ck_assert_uint_eq(reader_u32(&whole), 7);
	ck_assert_str_eq(reader_string(&whole), "text");
	ck_assert(!whole.failed);

	struct reader cut = reader_of(buffer.data, buffer.size - 1);
	reader_u32(&cut);
	ck_assert_str_eq(reader_string(&cut), "");
	ck_assert(cut.failed);
	buffer_fini(&buffer);
}

UNIT_TEST(a_buffer_keeps_to_its_limit)
{
	struct buffer buffer = { .limit = 600 };

	buffer_printf(&buffer, "%0500d", 1);
	ck_assert_uint_eq(buffer.size, 500);
	buffer_printf(&buffer, "%0101d", 1);
	ck_assert(buffer.failed);
	ck_assert_uint_eq(strlen(buffer.data), 500);
	buffer_fini(&buffer);
}

UNIT_TEST(an_error_gains_context_on_the_way_up)
{
	struct error error = { 0 };

	error_wrap(&error, -ENOENT, "cwd");
	ck_assert_int_eq(error_wrap(&error, -ENOENT, "%s", "config.json"), -ENOENT);
	ck_assert_str_eq(error.text, "config.json: cwd: No such file or directory");
}

static struct waitq queue;
static int ends[2];
static bool woken;

static void await_queue(void *argument)
{
	ck_assert(!waitq_wait(argument, WAIT_ANY, clock_now()));
	ck_assert_int_eq(write(ends[1], "x", 1), 1);
	woken = waitq_wait(argument, WAIT_ANY, NO_DEADLINE);
	loop_stop();
}

static void await_pipe(void *argument)
{
	ck_assert_int_eq(loop_wait_fd(ends[0], EPOLLIN, NO_DEADLINE), 0);
	waitq_wake(argument, 1);
}

UNIT_TEST(fibers_wait_for_deadlines_descriptors_and_each_other)
{
	ck_assert_int_eq(loop_init(), 0);
	ck_assert_int_eq(pipe(ends), 0);
	waitq_init(&queue);
	fiber_start(await_queue, &queue);
	fiber_start(await_pipe, &queue);
	loop_run();
	ck_assert(woken);
}

/* Snapshots hold inode numbers that were made from the stable ones. */
UNIT_TEST(only_the_stable_hashes_can_be_foreseen)
{
	ck_assert_uint_eq(hash_stable_number(1), 0x400c6c778bbb447);
	ck_assert_uint_eq(hash_stable_bytes("thread-self", 11, 1), 0xee0bfe95b6d00ed8);
	ck_assert_uint_ne(hash_number(1), hash_stable_number(1));
	ck_assert_uint_ne(hash_bytes("self", 4, 1), hash_stable_bytes("self", 4, 1));
}
