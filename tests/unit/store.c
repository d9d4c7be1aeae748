/* The store's map, against a model, and what becomes of it after crashes and damage. */
#include "base/auto.h"
#include "store/record.h"
#include "unit.h"

#include <fcntl.h>
#include <stdio.h>

enum {
	KEYS = 300,
	STEPS = 4000,
	SECTOR = 512
};

/* Version 0 is absent. */
static unsigned model[KEYS];
static int top, sealed;
static struct store store;
static struct error error;

static int new_folder(void)
{
	char path[] = "/tmp/picket-store-XXXXXX";

	ck_assert_ptr_nonnull(mkdtemp(path));
	ck_assert_int_eq(chdir(path), 0);
	return open(".", O_RDONLY | O_DIRECTORY);
}

static void remove_folder(void)
{
	AUTO(free) char *path = get_current_dir_name();

	unlink(STORE_JOURNAL);
	unlink(STORE_TABLE);
	rmdir(STORE_SEALED);
	rmdir(path);
}

static void begin(void)
{
	top = new_folder();
	atexit(remove_folder);
	ck_assert_int_eq(mkdir(STORE_SEALED, 0700), 0);
	sealed = open(STORE_SEALED, O_RDONLY | O_DIRECTORY);
	ck_assert_int_eq(store_open(&store, top, sealed, true, &error), 0);
}

static int reopen(bool writable)
{
	store_close(&store);
	return store_open(&store, top, sealed, writable, &error);
}

static struct bytes key_of(unsigned number)
{
	static struct key key;

	return key_numbered(&key, KEY_INODE, number);
}

static void set(unsigned number, unsigned version)
{
	AUTO(buffer_fini) struct buffer batch = { 0 };

	batch_put(&batch, key_of(number),
		  (struct bytes){ &version, version ? sizeof(version) : 0 });
	ck_assert_int_eq(store_commit(&store, &batch, false), 0);
	model[number] = version;
}

static unsigned version_of(struct bytes value)
{
	unsigned version;

	ck_assert_uint_eq(value.size, sizeof(version));
	memcpy(&version, value.data, sizeof(version));
	return version;
}

/* Returns how many items it has met. They must be the model's, in order. */
static unsigned scan(unsigned *damaged)
{
	struct store_cursor cursor;
	struct item item;
	unsigned met = 0;
	int64_t last = -1;

	store_seek(&store, (struct bytes){ "I", 1 }, (struct bytes){ "I", 1 }, &cursor);
	for (int result; (result = store_next(&cursor, &item)) != -ENOENT;) {
		*damaged += result < 0;
		if (result < 0)
			continue;
		ck_assert_int_gt(key_number(item.key), last);
		last = (int64_t)key_number(item.key);
		ck_assert_uint_eq(version_of(item.value), model[last]);
		met++;
	}
	return met;
}

static void check_all(void)
{
	unsigned present = 0, damaged = 0;
	struct bytes value;

	for (unsigned number = 0; number < KEYS; number++) {
		int result = store_get(&store, key_of(number), &value);

		ck_assert_uint_eq(result == -ENOENT ? 0 : version_of(value), model[number]);
		present += model[number] != 0;
	}
	ck_assert_uint_eq(scan(&damaged), present);
	ck_assert_uint_eq(damaged, 0);
}

static void make_table(void)
{
	AUTO(close) int fd = open("draft", O_WRONLY | O_CREAT | O_TRUNC, 0600);
	AUTO(table_writer_fini) struct table_writer writer = { .fd = fd, .position = store.end };
	struct store_cursor cursor;

	store_seek(&store, (struct bytes){ "", 0 }, (struct bytes){ "", 0 }, &cursor);
	for (struct item item; store_next(&cursor, &item) == 0;)
		ck_assert_int_eq(table_writer_add(&writer, item), 0);
	ck_assert_int_eq(table_writer_finish(&writer), 0);
	ck_assert_int_eq(rename("draft", STORE_TABLE), 0);
	ck_assert_int_eq(store_reload(&store, &error), 0);
	ck_assert_uint_eq(store.recent.bytes, 0);
}

static void overwrite(const char *name, uint64_t position, const void *bytes, size_t size)
{
	AUTO(close) int fd = open(name, O_WRONLY);

	ck_assert_int_eq(pwrite(fd, bytes, size, (off_t)position), size);
}

UNIT_TEST(it_agrees_with_a_model_through_tables_and_reopenings)
{
	unsigned seed = 1;

	begin();
	for (unsigned step = 1; step <= STEPS; step++) {
		set(rand_r(&seed) % KEYS, rand_r(&seed) % 3 ? step : 0);
		if (rand_r(&seed) % 400 == 0)
			make_table();
		if (rand_r(&seed) % 300 == 0)
			ck_assert_int_eq(reopen(true), 0);
		if (step % 100 == 0)
			check_all();
	}
}

UNIT_TEST(a_record_that_is_cut_anywhere_is_absent_and_the_journal_goes_on)
{
	begin();
	set(1, 1);

	uint64_t whole = store.end;
	for (uint64_t kept = 0; kept < whole; kept++) {
		set(2, 2);
		model[2] = 0;
		ck_assert_int_eq(truncate(STORE_JOURNAL, (off_t)(whole + kept)), 0);
		ck_assert_int_eq(reopen(true), 0);
		check_all();
	}
}

UNIT_TEST(a_sector_that_a_power_cut_lost_ends_the_journal)
{
	static const char zeroes[SECTOR];
	unsigned safe = 0;

	begin();
	for (unsigned number = 0; number < KEYS; number++) {
		set(number, 1);
		safe = store.end <= SECTOR ? number + 1 : safe;
	}
	overwrite(STORE_JOURNAL, SECTOR, zeroes, SECTOR);
	memset(model + safe, 0, (KEYS - safe) * sizeof(*model));
	ck_assert_int_eq(reopen(true), 0);
	check_all();
}

UNIT_TEST(a_damaged_journal_is_refused_and_what_comes_before_can_be_read)
{
	begin();
	set(1, 1);

	uint64_t intact = store.end;
	set(2, 2);
	set(3, 3);
	overwrite(STORE_JOURNAL, 2 * intact - 1, "x", 1);
	ck_assert_int_eq(reopen(true), -EBADMSG);
	ck_assert_ptr_nonnull(strstr(error.text, "damaged"));
	ck_assert_int_eq(reopen(false), 0);
	ck_assert(store.damaged);
	model[2] = model[3] = 0;
	check_all();
}

UNIT_TEST(damage_in_a_table_costs_a_few_items_and_gives_no_wrong_answer)
{
	unsigned damaged = 0, lost = 0;
	struct bytes value;

	begin();
	for (unsigned number = 0; number < KEYS; number++)
		set(number, number + 1);
	make_table();
	overwrite(STORE_TABLE, store.table.index / 2, "damage", 6);
	ck_assert_int_eq(reopen(false), 0);
	for (unsigned number = 0; number < KEYS; number++) {
		int result = store_get(&store, key_of(number), &value);

		lost += result == -EBADMSG;
		ck_assert(result == -EBADMSG ||
			  (result == 0 && version_of(value) == model[number]));
	}
	ck_assert(lost > 0 && lost <= 24);
	ck_assert_uint_ge(scan(&damaged), KEYS - lost);
	ck_assert_uint_gt(damaged, 0);

	ck_assert_int_eq(truncate(STORE_TABLE, (off_t)store.table.size - 1), 0);
	ck_assert_int_eq(reopen(false), -EBADMSG);
}

UNIT_TEST(a_name_that_would_leave_its_folder_is_refused)
{
	static const char *const names[] = { "", ".", "..", "a/b" };
	struct stored_entry entry = { .id = 1 };
	struct item item = { .value = { &entry, sizeof(entry) } };
	char name[PATH_MAX];
	struct key key;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		item.key = key_entry(&key, 7, names[i]);
		ck_assert_int_eq(record_unpack_entry(item, name, &entry), -EBADMSG);
	}
	item.key = key_entry(&key, 7, "...");
	ck_assert_int_eq(record_unpack_entry(item, name, &entry), 0);
	ck_assert_str_eq(name, "...");
}
