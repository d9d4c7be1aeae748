/* A layer passes through two readers: one expands it, and the other reads the tar archive. What
 * passes between them is hashed, since that is what the image's id vouches for. */
#include "unpack/layers.h"

#include <archive_entry.h>

#include "base/clock.h"
#include "base/io.h"
#include "unpack/entry.h"

#define REPORT_INTERVAL (100 * NS_PER_MS)

struct laying {
	struct files files;
	struct unpack_report report;
	int64_t next_report;
	uint64_t stream_room; /* bounds what is expanded, whether or not it becomes a file */

	/* Of the layer in hand. */
	struct blob_range blob;
	struct archive *expander;
	EVP_MD_CTX *hash;
	bool has_ended;
	int failure;
	struct error cause;
	char packed[BLOB_CHUNK], plain[BLOB_CHUNK];
};

/* If the caller has gone, SIGPIPE ends the work here. */
static int report_send(struct laying *laying)
{
	laying->report.size = laying->files.size;
	laying->next_report = clock_now() + REPORT_INTERVAL;
	return io_write_all(STDOUT_FILENO, &laying->report, sizeof(laying->report));
}

static ssize_t read_packed(struct archive *expander, void *context, const void **bytes)
{
	struct laying *laying = context;
	ssize_t size = blob_take(&laying->blob, laying->packed, sizeof(laying->packed));

	if (size < 0) {
		archive_set_error(expander, (int)-size, "%s", strerror((int)-size));
		return ARCHIVE_FATAL;
	}
	laying->report.done += size;
	*bytes = laying->packed;
	return size;
}

static ssize_t read_plain(UNUSED struct archive *tar, void *context, const void **bytes)
{
	struct laying *laying = context;
	ssize_t size = laying->has_ended ? 0
					 : archive_read_data(laying->expander, laying->plain,
							     sizeof(laying->plain));

	if (size < 0)
		laying->failure = tar_reader_failure(laying->expander, &laying->cause);
	else if ((uint64_t)size > laying->stream_room)
		laying->failure = -EFBIG;
	else if (clock_now() >= laying->next_report)
		laying->failure = report_send(laying);
	if (laying->failure < 0)
		return ARCHIVE_FATAL;
	EVP_DigestUpdate(laying->hash, laying->plain, size);
	laying->stream_room -= size;
	laying->has_ended = size == 0;
	*bytes = laying->plain;
	return size;
}

static int lay_entries(struct laying *laying, struct error *error)
{
	AUTO(archive_read_free) struct archive *tar = tar_reader_new();
	struct archive_entry *entry;
	const void *padding;
	int result;

	if (!tar)
		return -ENOMEM;
	if (archive_read_open(tar, laying, NULL, read_plain, NULL) != ARCHIVE_OK)
		return tar_reader_failure(tar, error);
	while ((result = tar_reader_next(tar, &entry, error)) > 0) {
		result = entry_lay(&laying->files, tar, entry, error);
		if (result < 0)
			return error_wrap(error, result, "%.200s",
					  archive_entry_pathname(entry) ?: "");
	}
	while (result == 0 && read_plain(tar, laying, &padding) > 0)
		continue;
	return result;
}

static int lay(struct laying *laying, const struct image_layer *layer, struct error *error)
{
	AUTO(archive_read_free) struct archive *expander = expander_new();
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = sha256_begin();
	struct archive_entry *entry;
	char found[DIGEST_SIZE];

	if (!expander || !hash)
		return -ENOMEM;
	laying->blob = layer->blob;
	laying->expander = expander;
	laying->hash = hash;
	if (archive_read_open(expander, laying, NULL, read_packed, NULL) != ARCHIVE_OK)
		return tar_reader_failure(expander, error);

	int result = tar_reader_next(expander, &entry, error);

	laying->has_ended = false;
	if (result > 0)
		result = lay_entries(laying, error);
	if (laying->failure < 0) {
		*error = laying->cause;
		return laying->failure;
	}
	sha256_finish(hash, found);
	return result ?: sha256_compare(found, layer->diff_id, error);
}

int layers_lay(const struct contents *contents, uint64_t limit, struct error *error)
{
	static struct laying laying;
	int result = files_init(&laying.files, limit);

	/* Headers and padding are in the stream, and not in the tree. */
	laying.stream_room = limit + MIN(limit, UINT64_MAX - limit);
	for (size_t i = 0; i < contents->layer_count; i++)
		laying.report.total += contents->layers[i].blob.size;
	for (size_t i = 0; result == 0 && i < contents->layer_count; i++) {
		const struct image_layer *layer = &contents->layers[i];

		laying.files.layer = i + 1;
		result = *layer->digest ? blob_verify(layer->blob, layer->digest, error) : 0;
		result = result ?: lay(&laying, layer, error);
		if (result < 0)
			return error_wrap(error, result, "layer %zu", i + 1);
	}
	result = result ?: entry_supply_hosts(&laying.files, error) ?: files_finish(&laying.files, error);
	if (result < 0)
		return result;
	memcpy(laying.report.id, contents->id, DIGEST_SIZE);
	return report_send(&laying);
}
