/* Opening the store, clearing up after a crash, and making and adopting tables. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statfs.h>

#include "base/fiber.h"
#include "fs/disk/node.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/worker.h"

#define RETRY_DELAY NS_PER_SECOND
#define ITEMS_PER_STEP 256
#define NAMES_BUFFER_SIZE (32 * KIB)

/* The journal's changes may take one part in so many of the memory. */
#define MEMORY_FOR_RECENT 32
#define RECENT_LIMIT_MAX (STORE_RECENT_MAX / 16)

/* A journal that only rewrites the same few items may grow as large as the table, or this. */
#define JOURNAL_LIMIT_MIN (32 * MIB)

struct disk disk;

static uint64_t adoptions;

/* A position in the map that outlasts changes to it. */
struct scan {
	struct buffer after; /* the last key seen, and a NUL */
	struct bytes prefix;
	struct store_cursor cursor;
	bool ended;
};

static void scan_fini_auto(struct scan *scan)
{
	buffer_fini(&scan->after);
}

/* Visits the next few items, which must not change the store. */
static int scan_step(struct scan *scan, int (*visit)(struct item item, void *context),
		     void *context)
{
	struct bytes first = scan->after.size ? (struct bytes){ scan->after.data, scan->after.size }
					      : scan->prefix;
	struct item item;

	store_seek(&disk.store, scan->prefix, first, &scan->cursor);
	for (int i = 0; i < ITEMS_PER_STEP; i++) {
		int result = store_next(&scan->cursor, &item);

		scan->ended = result == -ENOENT;
		if (scan->ended)
			return 0;
		result = result ?: visit(item, context);
		if (result < 0)
			return result;
	}
	buffer_clear(&scan->after);
	buffer_add(&scan->after, item.key.data, item.key.size);
	buffer_add(&scan->after, "", 1);
	return scan->after.failed ? -ENOMEM : 0;
}

/* Visits every item under a prefix, and commits what each few visits put in the edit. */
static int rewrite_each(struct bytes prefix, int (*visit)(struct item item, void *edit))
{
	AUTO(scan_fini) struct scan scan = { .prefix = prefix };
	int result = 0;

	while (result == 0 && !scan.ended) {
		AUTO(edit_fini) struct edit edit = { .frees = true };

		result = scan_step(&scan, visit, &edit) ?: edit_commit(&edit);
	}
	return result;
}

static int delete_item(struct item item, void *edit)
{
	edit_put(edit, item.key, (struct bytes){ "", 0 });
	return 0;
}

int disk_erase(uint64_t id)
{
	AUTO(edit_fini) struct edit edit = { .frees = true };
	struct inode_record record;
	struct key key;

	int result = record_get_inode(&disk.store, id, &record);
	if (result == 0 && S_ISDIR(record.fixed.mode))
		result = rewrite_each(key_entry(&key, id, ""), delete_item);
	if (result == 0 && (record.fixed.flags & STORED_TAGGED))
		result = rewrite_each(key_numbered(&key, KEY_TAG, id), delete_item);
	if (result < 0)
		return result;
	delete_item((struct item){ .key = key_numbered(&key, KEY_INODE, id) }, &edit);
	delete_item((struct item){ .key = key_numbered(&key, KEY_ORPHAN, id) }, &edit);
	result = edit_commit(&edit);
	if (result == 0) {
		disk.used -= MIN(disk.used, record.fixed.usage);
		blob_discard(record.fixed.data.blob, record.fixed.usage);
	}
	return result;
}

static int erase_orphans(void)
{
	struct store_cursor cursor;
	struct item item;
	struct key key;
	struct bytes prefix = key_plain(&key, KEY_ORPHAN);

	for (;;) {
		store_seek(&disk.store, prefix, prefix, &cursor);

		int result = store_next(&cursor, &item);
		if (result < 0)
			return result == -ENOENT ? 0 : result;
		result = disk_erase(key_number(item.key));
		if (result < 0)
			return result;
	}
}

/* The record of a file that was being written at a crash does not have its last usage. */
static int count_item(struct item item, void *edit)
{
	AUTO(buffer_fini) struct buffer value = { 0 };
	struct inode_record record;
	struct stat blob;

	disk.used += record_cost(item);
	if (item.key.size == 0 || *(const char *)item.key.data != KEY_INODE)
		return 0;

	int result = record_unpack_inode(item.value, &record);
	if (result < 0)
		return result;

	uint64_t recorded = record.fixed.usage;
	if (record.fixed.data.blob && blob_stat(record.fixed.data.blob, &blob) == 0)
		record_take_from_blob(&record.fixed, &blob);
	disk.used += record.fixed.usage;
	if (record.fixed.usage == recorded)
		return 0;
	record_pack_inode(&value, &record);
	if (value.failed)
		return -ENOMEM;
	edit_put(edit, item.key, (struct bytes){ value.data, value.size });
	return 0;
}

/* A sealed table has the sum, so that a restore need not read it all. */
static int count_usage(void)
{
	struct key key;

	if (disk.store.end == disk.store.table.position &&
	    fstatat(disk.store.top, STORE_TABLE, &(struct stat){ 0 }, 0) < 0 &&
	    record_get_number(&disk.store, key_plain(&key, KEY_USAGE), &disk.used) == 0)
		return 0;
	return rewrite_each((struct bytes){ "", 0 }, count_item);
}

static int note_blob(struct item item, void *numbers)
{
	struct inode_record record;
	int result = record_unpack_inode(item.value, &record);

	if (result == 0 && record.fixed.data.blob)
		buffer_pack_u64(numbers, record.fixed.data.blob);
	return result;
}

static int compare_numbers(const void *first, const void *second)
{
	uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;

	return (a > b) - (a < b);
}

/* Stores them in order, and never none. */
static int list_blobs_in_use(struct buffer *numbers)
{
	struct key key;
	AUTO(scan_fini) struct scan scan = { .prefix = key_plain(&key, KEY_INODE) };
	int result = 0;

	buffer_pack_u64(numbers, 0);
	while (result == 0 && !scan.ended)
		result = scan_step(&scan, note_blob, numbers);
	hash_for_each(struct disk_inode, inode, &disk.inodes, link) {
		buffer_pack_u64(numbers, inode->state.data.blob);
		buffer_pack_u64(numbers, inode->spare);
	}
	if (numbers->failed)
		return -ENOMEM;
	qsort(numbers->data, numbers->size / sizeof(uint64_t), sizeof(uint64_t), compare_numbers);
	return result;
}

static int sweep_name(const char *name, struct buffer *in_use)
{
	uint64_t blob = strtoull(name, NULL, HEXADECIMAL);
	int result = !blob || in_use->size ? 0 : list_blobs_in_use(in_use);

	if (result < 0 || !blob)
		return result;
	/* A power cut may have taken the record that reserved its number. */
	disk.next_id = MAX(disk.next_id, blob + 1);
	if (!bsearch(&blob, in_use->data, in_use->size / sizeof(blob), sizeof(blob),
		     compare_numbers))
		blob_discard(blob, 0);
	return 0;
}

/* Discards the blobs that nothing leads to. No copy may be under way. */
static int sweep_blobs(void)
{
	AUTO(host_close) int folder = host_open(disk.blobs, ".", O_RDONLY | O_DIRECTORY, 0);
	AUTO(buffer_fini) struct buffer in_use = { 0 };
	_Alignas(struct dirent64) char names[NAMES_BUFFER_SIZE];
	int result = MIN(folder, 0);
	ssize_t size = 0;

	while (result == 0 && (size = getdents64(folder, names, sizeof(names))) > 0) {
		for (ssize_t at = 0; result == 0 && at < size;) {
			const struct dirent64 *name = (const struct dirent64 *)(names + at);

			result = sweep_name(name->d_name, &in_use);
			at += name->d_reclen;
		}
	}
	return size < 0 ? -errno : result;
}

/* A blob that is in use stays, as a spare, for its mappings. One that can be written through them
 * must go on being the file. */
static int adopt_data(struct disk_inode *inode)
{
	struct stored_data *data = &inode->state.data;
	struct inode_record record;

	if (!data->blob && !data->pack)
		return 0;

	int result = record_get_inode(&disk.store, inode->id, &record);
	if (result < 0 || record.fixed.data.blob)
		return result;
	disk_data_settle(inode);
	if (data->blob && inode->mapped_to_write) {
		AUTO(edit_fini) struct edit edit = { .frees = true };

		edit_draft(&edit, inode);
		return edit_commit(&edit);
	}
	if (data->blob && (inode->opens > 0 || inode->inode.mappers > 0))
		inode->spare = data->blob;
	*data = record.fixed.data;
	disk_set_usage(inode, inode->recorded_usage = record.fixed.usage);
	return 0;
}

static int reload(struct error *error)
{
	int result = store_reload(&disk.store, error);

	hash_for_each(struct disk_inode, inode, &disk.inodes, link)
		result = result ?: adopt_data(inode);
	if (result == 0 && disk.store.table.position > 0)
		fallocate(disk.store.journal, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  (off_t)disk.store.table.position);
	return result;
}

int disk_adopt_sealed(struct error *error)
{
	int result = disk.next_id ? reload(error) ?: sweep_blobs() : 0;

	adoptions++;
	return result < 0 ? error_wrap(error, result, "cannot take up the sealed files") : 0;
}

static int add_to_table(struct item item, void *writer)
{
	return table_writer_add(writer, item);
}

/* Guests go on changing the map meanwhile. The table may have some of those changes and not others,
 * and replaying the journal from where it began makes that good. */
static int make_table(int fd)
{
	AUTO(table_writer_fini)
	struct table_writer writer = { .fd = fd, .position = disk.store.end };
	AUTO(scan_fini) struct scan scan = { .prefix = { "", 0 } };
	uint64_t adoptions_before = adoptions;
	int top = disk.store.top;
	int result = 0;

	while (result == 0 && !scan.ended) {
		result = scan_step(&scan, add_to_table, &writer);
		fiber_give_way();
	}
	result = result ?: table_writer_finish(&writer) ?: disk_sync(-1, true) ?: disk_sync(fd, true);
	/* It would name the blobs that the sealed table has replaced. */
	if (adoptions != adoptions_before)
		return -ESTALE;
	if (result == 0 && renameat(top, STORE_TABLE_DRAFT, top, STORE_TABLE) < 0)
		return -errno;
	return result ?: disk_sync(top, false);
}

static bool compacting;
static int64_t next_attempt;

/* A failure loses nothing: the journal goes on, up to the limit that edit.c holds it to. */
static void compact(UNUSED void *argument)
{
	AUTO(host_close)
	int fd = host_open(disk.store.top, STORE_TABLE_DRAFT, O_WRONLY | O_CREAT | O_TRUNC,
			   S_IRUSR | S_IWUSR);

	if (fd < 0 || make_table(fd) < 0 || reload(&(struct error){ 0 }) < 0) {
		unlinkat(disk.store.top, STORE_TABLE_DRAFT, 0);
		next_attempt = clock_now() + RETRY_DELAY;
	}
	compacting = false;
}

void disk_tend(void)
{
	const struct store *store = &disk.store;
	bool is_due =
		store->recent.bytes > disk.recent_limit ||
		store->end - store->table.position > MAX(store->table.size, JOURNAL_LIMIT_MIN);

	if (is_due && !compacting && clock_now() >= next_attempt)
		compacting = fiber_start(compact, NULL) != NULL;
}

static int recover(bool restored)
{
	struct key key;
	int result = record_get_number(&disk.store, key_plain(&key, KEY_NEXT_ID), &disk.next_id);

	if (result == -ENOENT)
		disk.next_id = 1;
	else if (result < 0 || disk.next_id == 0 || disk.next_id > INT64_MAX / 2)
		return result ?: -EBADMSG;
	return count_usage() ?: sweep_blobs() ?: restored ? 0 : erase_orphans();
}

int disk_open(int top, int sealed, uint64_t limit, uint64_t memory, bool restored,
	      struct error *error)
{
	struct statfs host;

	if (mkdirat(top, STORE_BLOBS, S_IRWXU) < 0 && errno != EEXIST)
		return error_errno(error, "cannot make the folder of blobs");
	disk.blobs = host_open(top, STORE_BLOBS, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
	if (disk.blobs < 0 || fstatfs(disk.blobs, &host) < 0)
		return error_errno(error, "cannot open the folder of blobs");
	disk.recent_limit = MIN(memory / MEMORY_FOR_RECENT, RECENT_LIMIT_MAX);

	int result = store_open(&disk.store, top, sealed, true, error) ?: recover(restored);
	if (result == -EBADMSG && !*error->text)
		return error_set(error, result, "the table of files is damaged");
	disk.limit = limit ?: disk.used + host.f_bavail * host.f_bsize / 2;
	return result;
}
