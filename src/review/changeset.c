#include "review/changeset.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "review/selection.h"
#include "review/xattrs.h"

static struct held_change *find(const struct changeset *set, const char *path, size_t length)
{
	hash_for_each_match(struct held_change, held, &set->paths, by_path,
			    hash_bytes(path, length, 0))
		if (strncmp(held->change.path, path, length) == 0 && !held->change.path[length])
			return held;
	return NULL;
}

static void forget(struct changeset *set, struct held_change *held)
{
	hash_remove(&set->paths, &held->by_path);
	list_remove(&held->link);
	buffer_fini(&held->storage);
	free(held);
}

static struct held_change *hold(struct changeset *set, struct change change)
{
	struct held_change *held = calloc(1, sizeof(*held));

	if (!held)
		return NULL;
	held->lists = xattrs_sum_lists(change.xattrs);
	change.xattrs = reader_of(NULL, 0);
	change.mode = change.kind == CHANGE_DELETED ? 0 : change.mode;
	change_pack(&held->storage, &change);
	list_append(&set->changes, &held->link);
	hash_add(&set->paths, &held->by_path, hash_bytes(change.path, strlen(change.path), 0));

	struct reader record = reader_of(held->storage.data, held->storage.size);
	reader_u32(&record);
	if (held->storage.failed || !change_unpack(record, &held->change))
		return NULL;
	held->source = held;
	held->data_at = lseek(set->spool, 0, SEEK_CUR);
	return held;
}

/* Returns NULL if the change can be held. */
static const char *find_fault(const struct change *change, const struct held_change *earlier,
			      const struct held_change *first_name)
{
	if (change->kind == CHANGE_OMITTED)
		return change->target;
	if (strlen(change->path) >= PATH_MAX - NAME_MAX)
		return "its path is too long";
	if (earlier && earlier->change.mode)
		return "it is listed twice";
	if (change->kind != CHANGE_DELETED && !(change->mode & S_IFMT))
		return "it has no type";
	if (change->same_as[0] && (!first_name || S_ISDIR(change->mode) || !change->mode ||
				   ((first_name->change.mode ^ change->mode) & S_IFMT)))
		return "it is a hard link to a file that is left out";
	return NULL;
}

static int add(struct changeset *set, struct review *review, const struct change *change)
{
	const char *name = path_last_name(change->path);
	struct held_change *earlier = find(set, change->path, strlen(change->path));
	struct held_change *first_name = find(set, change->same_as, strlen(change->same_as));
	const char *fault = find_fault(change, earlier, first_name);

	if (fault) {
		review_omit(review, change->path, fault);
		set->is_incomplete = true;
		/* The data of a file may turn out to be unreadable after its record. */
		if (earlier && !S_ISDIR(earlier->change.mode))
			earlier->is_damaged = true;
		return 0;
	}
	/* A socket is of no use without its process, but it still hides what it replaced. */
	if (S_ISSOCK(change->mode) && change->kind == CHANGE_ADDED)
		return 0;

	struct change gone = { CHANGE_DELETED, change->path, .base = change->base };
	struct held_change *parent = find(set, change->path, MAX(name - change->path - 1, 0));
	struct held_change *held = hold(set, S_ISSOCK(change->mode) ? gone : *change);
	if (!held)
		return -ENOMEM;
	if (parent)
		parent->has_children = true;
	if (held->change.same_as[0] && held->change.mode)
		held->source = first_name->source;
	held->follows_deletion = earlier;
	if (earlier)
		forget(set, earlier);
	return 0;
}

/* A source comes before its other names. */
static void forget_damaged(struct changeset *set, struct review *review)
{
	list_for_each(struct held_change, held, &set->changes, link) {
		if (held->source->is_damaged && !held->is_damaged)
			review_omit(review, held->change.path,
				    "it is a hard link to a file that is left out");
		held->is_damaged |= held->source->is_damaged;
	}
	list_for_each_safe(struct held_change, held, &set->changes, link)
		if (held->is_damaged)
			forget(set, held);
}

int changeset_load(struct changeset *set, struct review *review, struct error *error)
{
	AUTO(buffer_fini) struct buffer storage = { 0 };
	struct change change;
	int result = selection_top(review, &set->top, error);

	set->spool = result ?: selection_spool(review, error);
	result = MIN(set->spool, 0);
	while (result == 0 && (result = change_read(set->spool, &storage, &change, error)) == 0 &&
	       change.kind != CHANGE_END) {
		struct change_data data = change_data_of(set->spool, &change);

		result = add(set, review, &change) ?: change_data_skip(&data, error);
	}
	forget_damaged(set, review);
	return result;
}

void changeset_fini_auto(struct changeset *set)
{
	list_for_each_safe(struct held_change, held, &set->changes, link)
		forget(set, held);
	hash_fini(&set->paths);
	buffer_fini(&set->top);
	fd_close(&set->spool);
}

struct change_data changeset_data(const struct changeset *set, const struct held_change *held)
{
	lseek(set->spool, held->source->data_at, SEEK_SET);
	return change_data_of(set->spool, &held->source->change);
}

static bool has_zeroes(int fd, off_t start, off_t end)
{
	char chunk[REVIEW_CHUNK_SIZE];

	while (start < end) {
		start = lseek(fd, start, SEEK_DATA);
		if (start < 0 || start >= end)
			return start >= end || errno == ENXIO;

		ssize_t count = pread(fd, chunk, MIN(sizeof(chunk), (size_t)(end - start)), start);
		if (count <= 0 || !memory_is_zero(chunk, count))
			return false;
		start += count;
	}
	return true;
}

bool changeset_data_equals(const struct changeset *set, const struct held_change *held, int fd)
{
	struct change_data data = changeset_data(set, held);
	char ours[REVIEW_CHUNK_SIZE], theirs[REVIEW_CHUNK_SIZE];
	struct error ignored = { 0 };

	for (uint64_t done = 0, offset;;) {
		ssize_t count = change_data_read(&data, ours, sizeof(ours), &offset, &ignored);

		if (count <= 0)
			return count == 0 && has_zeroes(fd, done, held->source->change.size);
		if (!has_zeroes(fd, done, offset) || pread(fd, theirs, count, offset) != count ||
		    memcmp(ours, theirs, count) != 0)
			return false;
		done = offset + count;
	}
}
