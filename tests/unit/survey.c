/* The changes in stores that no sound sentry would write. */
#include "layer/survey.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/auto.h"
#include "unit.h"

#define ROOT 1

static char top_path[] = "/tmp/picket-survey-XXXXXX";
static struct store store;
static struct error error;
static int top, sealed;

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int type,
		      UNUSED struct FTW *place)
{
	return remove(path);
}

static void remove_all(void)
{
	nftw(top_path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void put(struct bytes key, const void *value, size_t size)
{
	AUTO(buffer_fini) struct buffer batch = { 0 };

	batch_put(&batch, key, (struct bytes){ value, size });
	if (store_commit(&store, &batch, true) < 0)
		ck_abort();
}

static void add_name(uint64_t folder, const char *name, uint64_t id, mode_t type)
{
	struct stored_entry entry = { .id = id, .type = type };
	struct key key;

	put(key_entry(&key, folder, name), &entry, sizeof(entry));
}

static void add(uint64_t folder, const char *name, uint64_t id, mode_t type, uint64_t blob)
{
	struct stored_inode inode = { .mode = type, .flags = STORED_CHANGED, .data.blob = blob };
	struct key key;

	add_name(folder, name, id, type);
	put(key_numbered(&key, KEY_INODE, id), &inode, sizeof(inode));
}

static void begin(const char *place)
{
	ck_assert_ptr_nonnull(mkdtemp(top_path));
	atexit(remove_all);
	ck_assert(chdir(top_path) == 0 && mkdir(STORE_SEALED, S_IRWXU) == 0 &&
		  mkdir(STORE_BLOBS, S_IRWXU) == 0);
	top = open(".", O_RDONLY);
	sealed = open(STORE_SEALED, O_RDONLY);
	ck_assert_int_eq(store_open(&store, top, sealed, true, &error), 0);
	add(FOLDER_OF_OVERLAYS, place, ROOT, S_IFDIR, 0);
}

/* A letter and a path for each. */
static const char *changes(void)
{
	static struct buffer listed;
	AUTO(buffer_fini) struct buffer storage = { 0 };
	AUTO(close) int stream = memfd_create("stream", 0);
	AUTO(source_close) struct source source;
	struct change change = { 0 };

	ck_assert_int_eq(source_open(&source, top, sealed, &error), 0);
	ck_assert_int_eq(survey_write(&source, &(struct bases){ 0 }, stream, true, &error), 0);
	lseek(stream, 0, SEEK_SET);
	while (change_read(stream, &storage, &change, &error) == 0 && change.kind != CHANGE_END) {
		struct change_data data = change_data_of(stream, &change);

		buffer_printf(&listed, "%c %.20s,", " ACD!"[change.kind], change.path);
		change_data_skip(&data, &error);
	}
	ck_assert_str_eq(error.text, "");
	return listed.data;
}

UNIT_TEST(a_cycle_is_named_and_not_followed)
{
	begin("/");
	add(ROOT, "a", 2, S_IFDIR, 0);
	add_name(2, "back", ROOT, S_IFDIR);
	add_name(ROOT, "b", 2, S_IFDIR);
	add(ROOT, "c", 3, S_IFREG, 0);
	ck_assert_str_eq(changes(), "A a,! a/back,! b,A c,");
}

UNIT_TEST(no_name_leads_upward)
{
	begin("/../x/.././w/");
	add(ROOT, "..", 2, S_IFREG, 0);
	add(ROOT, "a/b", 3, S_IFREG, 0);
	add(ROOT, "c", 4, S_IFREG, 0);
	ck_assert_str_eq(changes(), "A w,! w,! w,A w/c,");
}

UNIT_TEST(a_blob_must_be_a_regular_file)
{
	begin("/");
	ck_assert_int_eq(symlink("../" STORE_JOURNAL, STORE_BLOBS "/0000000000000001"), 0);
	ck_assert_int_eq(mkfifo(STORE_BLOBS "/0000000000000002", S_IRWXU), 0);
	ck_assert_int_eq(mknod(STORE_BLOBS "/0000000000000004", S_IFREG | S_IRWXU, 0), 0);
	add(ROOT, "link", 2, S_IFREG, 1);
	add(ROOT, "fifo", 3, S_IFREG, 2);
	add(ROOT, "missing", 4, S_IFREG, 3);
	add(ROOT, "sound", 5, S_IFREG, 4);
	ck_assert_str_eq(changes(), "! fifo,! link,! missing,A sound,");
}

UNIT_TEST(a_folder_without_its_record_still_gives_its_files)
{
	begin("/");
	add_name(ROOT, "lost", 2, S_IFDIR);
	add(2, "kept", 3, S_IFREG, 0);
	ck_assert_str_eq(changes(), "! lost,A lost,A lost/kept,");
}

UNIT_TEST(a_path_that_is_too_long_costs_no_other)
{
	char name[NAME_MAX + 1] = { 0 };

	begin("/");
	memset(name, 'n', NAME_MAX);
	for (uint64_t id = ROOT; id < CHANGE_PATH_MAX / NAME_MAX + 2; id++)
		add(id, name, id + 1, S_IFDIR, 0);
	add(ROOT, "z", CHANGE_PATH_MAX, S_IFREG, 0);
	ck_assert_ptr_nonnull(strstr(changes(), ",! nnnnnnnnnnnnnnnnnnnn,A z,"));
}

UNIT_TEST(a_table_that_has_lost_its_end_gives_what_came_before)
{
	struct bytes all = { "", 0 };
	struct store_cursor cursor;
	struct item item;

	begin("/");
	add(ROOT, "kept", 2, S_IFREG, 0);
	add(ROOT, "lost", 3, S_IFREG, 0);

	AUTO(table_writer_fini) struct table_writer writer = { .position = store.end };
	writer.fd = openat(sealed, STORE_TABLE, O_WRONLY | O_CREAT, S_IRWXU);
	for (store_seek(&store, all, all, &cursor); store_next(&cursor, &item) == 0;)
		ck_assert_int_eq(table_writer_add(&writer, item), 0);

	size_t items_end = writer.pending.size;
	ck_assert_int_eq(table_writer_finish(&writer), 0);
	ck_assert_int_eq(ftruncate(writer.fd, items_end - 1), 0);
	ck_assert_str_eq(changes(), "! ,A kept,! lost,");
}
