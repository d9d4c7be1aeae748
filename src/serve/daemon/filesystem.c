#include "serve/daemon/filesystem.h"

#include "copy/copy.h"
#include "serve/daemon/entry.h"
#include "serve/daemon/fault.h"
#include "serve/daemon/metadata.h"

#include <fcntl.h>
#include <stdio.h>

static int reply_with_entry(struct rpc *rpc, struct visit *visit, const char *path,
			    struct error *error)
{
	long result = entry_put(visit, path, rpc->reply, "entry", NULL);

	return fault_on_file(result == -ENOTDIR ? -ENOENT : result, path, error);
}

int filesystem_stat(struct rpc *rpc, struct error *error)
{
	AUTO(visit_end) struct visit visit = VISIT_INIT;
	AUTO(free) char *path = NULL;

	return visit_begin_at(&visit, rpc->request, rpc->message, "path", &path, error)
		       ?: reply_with_entry(rpc, &visit, path, error);
}

/* A walk, depth first. Names that wait for their turn count against its room too. */
struct listing {
	struct visit *visit;
	struct json_writer *writer;
	size_t room, depth, depth_wanted;
	char path[PATH_MAX];
	struct level {
		struct file_names names;
		size_t next, path_length;
	} levels[FILE_TREE_DEPTH_MAX];
};

static int spend(struct listing *listing, size_t size)
{
	if (size >= listing->room)
		return -E2BIG;
	listing->room -= size;
	return 0;
}

static int listing_enter(struct listing *listing)
{
	if (listing->depth == ARRAY_SIZE(listing->levels))
		return -E2BIG;

	struct level *level = &listing->levels[listing->depth++];

	*level = (struct level){ .path_length = listing->path[1] ? strlen(listing->path) : 0 };
	return servant_list(&listing->visit->files, listing->path, listing->room, &level->names)
		       ?: spend(listing, level->names.bytes.size);
}

/* What has gone since its name was read is left out, and so are the contents of a denied folder. */
static int listing_step(struct listing *listing)
{
	struct level *level = &listing->levels[listing->depth - 1];
	size_t room = sizeof(listing->path) - level->path_length;
	bool is_folder = false;

	if (level->next == level->names.count) {
		file_names_fini(&listing->levels[--listing->depth].names);
		return 0;
	}
	if ((size_t)snprintf(listing->path + level->path_length, room, "/%s",
			     level->names.items[level->next++]) >= room)
		return -ENAMETOOLONG;

	long size = entry_put(listing->visit, listing->path, listing->writer, NULL, &is_folder);
	int result = size < 0 ? (int)size : spend(listing, size);

	if (result == 0 && is_folder && listing->depth < listing->depth_wanted)
		result = listing_enter(listing);
	return result == -ENOENT || result == -ENOTDIR || result == -EACCES ? 0 : result;
}

int filesystem_list(struct rpc *rpc, struct error *error)
{
	AUTO(visit_end) struct visit visit = VISIT_INIT;
	AUTO(free) char *path = NULL;
	AUTO(free) struct listing *listing = malloc(sizeof(*listing));
	uint64_t depth = json_unsigned(json_get(rpc->message, "depth"), UINT32_MAX);
	int result = visit_begin_at(&visit, rpc->request, rpc->message, "path", &path, error);

	if (result < 0 || !listing)
		return result ?: -ENOMEM;
	*listing = (struct listing){ &visit, rpc->reply, ENTRIES_SIZE_MAX, .depth_wanted = depth };
	snprintf(listing->path, sizeof(listing->path), "%s", path);
	json_begin_array(rpc->reply, "entries");
	for (result = listing_enter(listing); result == 0 && listing->depth;)
		result = listing_step(listing);
	json_end_array(rpc->reply);
	while (listing->depth)
		file_names_fini(&listing->levels[--listing->depth].names);
	return fault_on_file(result, path, error);
}

static long make_folder(struct sandbox_files *files, const char *path)
{
	struct stat status;

	if (servant_stat(files, path, 0, &status) == 0)
		return S_ISDIR(status.st_mode) ? -EEXIST : -ENOTDIR;
	return servant_make_parents(files, path)
		       ?: FILES_CALL(files, mkdirat, NUMBER(AT_FDCWD), TEXT(path),
				     NUMBER(ACCESSPERMS));
}

int filesystem_make_folder(struct rpc *rpc, struct error *error)
{
	AUTO(visit_end) struct visit visit = VISIT_INIT;
	AUTO(free) char *path = NULL;
	int result = visit_begin_at(&visit, rpc->request, rpc->message, "path", &path, error);

	result = result ?: fault_on_file(make_folder(&visit.files, path), path, error);
	return result ?: reply_with_entry(rpc, &visit, path, error);
}

static int carry_metadata(struct sandbox_files *files, const char *source, const char *target)
{
	struct strv metadata = { 0 };

	metadata_load(files, source, &metadata);
	if (!metadata.count)
		return 0;

	long fd = servant_open(files, AT_FDCWD, target, O_RDONLY, 0);
	int result = fd < 0 ? (int)fd : metadata_store(files, fd, &metadata);

	servant_close(files, fd);
	strv_fini(&metadata);
	return result;
}

static void note_omission(void *error, const char *text)
{
	error_set(error, -EIO, "cannot move it to another file system: %s", text);
}

/* As mv does between file systems: the source goes only once all of it has been copied. A copy
 * would go into a folder that a rename replaces, so that is removed first, if it is empty. */
static int move_by_copy(struct sandbox_files *files, const char *source, const char *target,
			bool is_folder, struct error *error)
{
	struct copy copy = {
		{ files, source, -1 }, { files, target, -1 }, note_omission, error, 0
	};
	struct stat status;
	long result = 0;

	if (servant_stat(files, target, 0, &status) == 0 && S_ISDIR(status.st_mode))
		result = is_folder ? FILES_CALL(files, unlinkat, NUMBER(AT_FDCWD), TEXT(target),
						NUMBER(AT_REMOVEDIR))
				   : -EISDIR;
	result = fault_on_file(result, target, error) ?: copy_run(&copy, error);
	if (result < 0 || copy.omissions)
		return (int)result ?: -EIO;
	return fault_on_file(carry_metadata(files, source, target) ?: servant_remove(files, source),
			     source, error);
}

static int move(struct sandbox_files *files, const char *source, const char *target,
		struct error *error)
{
	struct stat status;
	long result = servant_stat(files, source, AT_SYMLINK_NOFOLLOW, &status);

	if (result < 0)
		return fault_on_file(result, source, error);
	result = servant_make_parents(files, target)
			 ?: FILES_CALL(files, renameat, NUMBER(AT_FDCWD), TEXT(source),
				       NUMBER(AT_FDCWD), TEXT(target));
	if (result == -EXDEV)
		return move_by_copy(files, source, target, S_ISDIR(status.st_mode), error);
	return result < 0 ? error_wrap(error, fault_on_file(result, target, error),
				       "cannot move %.256s", source)
			  : 0;
}

/* An empty path stands for the home, which nobody means to move or remove in that way. */
static const char *require_path(const struct json *message, const char *key)
{
	const char *path = json_string(json_get(message, key)) ?: "";

	if (!*path)
		json_fail(message, "%s is missing", key);
	return path;
}

int filesystem_move(struct rpc *rpc, struct error *error)
{
	AUTO(visit_end) struct visit visit = VISIT_INIT;
	AUTO(free) char *source = NULL;
	AUTO(free) char *target = NULL;
	const char *destination = require_path(rpc->message, "destination");

	require_path(rpc->message, "source");

	int result = visit_begin_at(&visit, rpc->request, rpc->message, "source", &source, error);

	result = result ?: actor_resolve(&visit.actor, destination, &target, error);
	result = result ?: move(&visit.files, source, target, error);
	return result ?: reply_with_entry(rpc, &visit, target, error);
}

int filesystem_remove(struct rpc *rpc, struct error *error)
{
	AUTO(visit_end) struct visit visit = VISIT_INIT;
	AUTO(free) char *path = NULL;

	require_path(rpc->message, "path");
	return visit_begin_at(&visit, rpc->request, rpc->message, "path", &path, error)
		       ?: fault_on_file(servant_remove(&visit.files, path), path, error);
}
