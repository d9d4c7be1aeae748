#include "oci-run/fork.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/hostfile.h"

#define MARKS_FOLDER "restored"

static int refuse(const struct fork_guard *guard, struct error *error)
{
	return error_raise(
		error, ERROR_INVALID,
		"snapshot %s has been restored before, and copies of its running programs would make "
		"the same random numbers, keys and UUIDs: add --fork to accept that, or --files-only "
		"to start afresh on its files",
		guard->recipe->snapshot.path);
}

int fork_guard_prepare(struct fork_guard *guard, struct error *error)
{
	const struct image *snapshot = &guard->recipe->snapshot;
	AUTO(buffer_fini) struct buffer by_hash = { 0 };
	AUTO(buffer_fini) struct buffer inside = { 0 };

	buffer_printf(&by_hash, "%s/" MARKS_FOLDER "/%s", guard->host->data_root, snapshot->hash);
	buffer_printf(&inside, "%s/" IMAGE_RESTORED_MARK ".%08x", snapshot->path, snapshot->number);
	if (by_hash.failed || inside.failed)
		return -ENOMEM;
	guard->marks[FORK_MARK_IN_DATA_ROOT].path = TAKE(by_hash.data);
	guard->marks[FORK_MARK_IN_SNAPSHOT].path = TAKE(inside.data);
	for (size_t i = 0; i < FORK_MARK_COUNT && !guard->consents; i++)
		if (access(guard->marks[i].path, F_OK) == 0)
			return refuse(guard, error);
	return 0;
}

static bool only_sleeps(const struct strv *command)
{
	return command->count == 2 && strcmp(basename(command->items[0]), "sleep") == 0 &&
	       strcmp(command->items[1], "infinity") == 0;
}

/* The sandbox is asked, since no manifest says so. Returns 1, 0 or a negative errno. */
static int holds_programs(const struct fork_guard *guard, struct error *error)
{
	struct process_entry *processes = NULL;
	size_t count = 0;

	if (!only_sleeps(&guard->recipe->config.process.args))
		return 1;

	int result = sandbox_processes(guard->host, guard->id, &processes, &count, error);

	free(processes);
	return result ?: count != 1;
}

static int mark_make(struct fork_mark *mark)
{
	AUTO(free) char *folder = strndup(mark->path, strrchr(mark->path, '/') - mark->path);
	int result = folder ? hostfile_make_folders(folder, S_IRWXU) : -ENOMEM;

	mark->is_ours = result == 0 && mkdir(mark->path, S_IRWXU) == 0;
	return result ?: mark->is_ours ? 0 : -errno;
}

static int claim(struct fork_guard *guard, struct error *error)
{
	struct fork_mark *by_hash = &guard->marks[FORK_MARK_IN_DATA_ROOT];
	struct fork_mark *inside = &guard->marks[FORK_MARK_IN_SNAPSHOT];
	int result = mark_make(by_hash);

	if (result != -EEXIST && image_is_own(&guard->recipe->snapshot) &&
	    mark_make(inside) == -EEXIST)
		result = -EEXIST;
	if (result == -EEXIST)
		return guard->consents ? 0 : refuse(guard, error);
	if (by_hash->is_ours || inside->is_ours)
		result = hostfile_sync_parent(inside->is_ours ? inside->path : by_hash->path);
	if (result == 0 || guard->consents)
		return 0;
	return error_set(
		error, result,
		"cannot note in %s that the snapshot has been restored: %s; give another "
		"--data-root, or add --fork to accept that copies share their random state",
		guard->host->data_root, strerror(-result));
}

int fork_guard_start(void *context, struct error *error)
{
	struct fork_guard *guard = context;
	int result = holds_programs(guard, error);

	result = result > 0 ? claim(guard, error) : result;
	result = result ?: sandbox_start(guard->host, guard->id, error);
	for (size_t i = 0; i < FORK_MARK_COUNT && result < 0; i++)
		if (guard->marks[i].is_ours)
			rmdir(guard->marks[i].path);
	return result;
}

void fork_guard_fini_auto(struct fork_guard *guard)
{
	for (size_t i = 0; i < FORK_MARK_COUNT; i++)
		free(guard->marks[i].path);
}
