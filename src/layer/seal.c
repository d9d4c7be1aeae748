/* Each blob is copied, since the sentry may still hold it open and a pack must never change. Data
 * that is sealed already stays where it is, with two exceptions that keep the packs few and full:
 *
 *  - a pack that is more than half dead is emptied into the new ones;
 *  - so is a small one, if it is not much larger than all else that is being written. The sizes of
 *    the small packs then double from one to the next, and a byte is copied only a few times.
 *
 * A pack's record is its stamp. One that no longer matches is *suspect*, and is read again. */
#include "layer/seal.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/random.h>

#include "base/auto.h"
#include "layer/packs.h"
#include "layer/stamp.h"
#include "store/copy.h"

#define WHOLE_SIZE_MIN (4 * MIB)
#define SHARED_SIZE_MAX (64 * MIB)
#define MERGED_SIZE_MAX (SHARED_SIZE_MAX / 2)
#define MERGED_ALWAYS (64 * KIB)

/* The folders above keep others out. The sentry may be another user of the host. */
#define SEALED_MODE (S_IRUSR | S_IRGRP | S_IROTH)

struct seal {
	struct source *source;
	int folder;
	struct packs packs;
	uint64_t shared_bytes; /* how many are to be written to shared packs */
	struct span shared; /* the one that is being filled, and its size so far */
	uint64_t shared_number;
	struct table_writer table;
	uint64_t usage;
	struct error *error;
};

static int count_inode(void *context, struct item item)
{
	struct seal *seal = context;
	struct inode_record record;
	char name[DATA_NAME_SIZE];
	struct stat blob;
	int result = source_unpack_inode(seal->source, item.value, &record);
	const struct stored_inode *inode = &record.fixed;

	if (result == 0 && inode->data.blob &&
	    fstatat(seal->source->blobs, data_name(inode->data.blob, name), &blob,
		    AT_SYMLINK_NOFOLLOW) == 0 &&
	    blob.st_size < (off_t)WHOLE_SIZE_MIN)
		seal->shared_bytes += blob.st_size;
	if (result < 0 || !inode->data.pack)
		return result;

	struct pack *pack = packs_get(&seal->packs, inode->data.pack);
	if (!pack)
		return -ENOMEM;
	pack->live += inode->size;
	pack->is_whole |= inode->flags & STORED_WHOLE;
	return 0;
}

static int inspect_pack(struct seal *seal, struct pack *pack)
{
	struct sealed_stamp stamp;
	char name[DATA_NAME_SIZE];
	struct bytes recorded = { 0 };
	struct key key;
	int result = sealed_stamp_read(seal->folder, data_name(pack->number, name), &stamp);

	if (result < 0)
		return error_wrap(seal->error, result, "the pack %s", name);
	store_get(&seal->source->store, key_numbered(&key, KEY_PACK, pack->number), &recorded);
	pack->is_suspect = bytes_compare(recorded, (struct bytes){ &stamp, sizeof(stamp) }) != 0;
	pack->is_emptied = !pack->is_whole && pack->live < stamp.size / 2;
	seal->shared_bytes += pack->is_emptied ? pack->live : 0;
	return 0;
}

static int compare_live(const void *first, const void *second)
{
	const struct pack *a = *(struct pack *const *)first, *b = *(struct pack *const *)second;

	return (a->live > b->live) - (a->live < b->live);
}

static int compare_numbers(const void *first, const void *second)
{
	const struct pack *a = *(struct pack *const *)first, *b = *(struct pack *const *)second;

	return (a->number > b->number) - (a->number < b->number);
}

static int plan(struct seal *seal)
{
	int result = source_each(seal->source, KEY_INODE, count_inode, seal);
	AUTO(free) struct pack **sorted = packs_sort(&seal->packs, compare_live);

	if (result < 0 || !sorted)
		return result ?: -ENOMEM;
	for (struct pack **pack = sorted; result == 0 && *pack; pack++)
		result = inspect_pack(seal, *pack);
	for (struct pack **next = sorted; *next && seal->shared_bytes > 0; next++) {
		struct pack *pack = *next;

		if (pack->is_whole || pack->is_emptied ||
		    pack->live > MIN(2 * seal->shared_bytes + MERGED_ALWAYS, MERGED_SIZE_MAX))
			continue;
		pack->is_emptied = true;
		seal->shared_bytes += pack->live;
	}
	return result;
}

static int create(const struct seal *seal, const char *name)
{
	AUTO(close)
	int fd = openat(seal->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, SEALED_MODE);

	return fd < 0 || fchmod(fd, SEALED_MODE) < 0 ? -errno : fd_take(&fd);
}

/* Forks of one snapshot each go on sealing, so a counter would give two packs one name. */
static int begin_pack(struct seal *seal, uint64_t *number)
{
	char name[DATA_NAME_SIZE];

	if (getrandom(number, sizeof(*number), 0) < 0)
		return -errno;
	*number |= 1;

	struct pack *pack = packs_get(&seal->packs, *number);
	if (!pack)
		return -ENOMEM;
	pack->is_new = true;
	return create(seal, data_name(*number, name));
}

/* The disk starts on it now, and record_pack() waits for it. */
static int end_pack(struct span *pack)
{
	AUTO(close) int fd = fd_take(&pack->fd);

	if (fd < 0)
		return 0;
	if (ftruncate(fd, (off_t)pack->size) < 0)
		return -errno;
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	return 0;
}

static int copy_whole(struct seal *seal, const struct span *data, struct stored_data *place)
{
	static char buffer[COPY_BUFFER_SIZE];
	AUTO(span_close) struct span pack = { begin_pack(seal, &place->pack), 0, data->size };

	if (pack.fd < 0)
		return pack.fd;
	return copy_data(data->fd, 0, (int64_t)data->size, pack.fd, buffer)
		       ?: span_checksum(&pack, NULL, &place->crc) ?: end_pack(&pack);
}

static int copy_shared(struct seal *seal, const struct span *data, struct stored_data *place)
{
	struct span *pack = &seal->shared;

	if (pack->fd < 0 || pack->size + data->size > SHARED_SIZE_MAX) {
		int fd = end_pack(pack) ?: begin_pack(seal, &seal->shared_number);

		if (fd < 0)
			return fd;
		*pack = (struct span){ .fd = fd };
	}
	place->pack = seal->shared_number;
	place->offset = pack->size;
	pack->size += data->size;
	return span_checksum(data, &(struct span){ pack->fd, place->offset, data->size },
			     &place->crc);
}

/* Programs and libraries are mapped, which the sentry can do only from the start of a pack. */
static bool deserves_own_pack(const struct span *data)
{
	struct change_extent first;
	Elf64_Ehdr header;

	if (data->size >= WHOLE_SIZE_MIN || !span_find_data(data, 0, &first) ||
	    first.size < data->size)
		return true;
	return span_read(data, 0, &header, sizeof(header)) == 0 &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
	       (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

static int move_data(struct seal *seal, struct stored_inode *inode, const struct span *data)
{
	struct stored_data before = inode->data;
	bool is_whole = before.blob && data->size > 0 && deserves_own_pack(data);

	inode->data = (struct stored_data){ 0 };
	inode->flags = (inode->flags & ~STORED_WHOLE) | (is_whole ? STORED_WHOLE : 0);
	inode->size = data->size;
	if (data->size == 0) {
		inode->usage = 0;
		return 0;
	}

	int result = (is_whole ? copy_whole : copy_shared)(seal, data, &inode->data);
	return result ?: before.pack && before.crc != inode->data.crc ? -EBADMSG : 0;
}

static int seal_data(struct seal *seal, uint64_t id, struct stored_inode *inode)
{
	AUTO(span_close) struct span data = SPAN_INIT;
	const struct pack *pack = packs_find(&seal->packs, inode->data.pack);
	bool moves = inode->data.blob || (pack && pack->is_emptied);
	struct stored_data before = inode->data;
	char name[DATA_NAME_SIZE];

	if (!moves && !(pack && pack->is_suspect))
		return 0;

	int result = source_open_data(seal->source, id, inode, &data);

	/* The sentry has since erased a file that had no name and that nobody had open. */
	if (result == -ENOENT && inode->names == 0)
		return move_data(seal, inode, &data);
	result = result ?: moves ? move_data(seal, inode, &data) : source_check_data(inode, &data);
	if (result == -EBADMSG)
		return error_set(seal->error, result, "the %s %s has been altered, or is missing",
				 before.blob ? "blob" : "pack",
				 data_name(before.blob ?: before.pack, name));
	return result;
}

static int add_item(void *context, struct item item)
{
	struct seal *seal = context;

	seal->usage += record_cost(item);
	return table_writer_add(&seal->table, item);
}

static int add_inode(void *context, struct item item)
{
	AUTO(buffer_fini) struct buffer value = { 0 };
	struct seal *seal = context;
	struct inode_record record;
	int result = source_unpack_inode(seal->source, item.value, &record)
			     ?: seal_data(seal, key_number(item.key), &record.fixed);

	if (result < 0)
		return result;
	seal->usage += record.fixed.usage;
	record_pack_inode(&value, &record);
	return value.failed ? -ENOMEM
			    : add_item(seal, (struct item){ item.key, { value.data, value.size } });
}

static int record_pack(struct seal *seal, const struct pack *pack)
{
	struct sealed_stamp stamp;
	char name[DATA_NAME_SIZE];
	struct key key;

	if (pack->is_new) {
		AUTO(close)
		int fd = source_open_numbered(seal->folder, pack->number, &(struct stat){ 0 });

		if (fd < 0 || fsync(fd) < 0)
			return fd < 0 ? fd : -errno;
	}
	return sealed_stamp_read(seal->folder, data_name(pack->number, name), &stamp)
		       ?: add_item(seal, (struct item){ key_numbered(&key, KEY_PACK, pack->number),
							{ &stamp, sizeof(stamp) } });
}

static int add_packs(struct seal *seal, struct buffer *numbers)
{
	AUTO(free) struct pack **sorted = packs_sort(&seal->packs, compare_numbers);
	int result = sorted ? end_pack(&seal->shared) : -ENOMEM;

	for (struct pack **pack = sorted; result == 0 && *pack; pack++) {
		if ((*pack)->is_emptied)
			continue;
		result = record_pack(seal, *pack);
		buffer_pack_u64(numbers, (*pack)->number);
	}
	return result ?: numbers->failed ? -ENOMEM : 0;
}

static int add_kind(struct seal *seal, enum key_kind kind, struct buffer *numbers)
{
	struct key key;

	if (kind == KEY_PACK)
		return add_packs(seal, numbers);
	if (kind == KEY_USAGE)
		return add_item(seal, (struct item){ key_plain(&key, kind),
						     { &seal->usage, sizeof(seal->usage) } });
	return source_each(seal->source, kind, kind == KEY_INODE ? add_inode : add_item, seal);
}

static int fill_table(struct seal *seal, struct buffer *numbers)
{
	int result = 0;

	_Static_assert(KEY_INODE < KEY_PACK && KEY_PACK < KEY_USAGE, "each needs the one before");
	for (int kind = 'A'; result == 0 && kind <= 'Z'; kind++)
		result = add_kind(seal, kind, numbers);
	return result ?: table_writer_finish(&seal->table);
}

static int write_table(struct seal *seal, struct buffer *numbers)
{
	/* An earlier draft may be the table of a snapshot by now. */
	unlinkat(seal->folder, STORE_TABLE_DRAFT, 0);

	AUTO(close) int fd = create(seal, STORE_TABLE_DRAFT);
	if (fd < 0)
		return fd;
	seal->table = (struct table_writer){ .fd = fd, .position = seal->source->store.end };

	int result = fill_table(seal, numbers);
	table_writer_fini(&seal->table);
	return result ?: fsync(fd) < 0 || fsync(seal->folder) < 0 ? -errno : 0;
}

int seal_write(struct source *source, struct buffer *numbers, struct error *error)
{
	struct seal seal = { source, source->store.sealed, .shared = SPAN_INIT, .error = error };
	int result = source_require_whole(source, error) ?: plan(&seal) ?: write_table(&seal, numbers);

	span_close_auto(&seal.shared);
	packs_fini_auto(&seal.packs);
	if (result == -EBADMSG && !error->text[0])
		error_set(error, result, "the table of files is damaged");
	return result < 0 ? error_wrap(error, result, "cannot seal the sandbox's files") : 0;
}
