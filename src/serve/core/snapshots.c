#include "serve/core/snapshots.h"

#include "base/clock.h"
#include "base/hostfile.h"
#include "serve/core/life.h"
#include "serve/core/record.h"

#include <dirent.h>
#include <sys/stat.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define NAME_SIZE_MAX 120
#define DEFAULT_TAG "default"
#define ENTRY_PATH "snapshots/%s.json"
#define IMAGE_PATH "snapshots/%s"

DEFINE_AUTO(DIR *, closedir)

/* Readers keep snapshots from being removed. A stream of them must not keep a writer out. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

struct stored {
	struct snapshot_entry entry;
	char image[ID_SIZE];
};

static int not_found(struct error *error)
{
	return error_raise(error, ERROR_NOT_FOUND, "the snapshot was not found");
}

bool snapshot_id_parse(const char *name, char id[static NAME_MAX + 1])
{
	size_t size = strspn(name, NAME_BYTES);
	const char *tag = name[size] == ':' ? name + size + 1 : name[size] ? "" : DEFAULT_TAG;
	size_t tag_size = strspn(tag, NAME_BYTES);

	if (!size || size > NAME_SIZE_MAX || !tag_size || tag_size > NAME_SIZE_MAX || tag[tag_size])
		return false;
	snprintf(id, NAME_MAX + 1, "%.*s:%.*s", (int)size, name, (int)tag_size, tag);
	return true;
}

static void id_read(char id[static ID_SIZE], const struct json *node)
{
	const char *text = json_string(node);

	if (text && token_is_well_formed(text, ID_SIZE))
		memcpy(id, text, ID_SIZE);
	else if (text)
		json_fail(node, "this is no id");
}

/* `profile` may be NULL. */
static int stored_load(const struct server *server, const char *name, struct stored *stored,
		       struct profile *profile, struct error *error)
{
	if (!snapshot_id_parse(name, stored->entry.id))
		return not_found(error);

	AUTO(free) char *path = server_path(server, ENTRY_PATH, stored->entry.id);

	if (!path || access(path, F_OK) < 0)
		return path ? not_found(error) : -ENOMEM;

	AUTO(json_free) struct json *root = json_load(path, error);

	if (!root)
		return -EBADMSG;
	stored_format_check(root);
	id_read(stored->image, json_require(root, "image"));
	id_read(stored->entry.source, json_require(root, "source"));
	stored->entry.is_named = json_boolean(json_get(root, "named"));
	stored->entry.created = json_signed(json_get(root, "created"), 0, INT64_MAX);
	if (profile)
		profile_read(profile, json_get(root, "profile"));
	return json_status(root);
}

static int stored_save(const struct server *server, const struct stored *stored,
		       const struct profile *profile)
{
	AUTO(free) char *path = server_path(server, ENTRY_PATH, stored->entry.id);
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	stored_format_write(&writer);
	json_put_string(&writer, "image", stored->image);
	json_put_string(&writer, "source", stored->entry.source);
	json_put_boolean(&writer, "named", stored->entry.is_named);
	json_put_signed(&writer, "created", stored->entry.created);
	profile_write(profile, &writer, "profile");
	json_end_object(&writer);

	AUTO(free) char *text = json_writer_finish(&writer);

	return path && text ? hostfile_replace_for_good(path, text, S_IRUSR | S_IWUSR) : -ENOMEM;
}

static int image_remove(const struct server *server, const char *image)
{
	AUTO(free) char *path = server_path(server, IMAGE_PATH, image);

	return path ? hostfile_remove_tree(path) : -ENOMEM;
}

/* Appends a struct stored for each. Returns how many entries could not be read, or an errno. */
static int stored_list(const struct server *server, struct buffer *list)
{
	AUTO(free) char *path = server_path(server, "snapshots");
	AUTO(closedir) DIR *folder = path ? opendir(path) : NULL;
	int unread = 0;

	if (!folder)
		return errno == ENOENT ? 0 : -errno;
	for (struct dirent *entry; (entry = readdir(folder));) {
		char *suffix = strrchr(entry->d_name, '.');
		struct stored stored = { 0 };

		if (!suffix || strcmp(suffix, ".json") != 0)
			continue;
		*suffix = '\0';
		if (stored_load(server, entry->d_name, &stored, NULL, &(struct error){ 0 }) < 0)
			unread++;
		else
			buffer_add(list, &stored, sizeof(stored));
	}
	return list->failed ? -ENOMEM : unread;
}

int snapshots_list(const struct server *server, struct snapshot_entry **entries, size_t *count)
{
	AUTO(buffer_fini) struct buffer list = { 0 };
	int result = stored_list(server, &list);
	const struct stored *all = (const void *)list.data;

	*count = list.size / sizeof(*all);
	*entries = result < 0 ? NULL : calloc(*count + 1, sizeof(**entries));
	if (!*entries)
		return result < 0 ? result : -ENOMEM;
	for (size_t i = 0; i < *count; i++)
		(*entries)[i] = all[i].entry;
	return 0;
}

/* An entry that cannot be read may name any of them. */
void snapshots_recover(const struct server *server)
{
	AUTO(buffer_fini) struct buffer list = { 0 };
	AUTO(free) char *path = server_path(server, "snapshots");
	AUTO(closedir) DIR *folder = path && stored_list(server, &list) == 0 ? opendir(path) : NULL;
	const struct stored *all = (const void *)list.data;

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		bool is_wanted = !token_is_well_formed(entry->d_name, ID_SIZE);

		for (size_t i = 0; !is_wanted && i < list.size / sizeof(*all); i++)
			is_wanted = strcmp(all[i].image, entry->d_name) == 0;
		if (!is_wanted)
			image_remove(server, entry->d_name);
	}
}

static int image_path_make(const struct server *server, char image[static ID_SIZE], char **path,
			   struct error *error)
{
	int result = token_make(image, ID_SIZE, error);

	*path = result == 0 ? server_path(server, IMAGE_PATH, image) : NULL;
	return result ?: *path ? hostfile_make_folders(*path, S_IRWXU) : -ENOMEM;
}

int snapshot_scratch_path(const struct server *server, char **path, struct error *error)
{
	char image[ID_SIZE];

	return image_path_make(server, image, path, error);
}

static int check_room(const struct server *server, const char *id, struct error *error)
{
	AUTO(buffer_fini) struct buffer list = { 0 };
	struct stored same;
	int result = stored_list(server, &list);
	size_t count = list.size / sizeof(same);

	if (result < 0 || count < server->options.snapshots_max ||
	    stored_load(server, id, &same, NULL, &(struct error){ 0 }) == 0)
		return MIN(result, 0);
	return error_set(error, REFUSAL(MHD_HTTP_TOO_MANY_REQUESTS),
			 "%zu snapshots are kept, which is this server's --max-snapshots", count);
}

static int commit(const struct server *server, const struct stored *stored,
		  const struct profile *profile, struct error *error)
{
	struct stored old;

	pthread_rwlock_wrlock(&lock);

	bool replaces =
		stored_load(server, stored->entry.id, &old, NULL, &(struct error){ 0 }) == 0;
	int result =
		check_room(server, stored->entry.id, error) ?: stored_save(server, stored, profile);

	pthread_rwlock_unlock(&lock);
	if (result == 0 && replaces)
		image_remove(server, old.image);
	return result;
}

int snapshot_take(const struct server *server, struct instance *instance, const char *name,
		  struct snapshot_entry *entry, struct error *error)
{
	struct stored stored = { .entry = { .is_named = name,
					    .created = clock_read(CLOCK_REALTIME) } };
	AUTO(free) char *path = NULL;
	int result = image_path_make(server, stored.image, &path, error);

	if (result < 0)
		return result;
	memcpy(stored.entry.source, instance->id, ID_SIZE);
	if (!snapshot_id_parse(name ?: stored.image, stored.entry.id))
		result = error_raise(
			error, ERROR_INVALID,
			"name: expected NAME[:TAG], each of up to %d letters, digits and _-.",
			NAME_SIZE_MAX);
	result = result ?: check_room(server, stored.entry.id, error);
	result = result ?: instance_checkpoint(server, instance, path, error);
	result = result ?: commit(server, &stored, &instance->profile, error);
	if (result < 0)
		hostfile_remove_tree(path);
	*entry = stored.entry;
	return result;
}

int snapshot_pin(const struct server *server, const char *name, struct blueprint *blueprint,
		 struct error *error)
{
	struct stored stored;

	pthread_rwlock_rdlock(&lock);

	int result = stored_load(server, name, &stored, &blueprint->profile, error);

	if (result == 0 && !(blueprint->snapshot = server_path(server, IMAGE_PATH, stored.image)))
		result = -ENOMEM;
	if (result < 0)
		snapshot_unpin();
	return result;
}

void snapshot_unpin(void)
{
	pthread_rwlock_unlock(&lock);
}

static int entry_remove(const struct server *server, const struct stored *stored)
{
	AUTO(free) char *path = server_path(server, ENTRY_PATH, stored->entry.id);

	return !path ? -ENOMEM : unlink(path) < 0 ? -errno : hostfile_sync_parent(path);
}

int snapshot_remove(const struct server *server, const char *name, struct error *error)
{
	struct stored stored;

	pthread_rwlock_wrlock(&lock);

	int result =
		stored_load(server, name, &stored, NULL, error) ?: entry_remove(server, &stored);

	pthread_rwlock_unlock(&lock);
	return result ?: image_remove(server, stored.image);
}
