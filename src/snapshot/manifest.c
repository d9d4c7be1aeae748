#include "snapshot/manifest.h"

#include "base/auto.h"
#include "base/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define DRAFT MANIFEST ".new"
#define SIZE_LIMIT (16 * MIB)
#define MAGIC "picket-snapshot "
#define VERSION "2\n"
#define OWN_PARTS (IMAGE_MEMORY + 1)

struct fixed {
	uint64_t number;
	struct clocks_spec clocks;
	struct {
		struct part_stamp stamp;
		struct checksum sum;
	} parts[OWN_PARTS];
	struct checksum origin_seal;
};

static void pack(struct buffer *body, const struct image *image)
{
	struct fixed fixed = { image->number, image->clocks, .origin_seal = image->origin_seal };
	struct part_record shared[IMAGE_PARTS_MAX];

	for (size_t i = 0; i < OWN_PARTS; i++) {
		fixed.parts[i].stamp = image->parts[i].record.stamp;
		fixed.parts[i].sum = image->parts[i].record.sum;
	}
	for (size_t i = OWN_PARTS; i < image->part_count; i++)
		shared[i - OWN_PARTS] = image->parts[i].record;
	buffer_add(body, &fixed, sizeof(fixed));
	buffer_pack_string(body, image->id);
	buffer_pack_u64(body, image->parts[IMAGE_MEMORY].record.used);
	buffer_pack_blob(body, shared, (image->part_count - OWN_PARTS) * sizeof(*shared));
	buffer_pack_blob(body, image->file_list.data, image->file_list.size);
	buffer_add(body, image->origin.data, image->origin.size);
}

static int replace(int folder, const struct checksum *sum, const struct buffer *body)
{
	AUTO(close)
	int file = openat(folder, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			  S_IRUSR | S_IWUSR);
	int result = file < 0 ? -errno : io_write_all(file, MAGIC VERSION, strlen(MAGIC VERSION));

	result = result ?: io_write_all(file, sum, sizeof(*sum));
	result = result ?: io_write_all(file, body->data, body->size);
	if (result == 0 && (fsync(file) < 0 || renameat(folder, DRAFT, folder, MANIFEST) < 0))
		result = -errno;
	if (result < 0)
		unlinkat(folder, DRAFT, 0);
	return result;
}

int manifest_write(struct image *image, struct error *error)
{
	AUTO(buffer_fini) struct buffer body = { 0 };
	struct checksum sum = { 0 };

	pack(&body, image);

	int result = body.failed ? -ENOMEM : checksum_bytes(body.data, body.size, &sum, error);

	memcpy(image->hash, &sum, sizeof(sum));
	return result ?: replace(image->folder, &sum, &body);
}

/* Leaves the reader at what the checksum covers. */
static int check_heading(struct image *image, struct reader *reader, struct error *error)
{
	const char *magic = reader_take(reader, strlen(MAGIC));
	const char *version = reader_take(reader, strlen(VERSION));
	struct checksum claimed;
	struct checksum found;

	if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
		return error_set(error, -EINVAL, "its manifest is not that of a Picket snapshot");
	if (version && (version[0] < '1' || version[0] > VERSION[0] || version[1] != '\n'))
		return error_set(error, -EINVAL,
				 "its format version is not known: it needs a later Picket");
	image->is_format1 = version && version[0] == '1';
	reader_copy(reader, &claimed, sizeof(claimed));

	int result = checksum_bytes(reader->next, reader->left, &found, error);
	if (result < 0)
		return result;
	if (!checksum_matches(&claimed, &found))
		return error_set(error, -EINVAL, "its manifest is truncated or altered");
	memcpy(image->hash, &found, sizeof(found));
	return 0;
}

/* Returns the number of parts. */
static int unpack_additions(struct image *image, struct reader *reader)
{
	int count = OWN_PARTS;
	size_t size;

	snprintf(image->id, sizeof(image->id), "%s", reader_string(reader));
	image->parts[IMAGE_MEMORY].record.used = reader_u64(reader);

	const void *blob = reader_blob(reader, &size);
	struct reader shared = reader_of(blob, size);

	while (shared.left && !shared.failed && count < IMAGE_PARTS_MAX)
		reader_copy(&shared, &image->parts[count++].record, sizeof(struct part_record));
	reader->failed |= shared.failed || shared.left;
	blob = reader_blob(reader, &size);
	buffer_add(&image->file_list, blob, size);
	return count;
}

int manifest_read(struct image *image, int fd, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { .limit = SIZE_LIMIT };
	int result = io_read_all(fd, &text);
	struct reader reader = reader_of(text.data, text.size);
	struct fixed fixed;

	result = result ?: check_heading(image, &reader, error);
	if (result < 0)
		return result;
	reader_copy(&reader, &fixed, sizeof(fixed));
	image->number = fixed.number;
	image->clocks = fixed.clocks;
	image->origin_seal = fixed.origin_seal;
	for (size_t i = 0; i < OWN_PARTS; i++)
		image->parts[i].record = (struct part_record){ .stamp = fixed.parts[i].stamp,
							       .sum = fixed.parts[i].sum };

	int count = image->is_format1 ? OWN_PARTS : unpack_additions(image, &reader);

	if (reader.failed)
		return error_set(error, -EINVAL, "its manifest is malformed");
	buffer_add(&image->origin, reader.next, reader.left);
	return image->origin.failed || image->file_list.failed ? -ENOMEM : count;
}
