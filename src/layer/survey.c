/* A walk over each overlay, parents first.
 *
 * In a folder that merges, the entries are the changes. One that is new or was moved hides whatever
 * the host has in its place, so the two are compared name by name; or, if the host's is not at
 * hand, that is deleted whole. The host's other folders are read only to find the further names of
 * a changed file that has several.
 *
 * The map may be any graph. No folder is entered twice, and the stack is on the heap. */
#include "layer/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "base/auto.h"
#include "base/clock.h"
#include "layer/stream.h"
#include "store/note.h"

#define HOST_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define SALVAGED_FOLDER_MODE (S_IFDIR | 0755)

struct folder {
	struct folder *parent;
	uint64_t id; /* 0 if only the host has it */
	bool merges, entries_done;
	struct timespec since; /* when a folder that does not merge took the host's place */
	size_t path_size;
	char prefix[1 + sizeof(uint64_t)];
	struct store_cursor entries;
	int host; /* or -1 */
	DIR *host_names; /* owns `host`, once it is being read */
};

struct seen {
	struct hash_link link;
	uint64_t id;
};

struct survey {
	struct source *source;
	const struct bases *bases;
	struct stream stream;
	struct hash seen; /* the folders */
	struct folder *folder; /* the top of the stack */
	struct buffer path;

	/* Of the overlay. */
	const char *place;
	size_t place_size; /* how much of the path is that */
	uint64_t root_id;
	dev_t device; /* of its base; 0 if it has none */
	bool is_image; /* its base is */
	uint64_t names_wanted; /* of changed files, that only the host has */
};

static void path_cut(struct buffer *path, size_t size)
{
	path->failed = false;
	path->size = size;
	path->data[size] = '\0';
}

static void path_extend(struct buffer *path, const char *name, size_t length)
{
	buffer_add(path, "/", path->size > 0);
	buffer_add(path, name, length);
}

/* A place is as the user spelled it. */
static bool path_start(struct buffer *path, const char *place)
{
	buffer_clear(path);
	buffer_add(path, "", 0);
	for (size_t length; *place && !path->failed; place += length + (place[length] == '/')) {
		length = strcspn(place, "/");
		if (length > 2 || strspn(place, ".") < length) {
			path_extend(path, place, length);
		} else if (length == 2) {
			const char *slash = strrchr(path->data, '/');

			path_cut(path, slash ? slash - path->data : 0);
		}
	}
	return !path->failed;
}

static void omit(struct survey *survey, const char *reason)
{
	stream_add_omission(&survey->stream, survey->path.data, reason);
}

/* Makes the path that of a name in the current folder. */
static bool path_set(struct survey *survey, const char *name)
{
	path_cut(&survey->path, survey->folder->path_size);
	path_extend(&survey->path, name, strlen(name));
	if (!survey->path.failed)
		return true;
	path_cut(&survey->path, survey->folder->path_size);
	omit(survey, "a path in this folder is too long");
	return false;
}

static bool see_first(struct survey *survey, uint64_t id)
{
	hash_for_each_match(struct seen, seen, &survey->seen, link, hash_number(id))
		if (seen->id == id)
			return false;

	struct seen *seen = calloc(1, sizeof(*seen));
	if (!seen) {
		survey->stream.failure = -ENOMEM;
		return false;
	}
	seen->id = id;
	hash_add(&survey->seen, &seen->link, hash_number(id));
	return true;
}

/* Opens the host's folder at the current path, which is `name` in the current folder. */
static int open_host(const struct survey *survey, const char *name)
{
	const char *within = survey->path.data + survey->place_size;
	int base = bases_find(survey->bases, survey->place, within + (*within == '/'));

	if (base < 0 && (!survey->folder || survey->folder->host < 0))
		return -1;
	return base >= 0 ? openat(base, ".", HOST_FLAGS)
			 : openat(survey->folder->host, name, HOST_FLAGS | O_DIRECTORY);
}

/* Takes `host` over. */
static void enter(struct survey *survey, struct folder model)
{
	struct folder *folder = malloc(sizeof(*folder));
	struct key key;

	if (!folder) {
		fd_close(&model.host);
		survey->stream.failure = -ENOMEM;
		return;
	}
	*folder = model;
	folder->parent = survey->folder;
	folder->path_size = survey->path.size;
	folder->entries_done = !folder->id;
	memcpy(folder->prefix, key_entry(&key, folder->id, "").data, sizeof(folder->prefix));

	struct bytes prefix = { folder->prefix, sizeof(folder->prefix) };
	store_seek(&survey->source->store, prefix, prefix, &folder->entries);
	survey->folder = folder;
}

static void leave(struct survey *survey)
{
	AUTO(free) struct folder *folder = survey->folder;

	if (folder->host_names)
		closedir(folder->host_names);
	else
		fd_close(&folder->host);
	survey->folder = folder->parent;
}

/* Of a name in the current folder, as guests saw it. */
static bool stat_host(const struct survey *survey, const char *name, struct statx *host)
{
	int folder = survey->folder->host;
	struct note note;

	if (folder < 0 || statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
				STATX_BASIC_STATS | STATX_BTIME, host) < 0)
		return false;
	if (!survey->is_image)
		return true;
	if (note_is_name(name) || note_read(folder, name, host->stx_mode, &note) < 0)
		return false;
	host->stx_mode = note.mode;
	host->stx_uid = note.uid;
	host->stx_gid = note.gid;
	return true;
}

static struct timespec time_of(struct statx_timestamp time)
{
	return (struct timespec){ time.tv_sec, time.tv_nsec };
}

static dev_t device_of(const struct statx *host)
{
	return makedev(host->stx_dev_major, host->stx_dev_minor);
}

static uint64_t ino_of(const struct survey *survey, const struct statx *host)
{
	return record_host_ino(survey->device, device_of(host), host->stx_ino);
}

static struct change_base base_now(const struct statx *host, struct timespec since)
{
	return (struct change_base){ false, host->stx_mode, host->stx_size,
				     time_of(host->stx_mtime), since };
}

static struct change_base base_recorded(const struct stored_entry *entry)
{
	return (struct change_base){ true, entry->host_mode, entry->host_size,
				     stored_timespec(entry->host_mtime),
				     stored_timespec(entry->since) };
}

/* Without root, guests see every file of the host as root's. */
static bool is_same_owner(uint32_t stored, uint32_t host)
{
	return stored == host || (stored == 0 && geteuid() != 0);
}

/* Whether a file in a folder that was moved away and back is still the host's, as it is now. */
static bool is_untouched(struct survey *survey, const char *name, const struct statx *host,
			 uint64_t id, const struct inode_record *record)
{
	AUTO(span_close) struct span ours = SPAN_INIT;
	AUTO(span_close) struct span theirs = { .fd = -1, .size = host->stx_size };
	struct stored_inode inode = record->fixed;
	bool is_file = S_ISREG(inode.mode);

	if (inode.ino != ino_of(survey, host) || inode.mode != host->stx_mode ||
	    record->xattrs.size > 0 || !is_same_owner(inode.uid, host->stx_uid) ||
	    !is_same_owner(inode.gid, host->stx_gid) || (!S_ISDIR(inode.mode) && inode.nlink > 1) ||
	    (is_file && source_open_data(survey->source, id, &inode, &ours) < 0) ||
	    inode.mtime.seconds != host->stx_mtime.tv_sec ||
	    inode.mtime.ns != host->stx_mtime.tv_nsec)
		return false;
	if (!is_file && !S_ISDIR(inode.mode))
		return true;
	theirs.fd = openat(survey->folder->host, name, HOST_FLAGS);
	return theirs.fd >= 0 && flistxattr(theirs.fd, NULL, 0) <= 0 &&
	       (!is_file || (ours.size == theirs.size && span_equals(&ours, &theirs)));
}

/* What is in a folder can be had without the folder's own record. */
static bool read_inode(struct survey *survey, const struct stored_entry *entry,
		       struct inode_record *record)
{
	if (source_get_inode(survey->source, entry->id, record) == 0)
		return true;
	omit(survey, "its record is damaged or missing");
	*record = (struct inode_record){ .fixed = { .mode = SALVAGED_FOLDER_MODE,
						    .flags = STORED_CHANGED } };
	record->fixed.flags |= S_ISDIR(entry->host_mode) ? STORED_MERGES : 0;
	return S_ISDIR(entry->type);
}

/* `may_merge` says that the folders above it do. */
static void visit_folder(struct survey *survey, const char *name, uint64_t id, bool may_merge,
			 struct change *change)
{
	struct folder folder = {
		.id = id, .merges = may_merge, .since = change->base.since, .host = -1
	};
	bool hides = !may_merge && S_ISDIR(change->base.mode);

	if (may_merge || hides)
		folder.host = open_host(survey, name);
	if (hides && folder.host < 0 && survey->path.size > 0) {
		stream_add_deletion(&survey->stream, change->path, change->base);
		change->kind = CHANGE_ADDED;
	}
	enter(survey, folder);
}

static void visit_entry(struct survey *survey, const char *name, const struct stored_entry *entry)
{
	const struct folder *parent = survey->folder;
	bool in_merged = !parent || parent->merges;
	struct change change = { .path = survey->path.data, .base = base_recorded(entry) };
	struct inode_record record;
	struct statx host = { 0 };

	if (!entry->id && in_merged && survey->path.size > 0)
		stream_add_deletion(&survey->stream, change.path, change.base);
	if (!entry->id || !read_inode(survey, entry, &record))
		return;

	bool is_compared = !in_merged && stat_host(survey, name, &host);
	bool is_changed = record.fixed.flags & STORED_CHANGED;
	bool merges = in_merged && (record.fixed.flags & STORED_MERGES);
	bool is_listed = is_changed && survey->path.size > 0 &&
			 !(is_compared && is_untouched(survey, name, &host, entry->id, &record));

	if (!in_merged)
		change.base = base_now(&host, parent->since);
	change.kind = change.base.mode ? CHANGE_MODIFIED : CHANGE_ADDED;
	if (S_ISDIR(record.fixed.mode) && (is_changed || (merges && survey->names_wanted))) {
		if (!see_first(survey, entry->id)) {
			omit(survey, "it is a second name for a folder");
			return;
		}
		visit_folder(survey, name, entry->id, merges, &change);
	}
	if (is_listed || (is_changed && is_compared && change.kind == CHANGE_ADDED))
		stream_add_file(&survey->stream, change, entry->id, &record);
}

static void next_entry(struct survey *survey)
{
	struct folder *folder = survey->folder;
	struct stored_entry entry;
	char name[PATH_MAX];
	struct item item;
	int result = store_next(&folder->entries, &item) ?: record_unpack_entry(item, name, &entry);

	folder->entries_done = result == -ENOENT;
	if (result == 0 && path_set(survey, name)) {
		visit_entry(survey, name, &entry);
	} else if (result == -EBADMSG) {
		path_cut(&survey->path, folder->path_size);
		omit(survey, "the record of a name in this folder is damaged");
	}
}

/* A layer can only link to a file that it holds, so it takes all the names of a file or none. */
static void visit_other_name(struct survey *survey, const struct statx *host)
{
	int64_t birth =
		host->stx_mask & STATX_BTIME ? ns_from_timespec(time_of(host->stx_btime)) : 0;
	struct inode_record record;
	struct key key;
	uint64_t id;

	if (record_get_number(
		    &survey->source->store,
		    key_host_file(&key, KEY_LINKED, survey->root_id, ino_of(survey, host), birth),
		    &id) < 0 ||
	    source_get_inode(survey->source, id, &record) < 0 || S_ISDIR(record.fixed.mode) ||
	    !(record.fixed.flags & STORED_CHANGED))
		return;
	survey->names_wanted--;
	stream_add_file(
		&survey->stream,
		(struct change){ CHANGE_MODIFIED, survey->path.data,
				 .base = base_now(host, stored_timespec(record.fixed.ctime)) },
		id, &record);
}

static void visit_host_name(struct survey *survey, const char *name)
{
	const struct folder *folder = survey->folder;
	struct stored_entry entry = { 0 };
	struct statx host;
	int found = folder->id ? record_get_entry(&survey->source->store, folder->id, name, &entry)
			       : -ENOENT;
	bool is_taken = found == 0 ? entry.id || folder->merges : found != -ENOENT;

	if (is_taken || !stat_host(survey, name, &host) || !path_set(survey, name))
		return;
	/* What the store has lost must not pass for a deletion. */
	if (!folder->merges && found == -ENOENT && survey->source->damage.text[0])
		omit(survey, "it may have been deleted");
	else if (!folder->merges)
		stream_add_deletion(&survey->stream, survey->path.data,
				    base_now(&host, folder->since));
	else if (!S_ISDIR(host.stx_mode) && host.stx_nlink > 1)
		visit_other_name(survey, &host);
	else if (S_ISDIR(host.stx_mode) && !(host.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		enter(survey, (struct folder){ .merges = true, .host = open_host(survey, name) });
}

/* Returns false when there is none. */
static bool next_host_name(struct survey *survey)
{
	struct folder *folder = survey->folder;

	if (folder->host < 0 || (folder->merges && !survey->names_wanted))
		return false;
	errno = 0;
	folder->host_names = folder->host_names ?: fdopendir(folder->host);

	const struct dirent *found = folder->host_names ? readdir(folder->host_names) : NULL;
	int cause = errno;

	if (found && strcmp(found->d_name, ".") != 0 && strcmp(found->d_name, "..") != 0) {
		visit_host_name(survey, found->d_name);
	} else if (!found && cause && !folder->merges) {
		path_cut(&survey->path, folder->path_size);
		omit(survey, "the host's folder cannot be read, to tell what was deleted from it");
	}
	return found;
}

static uint64_t count_names_wanted(struct source *source, uint64_t root_id)
{
	struct store_cursor cursor;
	struct inode_record record;
	struct item item;
	struct key key;
	struct bytes prefix = key_numbered(&key, KEY_LINKED, root_id);
	uint64_t count = 0;

	store_seek(&source->store, prefix, prefix, &cursor);
	for (int result; (result = store_next(&cursor, &item)) != -ENOENT;) {
		struct reader id = result == 0 ? reader_of(item.value.data, item.value.size)
					       : reader_of(NULL, 0);

		if (source_get_inode(source, reader_u64(&id), &record) == 0 &&
		    (record.fixed.flags & STORED_CHANGED))
			count += record.fixed.nlink - MIN(record.fixed.nlink, record.fixed.names);
	}
	return count;
}

static void survey_overlay(struct survey *survey, const char *place,
			   const struct stored_entry *root)
{
	int base = bases_find(survey->bases, place, "");
	struct stat status;

	if (!path_start(&survey->path, place)) {
		survey->stream.failure = -ENOMEM;
		return;
	}
	survey->place = place;
	survey->place_size = survey->path.size;
	survey->root_id = root->id;
	survey->is_image = bases_is_image(survey->bases, place);
	survey->device = base >= 0 && fstat(base, &status) == 0 ? status.st_dev : 0;
	survey->names_wanted = base >= 0 || survey->path.size == 0
				       ? count_names_wanted(survey->source, root->id)
				       : 0;
	visit_entry(survey, NULL, root);
	while (survey->folder) {
		if (!survey->stream.failure && !survey->folder->entries_done)
			next_entry(survey);
		else if (survey->stream.failure || !next_host_name(survey))
			leave(survey);
	}
}

static void survey_overlays(struct survey *survey)
{
	struct store_cursor cursor;
	struct stored_entry root;
	char place[PATH_MAX];
	struct item item;
	struct key key;
	struct bytes prefix = key_entry(&key, FOLDER_OF_OVERLAYS, "");

	store_seek(&survey->source->store, prefix, prefix, &cursor);
	while (!survey->stream.failure) {
		int result = store_next(&cursor, &item) ?: record_unpack_entry(item, place, &root);

		if (result == -ENOENT)
			return;
		if (result == 0)
			survey_overlay(survey, place, &root);
		else
			stream_add_omission(&survey->stream, "",
					    "the record of an overlay is damaged");
	}
}

int survey_write(struct source *source, const struct bases *bases, int fd, bool contents,
		 struct error *error)
{
	struct survey survey = { source, bases, .stream = { source, fd, contents },
				 .path.limit = CHANGE_PATH_MAX - 1 };

	if (source->damage.text[0])
		stream_add_omission(&survey.stream, "", source->damage.text);
	survey_overlays(&survey);
	hash_for_each(struct seen, seen, &survey.seen, link)
		free(seen);
	hash_fini(&survey.seen);
	buffer_fini(&survey.path);

	int result = stream_finish(&survey.stream);
	return result < 0 ? error_wrap(error, result, "cannot write the list of changes") : 0;
}
