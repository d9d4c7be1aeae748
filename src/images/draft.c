#include "images/draft.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/hostfile.h"
#include "images/catalog.h"

#define DRAFTS "drafts"

int folder_lock(const char *path, bool waits)
{
	AUTO(close) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat held, named;

	if (folder < 0)
		return -errno;
	if (TEMP_FAILURE_RETRY(flock(folder, LOCK_EX | (waits ? 0 : LOCK_NB))) < 0)
		return errno == EWOULDBLOCK ? -EBUSY : -errno;
	if (fstat(folder, &held) < 0 || stat(path, &named) < 0)
		return -errno;
	return held.st_ino == named.st_ino ? fd_take(&folder) : -ENOENT;
}

/* Only the caller that has made the folder keeps it, so it is empty. */
int draft_begin(struct draft *draft, const char *store, const char *name, bool waits)
{
	char drafts[PATH_MAX], key[CATALOG_KEY_SIZE];
	int result = hostfile_make_folders(catalog_path(drafts, store, DRAFTS), S_IRWXU);

	catalog_path(draft->path, drafts, catalog_key(name, key));
	while (result == 0) {
		bool is_new = mkdir(draft->path, S_IRWXU) == 0;

		if (!is_new && errno != EEXIST)
			return -errno;

		AUTO(close) int lock = folder_lock(draft->path, waits);

		if (lock >= 0 && is_new) {
			draft->lock = fd_take(&lock);
			break;
		}
		if (lock != -ENOENT)
			result = lock < 0 ? lock : hostfile_remove_tree(draft->path);
	}
	return result;
}

void draft_end_auto(struct draft *draft)
{
	if (draft->lock >= 0)
		hostfile_remove_tree(draft->path);
	fd_close(&draft->lock);
}

void drafts_sweep(const char *store)
{
	struct strv keys = { 0 };
	char drafts[PATH_MAX];

	catalog_read_folder(catalog_path(drafts, store, DRAFTS), &keys);
	for (size_t i = 0; i < keys.count; i++) {
		AUTO(draft_end) struct draft left = DRAFT_INIT;

		left.lock = folder_lock(catalog_path(left.path, drafts, keys.items[i]), false);
	}
	strv_fini(&keys);
}
