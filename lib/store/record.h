/* What a store's map holds: trees of files, as differences from the host's folders.
 *
 * Each file or folder that the store has is an *inode*, known by a number that is never used twice.
 * An *entry* gives it a name in a folder. The entries of folder 0 are the overlays, each under the
 * path at which it is mounted. A folder that *merges* also shows the names of the host's folder at
 * the same place, except those for which it has an entry; an entry with no inode hides one.
 * Nothing below a folder that does not merge does, whatever its own flag says.
 *
 * A regular file's data is in a *blob*, a host file of the top, once it has been written. A
 * checkpoint seals it into a *pack*, a file of the sealed folder that never changes. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "store/store.h"

/* The first byte of a key, a capital letter. The numbers that follow are big-endian, so that they
 * sort. */
enum key_kind {
	KEY_DELETED = 'D', /* as KEY_LINKED: how many of the host's names guests have deleted */
	KEY_ENTRY = 'E', /* folder, name: struct stored_entry */
	KEY_INODE = 'I', /* id: struct stored_inode, a link's target, and extended attributes */
	KEY_LINKED =
		'L', /* overlay, ino, birth: the id of a host file with several names, copied up */
	KEY_NEXT_ID = 'N', /* a number above every id and blob in use */
	KEY_ORPHAN = 'O', /* id: it has lost its last name, and lasts only while it is open */
	KEY_PACK = 'P', /* pack: only whoever seals reads its value */
	KEY_TAG = 'T', /* id, tag: a --deny-path or --deny-exec rule follows the file wherever it
			  goes */
	KEY_USAGE = 'U', /* in a sealed table: the sum of each record_cost() and `usage` */
};

#define FOLDER_OF_OVERLAYS 0

struct key {
	size_t size;
	char data[1 + sizeof(uint64_t) + PATH_MAX];
};

/* Each fills `key` and returns a view of it. With "" for a name, the second gives the prefix of a
 * folder's entries. The name is shorter than PATH_MAX. */
struct bytes key_plain(struct key *key, enum key_kind kind);
struct bytes key_entry(struct key *key, uint64_t folder, const char *name);
struct bytes key_numbered(struct key *key, enum key_kind kind, uint64_t number);
struct bytes key_tag(struct key *key, uint64_t id, uint64_t tag);
struct bytes key_host_file(struct key *key, enum key_kind kind, uint64_t overlay, uint64_t ino,
			   int64_t birth_ns);

/* The number that follows a key's kind, or 0 if it has none. */
uint64_t key_number(struct bytes key);

struct stored_time {
	int64_t seconds, ns;
};

struct stored_entry {
	uint64_t id; /* 0 hides the host's file */
	uint64_t ino; /* for listings: the inode's own, and its S_IFMT bits */
	uint32_t type;

	/* What the host had under this name when the guest took the name over, and when that was.
	 * They mean nothing in a folder that does not merge. */
	uint32_t host_mode; /* 0 for nothing */
	uint64_t host_size;
	struct stored_time host_mtime, since;
};

enum stored_flag {
	STORED_MERGES = 1 << 0,
	STORED_CHANGED =
		1 << 1, /* by a guest, it or something below; not just to make a mount point */
	STORED_LINKED = 1 << 2, /* it has a KEY_LINKED, so names on the host may lead to it */
	STORED_WHOLE = 1 << 3, /* its pack holds nothing else, and keeps its holes */
	STORED_TAGGED = 1 << 4, /* it has a KEY_TAG */
};

/* A regular file has a blob or a pack; or neither, and is empty. */
struct stored_data {
	uint64_t blob;
	uint64_t pack, offset;
	uint32_t crc; /* of what is in the pack; only whoever seals reads it */
	uint32_t unused;
};

struct stored_inode {
	uint64_t ino; /* as guests see it */
	uint32_t mode, uid, gid, nlink;
	uint32_t names; /* how many entries lead to it */
	uint32_t flags; /* enum stored_flag */
	uint64_t rdev;
	uint64_t size; /* of a symbolic link, that of the target which follows */
	uint64_t usage; /* the bytes of its data, without holes */
	struct stored_time atime, mtime, ctime, btime;
	struct stored_data data;
};

struct inode_record {
	struct stored_inode fixed;
	struct bytes target;
	struct bytes xattrs; /* a string and a blob for each, as base/buffer.h packs them */
};

/* These check what they read, and give -EBADMSG. `name` has room for PATH_MAX. */
int record_unpack_inode(struct bytes value, struct inode_record *record);
int record_unpack_entry(struct item item, char *name, struct stored_entry *entry);
int record_get_inode(const struct store *store, uint64_t id, struct inode_record *record);
int record_get_entry(const struct store *store, uint64_t folder, const char *name,
		     struct stored_entry *entry);
int record_get_number(const struct store *store, struct bytes key, uint64_t *number);

void record_pack_inode(struct buffer *value, const struct inode_record *record);

/* Writes to a blob are not journaled, so its size and times outrank the record's. */
void record_take_from_blob(struct stored_inode *inode, const struct stat *blob);

/* The inode number that guests see for a host file, below an overlay whose root is on `root_dev`.
 */
uint64_t record_host_ino(dev_t root_dev, dev_t dev, uint64_t ino);

/* What an item counts for in --disk. An inode's data comes on top, as its `usage`. */
uint64_t record_cost(struct item item);

#define DATA_NAME_SIZE 24

/* The name of a blob, within STORE_BLOBS, or of a pack, within STORE_SEALED. */
const char *data_name(uint64_t number, char name[DATA_NAME_SIZE]);

/* The reverse; 0 for any other name. */
uint64_t data_number(const char *name);

static inline struct stored_time stored_time_of(struct timespec time)
{
	return (struct stored_time){ time.tv_sec, time.tv_nsec };
}

static inline struct timespec stored_timespec(struct stored_time time)
{
	return (struct timespec){ time.seconds, time.ns };
}
