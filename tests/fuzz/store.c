/* A hostile store, into a stream of changes and into a sealed table. The first byte says whether
 * the rest is a table, a journal, or the keys and values of a journal with the right checksums. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/auto.h"
#include "base/io.h"
#include "layer/packs.h"
#include "layer/seal.h"
#include "layer/survey.h"
#include "layer/tar.h"

enum form {
	FORM_ITEMS,
	FORM_JOURNAL,
	FORM_TABLE,
	FORM_COUNT
};

#define BLOB STORE_BLOBS "/0000000000000001"

static char path[] = "/dev/shm/picket-fuzz-XXXXXX";
static int top = -1, sealed;

static void require(bool holds)
{
	if (!holds)
		abort();
}

static void write_file(const char *name, const void *bytes, size_t size)
{
	AUTO(close) int file = openat(top, name, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);

	require(io_write_all(file, bytes, size) == 0);
}

static void empty_store(void)
{
	AUTO(source_close) struct source source;
	struct error error = { 0 };

	unlinkat(top, STORE_JOURNAL, 0);
	unlinkat(top, STORE_TABLE, 0);
	require(source_open(&source, top, sealed, &error) == 0 &&
		packs_sweep(&source, &error) == 0);
}

static void remove_store(void)
{
	unlinkat(top, BLOB, 0);
	unlinkat(top, STORE_BLOBS, AT_REMOVEDIR);
	unlinkat(top, STORE_SEALED, AT_REMOVEDIR);
	rmdir(path);
}

static void make_store(void)
{
	require(mkdtemp(path));
	top = open(path, O_RDONLY);
	require(mkdirat(top, STORE_SEALED, S_IRWXU) == 0 &&
		mkdirat(top, STORE_BLOBS, S_IRWXU) == 0);
	sealed = openat(top, STORE_SEALED, O_RDONLY);
	write_file(BLOB, "data", strlen("data"));
	atexit(remove_store);
}

static void commit_items(struct reader items)
{
	AUTO(buffer_fini) struct buffer batch = { 0 };
	AUTO(store_close) struct store store;

	require(store_open(&store, top, sealed, true, &(struct error){ 0 }) == 0);
	while (items.left > 0 && !items.failed) {
		struct item item;

		item.key.data = reader_blob(&items, &item.key.size);
		item.value.data = reader_blob(&items, &item.value.size);
		batch_put(&batch, item.key, item.value);
	}
	store_commit(&store, &batch, true);
}

/* Whatever the store holds, the stream is whole and well formed. */
static void read_store(void)
{
	AUTO(close) int stream = memfd_create("stream", MFD_CLOEXEC);
	AUTO(close) int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
	AUTO(buffer_fini) struct buffer packs = { 0 };
	AUTO(source_close) struct source source;
	struct error error = { 0 };

	if (source_open(&source, top, sealed, &error) < 0)
		return;
	require(survey_write(&source, &(struct bases){ 0 }, stream, true, &error) == 0);
	require(lseek(stream, 0, SEEK_SET) == 0 && layer_write(stream, sink, true, &error) >= 0);
	packs_verify(&source, &error);
	seal_write(&source, &packs, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of(data, size);
	enum form form = reader_u8(&input) % FORM_COUNT;

	if (top < 0)
		make_store();
	if (form == FORM_ITEMS)
		commit_items(input);
	else
		write_file(form == FORM_TABLE ? STORE_TABLE : STORE_JOURNAL, input.next,
			   input.left);
	read_store();
	empty_store();
	return 0;
}
