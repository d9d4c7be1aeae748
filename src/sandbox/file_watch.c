#include "sandbox/file_watch.h"

#include "base/auto.h"
#include "sandbox/file_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>

#define EVENTS_SIZE (16 * KIB)
#define SELF_EVENTS (IN_DELETE_SELF | IN_MOVE_SELF)
#define WATCHED_EVENTS \
	(IN_CREATE | IN_MOVE | IN_DELETE | IN_MODIFY | IN_ATTRIB | IN_ONLYDIR | IN_EXCL_UNLINK)

struct folder {
	struct hash_link link;
	int number; /* inotify's */
	char path[]; /* with no slash at its end, so "" for the root folder */
};

/* Where events go. Without `visit`, nowhere. */
struct audience {
	file_event_visitor *visit;
	void *context;
};

static const struct {
	uint32_t mask;
	enum file_event event;
} meanings[] = {
	{ IN_CREATE | IN_MOVED_TO, FILE_CREATE },
	{ IN_MODIFY, FILE_WRITE },
	{ IN_DELETE | IN_DELETE_SELF, FILE_REMOVE },
	{ IN_MOVED_FROM | IN_MOVE_SELF, FILE_RENAME },
	{ IN_ATTRIB, FILE_CHMOD },
};

static size_t folder_size(const char *path)
{
	return sizeof(struct folder) + strlen(path) + 1;
}

static struct folder *folder_find(const struct file_watch *watch, int number)
{
	hash_for_each_match(struct folder, folder, &watch->folders, link, hash_number(number))
		if (folder->number == number)
			return folder;
	return NULL;
}

static void folder_free(struct file_watch *watch, struct folder *folder)
{
	watch->memory -= folder_size(folder->path);
	hash_remove(&watch->folders, &folder->link);
	free(folder);
}

static int folder_add(struct file_watch *watch, const char *path, uint32_t flags)
{
	const char *name = *path ? path : "/";
	long number = FILES_CALL(watch->files, inotify_add_watch, NUMBER(watch->inotify),
				 TEXT(name), NUMBER(WATCHED_EVENTS | flags));

	if (number < 0)
		return number == -ENOSPC ? -E2BIG : (int)number;
	if (watch->memory + folder_size(path) > FILE_WATCH_MEMORY_MAX)
		return -E2BIG;

	struct folder *known = folder_find(watch, (int)number);
	struct folder *folder = calloc(1, folder_size(path));

	if (!folder)
		return -ENOMEM;
	/* It has been moved here, and the event that says so is yet to come. */
	if (known)
		folder_free(watch, known);
	folder->number = (int)number;
	memcpy(folder->path, path, strlen(path) + 1);
	hash_add(&watch->folders, &folder->link, hash_number(folder->number));
	watch->memory += folder_size(path);
	return 0;
}

static int tell(const struct file_watch *watch, const struct audience *audience,
		enum file_event event, const char *path)
{
	const char *below = path + strlen(watch->root);

	return audience->visit ? audience->visit(audience->context, event, *path ? path : "/",
						 *below ? below + 1 : ".")
			       : 0;
}

/* What has gone since its name was read, or is denied, has nothing to watch. */
static int forgive(int result)
{
	return result == -ENOENT || result == -ENOTDIR || result == -EACCES ? 0 : result;
}

/* Tells of something that a new folder held already, and queues it if it is a folder too. */
static int discover(struct file_watch *watch, const char *folder, const char *name,
		    const struct audience *audience, struct buffer *queue)
{
	char path[PATH_MAX];
	struct stat status = { .st_mode = DTTOIF(file_name_type(name)) };
	int result = 0;

	if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	if (!status.st_mode || (audience->visit && S_ISREG(status.st_mode)))
		result = forgive(servant_stat(watch->files, path, AT_SYMLINK_NOFOLLOW, &status));
	if (S_ISDIR(status.st_mode))
		buffer_add(queue, path, strlen(path) + 1);
	result = result ?: queue->failed ? -E2BIG : tell(watch, audience, FILE_CREATE, path);
	if (result == 0 && S_ISREG(status.st_mode) && status.st_size)
		result = tell(watch, audience, FILE_WRITE, path);
	return result;
}

static int explore(struct file_watch *watch, const char *path, const struct audience *audience,
		   struct buffer *queue)
{
	AUTO(file_names_fini) struct file_names names = { 0 };
	int result = forgive(
		servant_list(watch->files, *path ? path : "/", FILE_WATCH_MEMORY_MAX, &names));

	for (size_t i = 0; i < names.count && result == 0; i++)
		result = discover(watch, path, names.items[i], audience, queue);
	return result;
}

/* Watches all that lies below a folder that is watched. Each is watched before it is read, so that
 * nothing falls between the two. */
static int extend(struct file_watch *watch, const char *top, const struct audience *audience)
{
	AUTO(buffer_fini) struct buffer queue = { .limit = FILE_WATCH_MEMORY_MAX };
	int result = explore(watch, top, audience, &queue);

	for (size_t next = 0; result == 0 && next < queue.size;
	     next += strlen(queue.data + next) + 1) {
		AUTO(free) char *path = strdup(queue.data + next);

		result = path ? folder_add(watch, path, IN_DONT_FOLLOW) : -ENOMEM;
		result = result < 0 ? forgive(result) : explore(watch, path, audience, &queue);
	}
	return result;
}

static void retract(struct file_watch *watch, const char *top)
{
	size_t length = strlen(top);

	hash_for_each(struct folder, folder, &watch->folders, link) {
		if (strncmp(folder->path, top, length) != 0 ||
		    (folder->path[length] && folder->path[length] != '/'))
			continue;
		FILES_CALL(watch->files, inotify_rm_watch, NUMBER(watch->inotify),
			   NUMBER(folder->number));
		folder_free(watch, folder);
	}
}

int file_watch_open(struct file_watch *watch, struct sandbox_files *files, const char *path,
		    bool is_recursive, bool waits)
{
	*watch = (struct file_watch){
		.files = files,
		.root = strdup(strcmp(path, "/") == 0 ? "" : path),
		.is_recursive = is_recursive,
		.inotify = FILES_CALL(files, inotify_init1, NUMBER(waits ? 0 : IN_NONBLOCK)),
		.events = malloc(EVENTS_SIZE),
	};
	if (watch->inotify < 0 || !watch->root || !watch->events)
		return watch->inotify < 0 ? (int)watch->inotify : -ENOMEM;

	int result = folder_add(watch, watch->root, SELF_EVENTS);

	return result < 0 || !is_recursive ? result
					   : extend(watch, watch->root, &(struct audience){ 0 });
}

/* A folder is watched before anyone hears of it, so that what they then do in it is seen as it
 * happens. */
static int follow(struct file_watch *watch, uint32_t mask, const char *path,
		  const struct audience *audience)
{
	bool is_branch = watch->is_recursive && (mask & IN_ISDIR);
	bool grows = is_branch && (mask & (IN_CREATE | IN_MOVED_TO));
	int added = grows ? folder_add(watch, path, IN_DONT_FOLLOW) : 0;
	int result = forgive(added);

	if (is_branch && (mask & IN_MOVED_FROM))
		retract(watch, path);
	for (size_t i = 0; i < ARRAY_SIZE(meanings) && result == 0; i++)
		if (mask & meanings[i].mask)
			result = tell(watch, audience, meanings[i].event, path);
	if (result < 0 || !grows || added < 0)
		return result;
	return extend(watch, path, mask & IN_CREATE ? audience : &(struct audience){ 0 });
}

static int take_event(struct file_watch *watch, struct reader *batch,
		      const struct audience *audience)
{
	struct inotify_event event;
	char path[PATH_MAX + NAME_MAX + 1];

	reader_copy(batch, &event, sizeof(event));

	const char *name = reader_take(batch, event.len);
	struct folder *folder = folder_find(watch, event.wd);

	if (batch->failed)
		return -EBADMSG;
	if (event.mask & IN_Q_OVERFLOW)
		return -EOVERFLOW;
	if (folder && (event.mask & IN_IGNORED)) {
		folder_free(watch, folder);
		return 0;
	}
	/* What happens to a folder below the top is told by its parent too. */
	if (!folder || (!event.len && strcmp(folder->path, watch->root) != 0))
		return 0;
	snprintf(path, sizeof(path), "%s%s%.*s", folder->path, event.len ? "/" : "", (int)event.len,
		 name);
	return follow(watch, event.mask, path, audience);
}

#define READ_ARGS(watch)                                                     \
	(struct file_argument[SERVANT_ARGS])                                 \
	{                                                                    \
		NUMBER((watch)->inotify), ROOM((watch)->events, EVENTS_SIZE) \
	}

int file_watch_request(struct file_watch *watch)
{
	return sandbox_files_begin(watch->files, SYS_read, READ_ARGS(watch));
}

int file_watch_collect(struct file_watch *watch, file_event_visitor *visit, void *context)
{
	int result = watch->files->is_busy ? 0 : file_watch_request(watch);
	long size = result ?: sandbox_files_finish(watch->files, READ_ARGS(watch));

	if (size <= 0)
		return size < 0 ? (int)size : -EBADMSG;
	for (struct reader batch = reader_of(watch->events, size); batch.left && result == 0;)
		result = take_event(watch, &batch, &(struct audience){ visit, context });
	return result;
}

void file_watch_fini(struct file_watch *watch)
{
	hash_for_each(struct folder, folder, &watch->folders, link)
		folder_free(watch, folder);
	hash_fini(&watch->folders);
	free(watch->root);
	free(watch->events);
	*watch = (struct file_watch){ 0 };
}
