#include "layer/packs.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/auto.h"

DEFINE_AUTO(DIR *, closedir)

struct pack *packs_find(const struct packs *packs, uint64_t number)
{
	hash_for_each_match(struct pack, pack, &packs->by_number, link, hash_number(number))
		if (pack->number == number)
			return pack;
	return NULL;
}

struct pack *packs_get(struct packs *packs, uint64_t number)
{
	struct pack *pack = packs_find(packs, number);

	if (pack)
		return pack;
	pack = calloc(1, sizeof(*pack));
	if (pack) {
		pack->number = number;
		hash_add(&packs->by_number, &pack->link, hash_number(number));
	}
	return pack;
}

struct pack **packs_sort(const struct packs *packs, int (*compare)(const void *, const void *))
{
	struct pack **sorted = calloc(packs->by_number.count + 1, sizeof(*sorted));
	size_t count = 0;

	if (!sorted)
		return NULL;
	hash_for_each(struct pack, pack, &packs->by_number, link)
		sorted[count++] = pack;
	qsort(sorted, count, sizeof(*sorted), compare);
	return sorted;
}

void packs_fini_auto(struct packs *packs)
{
	hash_for_each(struct pack, pack, &packs->by_number, link)
		free(pack);
	hash_fini(&packs->by_number);
}

static int verify_item(struct source *source, struct item item, struct error *error)
{
	AUTO(span_close) struct span data = SPAN_INIT;
	struct inode_record record;
	char name[DATA_NAME_SIZE];

	if (!bytes_begin_with(item.key, (struct bytes){ &(char){ KEY_INODE }, 1 }))
		return 0;

	int result = source_unpack_inode(source, item.value, &record);
	if (result < 0)
		return result;
	result = source_open_data(source, key_number(item.key), &record.fixed, &data)
			 ?: source_check_data(&record.fixed, &data);
	data_name(record.fixed.data.pack, name);
	if (result == -EBADMSG)
		return error_set(error, result, "the pack %s has been altered, or is missing",
				 name);
	return result < 0 ? error_wrap(error, result, "the pack %s", name) : 0;
}

int packs_verify(struct source *source, struct error *error)
{
	struct bytes all = { "", 0 };
	struct store_cursor cursor;
	struct item item;
	int result = source_require_whole(source, error);

	store_seek(&source->store, all, all, &cursor);
	while (result == 0)
		result = store_next(&cursor, &item) ?: verify_item(source, item, error);
	if (result == -EBADMSG && !error->text[0])
		return error_set(error, result, "the table of files is damaged");
	return result == -ENOENT ? 0 : result;
}

static int keep_inode(void *needed, struct item item)
{
	struct inode_record record;

	return record_unpack_inode(item.value, &record)
		       ?: packs_get(needed, record.fixed.data.pack) ? 0
								    : -ENOMEM;
}

static int keep_pack(void *needed, struct item item)
{
	return packs_get(needed, key_number(item.key)) ? 0 : -ENOMEM;
}

/* The sealed table's packs stay, since a power cut may undo the journal's later records. */
static int list_needed(const struct source *source, struct packs *needed, struct error *error)
{
	AUTO(source_close) struct source sealed;
	int result = source_open(&sealed, -1, source->store.sealed, error);

	result = result ?: source_require_whole(&sealed, error) ?: source_require_whole(source, error);
	return result ?: source_each(&sealed, KEY_PACK, keep_pack, needed) ?: source_each(source, KEY_INODE, keep_inode, needed);
}

int packs_sweep(struct source *source, struct error *error)
{
	AUTO(packs_fini) struct packs needed = { 0 };
	int sealed = source->store.sealed;
	int result = list_needed(source, &needed, error);

	if (result < 0)
		return result;

	AUTO(closedir) DIR *folder = fdopendir(openat(sealed, ".", O_RDONLY | O_CLOEXEC));
	if (!folder)
		return -errno;
	unlinkat(sealed, STORE_TABLE_DRAFT, 0);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		uint64_t number = data_number(entry->d_name);

		if (number && !packs_find(&needed, number))
			unlinkat(sealed, entry->d_name, 0);
	}
	return 0;
}
