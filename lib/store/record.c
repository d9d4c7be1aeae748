#include "store/record.h"

#include <endian.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

/* For a name and its inode, which bounds the map as the data is bounded. */
#define NAME_COST 512

/* A tag sets the numbers of files on another host device apart from those on the first, and from
 * the overlay's own. It stays within the 53 bits that JavaScript's numbers can tell apart. */
#define DEVICE_SHIFT 41
#define DEVICE_TAGS ((1 << (DBL_MANT_DIG - DEVICE_SHIFT)) - 1)

_Static_assert(sizeof(struct stored_entry) == 64, "the format depends on it");
_Static_assert(sizeof(struct stored_inode) == 152, "the format depends on it");

static struct bytes key_extend(struct key *key, const void *bytes, size_t size)
{
	memcpy(key->data + key->size, bytes, size);
	key->size += size;
	return (struct bytes){ key->data, key->size };
}

static struct bytes key_add_number(struct key *key, uint64_t number)
{
	return key_extend(key, &(uint64_t){ htobe64(number) }, sizeof(number));
}

struct bytes key_plain(struct key *key, enum key_kind kind)
{
	key->size = 0;
	return key_extend(key, &(char){ kind }, 1);
}

struct bytes key_numbered(struct key *key, enum key_kind kind, uint64_t number)
{
	key_plain(key, kind);
	return key_add_number(key, number);
}

struct bytes key_entry(struct key *key, uint64_t folder, const char *name)
{
	key_numbered(key, KEY_ENTRY, folder);
	return key_extend(key, name, strnlen(name, PATH_MAX - 1));
}

struct bytes key_tag(struct key *key, uint64_t id, uint64_t tag)
{
	key_numbered(key, KEY_TAG, id);
	return key_add_number(key, tag);
}

struct bytes key_host_file(struct key *key, enum key_kind kind, uint64_t overlay, uint64_t ino,
			   int64_t birth_ns)
{
	key_numbered(key, kind, overlay);
	key_add_number(key, ino);
	return key_add_number(key, birth_ns);
}

uint64_t key_number(struct bytes key)
{
	struct reader reader = reader_of(key.data, key.size);

	reader_u8(&reader);
	return be64toh(reader_u64(&reader));
}

static bool is_time(struct stored_time time)
{
	return time.ns >= 0 && time.ns < NS_PER_SECOND;
}

static bool is_type(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
	       S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
}

static bool is_sound(const struct stored_inode *inode)
{
	const struct stored_data *data = &inode->data;

	if (!is_type(inode->mode) || (inode->mode & ~(S_IFMT | ALLPERMS)) ||
	    !is_time(inode->atime) || !is_time(inode->mtime) || !is_time(inode->ctime) ||
	    !is_time(inode->btime) || inode->size > INT64_MAX || inode->usage > INT64_MAX ||
	    data->offset > INT64_MAX - inode->size || (data->blob && data->pack))
		return false;
	if (S_ISREG(inode->mode))
		return data->blob || data->pack || inode->size == 0;
	return !data->blob && !data->pack &&
	       (!S_ISLNK(inode->mode) || (inode->size > 0 && inode->size < PATH_MAX));
}

static bool are_xattrs(struct reader xattrs)
{
	size_t size;

	while (xattrs.left > 0 && !xattrs.failed) {
		const char *name = reader_string(&xattrs);

		reader_blob(&xattrs, &size);
		xattrs.failed |= !*name || strlen(name) > XATTR_NAME_MAX || size > XATTR_SIZE_MAX;
	}
	return !xattrs.failed;
}

int record_unpack_inode(struct bytes value, struct inode_record *record)
{
	struct reader reader = reader_of(value.data, value.size);

	if (!reader_copy(&reader, &record->fixed, sizeof(record->fixed)) ||
	    !is_sound(&record->fixed))
		return -EBADMSG;
	record->target.size = S_ISLNK(record->fixed.mode) ? record->fixed.size : 0;
	record->target.data = reader_take(&reader, record->target.size);
	record->xattrs = (struct bytes){ reader.next, reader.left };
	if (!are_xattrs(reader) || memchr(record->target.data, '\0', record->target.size))
		return -EBADMSG;
	return 0;
}

void record_pack_inode(struct buffer *value, const struct inode_record *record)
{
	buffer_add(value, &record->fixed, sizeof(record->fixed));
	if (record->target.size)
		buffer_add(value, record->target.data, record->target.size);
	if (record->xattrs.size)
		buffer_add(value, record->xattrs.data, record->xattrs.size);
}

static int unpack_entry_value(struct bytes value, struct stored_entry *entry)
{
	if (value.size != sizeof(*entry))
		return -EBADMSG;
	memcpy(entry, value.data, sizeof(*entry));
	return is_time(entry->host_mtime) && is_time(entry->since) ? 0 : -EBADMSG;
}

static bool is_component(const char *name)
{
	return strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

int record_unpack_entry(struct item item, char *name, struct stored_entry *entry)
{
	struct reader key = reader_of(item.key.data, item.key.size);

	if (!reader_take(&key, 1 + sizeof(uint64_t)) || key.left == 0 || key.left >= PATH_MAX ||
	    memchr(key.next, '\0', key.left))
		return -EBADMSG;
	*(char *)mempcpy(name, key.next, key.left) = '\0';
	if (key_number(item.key) != FOLDER_OF_OVERLAYS && !is_component(name))
		return -EBADMSG;
	return unpack_entry_value(item.value, entry);
}

int record_get_inode(const struct store *store, uint64_t id, struct inode_record *record)
{
	struct bytes value;
	struct key key;

	return store_get(store, key_numbered(&key, KEY_INODE, id), &value)
		       ?: record_unpack_inode(value, record);
}

int record_get_entry(const struct store *store, uint64_t folder, const char *name,
		     struct stored_entry *entry)
{
	struct bytes value;
	struct key key;

	return store_get(store, key_entry(&key, folder, name), &value)
		       ?: unpack_entry_value(value, entry);
}

int record_get_number(const struct store *store, struct bytes key, uint64_t *number)
{
	struct bytes value;
	int result = store_get(store, key, &value);

	if (result < 0 || value.size != sizeof(*number))
		return result ?: -EBADMSG;
	memcpy(number, value.data, sizeof(*number));
	return 0;
}

void record_take_from_blob(struct stored_inode *inode, const struct stat *blob)
{
	struct stored_time ctime = stored_time_of(blob->st_ctim);

	inode->size = blob->st_size;
	inode->usage = blob->st_blocks * S_BLKSIZE;
	inode->mtime = stored_time_of(blob->st_mtim);
	if (ctime.seconds > inode->ctime.seconds ||
	    (ctime.seconds == inode->ctime.seconds && ctime.ns > inode->ctime.ns))
		inode->ctime = ctime;
}

uint64_t record_host_ino(dev_t root_dev, dev_t dev, uint64_t ino)
{
	if (dev == root_dev)
		return ino;
	return ino ^ (hash_stable_number(dev) % DEVICE_TAGS + 1) << DEVICE_SHIFT;
}

uint64_t record_cost(struct item item)
{
	char kind = item.key.size ? *(const char *)item.key.data : 0;

	if (kind == KEY_ENTRY && item.value.size > 0)
		return NAME_COST;
	if (kind == KEY_INODE && item.value.size > sizeof(struct stored_inode))
		return item.value.size - sizeof(struct stored_inode);
	return 0;
}

const char *data_name(uint64_t number, char name[DATA_NAME_SIZE])
{
	snprintf(name, DATA_NAME_SIZE, "%016" PRIx64, number);
	return name;
}

uint64_t data_number(const char *name)
{
	uint64_t number = strtoull(name, NULL, HEXADECIMAL);
	char spelled[DATA_NAME_SIZE];

	return strcmp(data_name(number, spelled), name) == 0 ? number : 0;
}
