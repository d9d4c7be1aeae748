#include "review/originals.h"

#include <fcntl.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "images/catalog.h"
#include "review/beneath.h"
#include "store/note.h"

#define RECEIPTS "applied"

/* The sentry reads the coarse clock, and the host may date a file by the fine one. */
#define CLOCK_SLACK (10 * NS_PER_MS)

/* A base is held by its parent, since it may be a single file. */
struct original_tree {
	struct buffer place;
	int parent;
	bool is_image;
	char name[NAME_MAX + 1];
};

static int tree_open(struct original_tree *tree, const char *place, const char *within,
		     const char *host)
{
	/* Where the host's /bin is a link, so is the guest's. */
	AUTO(free) char *path = *within ? strdup(host) : realpath(host, NULL);

	*tree = (struct original_tree){ .parent = -1, .is_image = catalog_is_root(host, NULL) };
	path_add_plain(&tree->place, place);
	path_add_plain(&tree->place, within);
	if (path) {
		const char *name = path_last_name(path);

		snprintf(tree->name, sizeof(tree->name), "%s", *name ? name : ".");
		path[name - path] = '\0';
		tree->parent = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	return tree->place.failed ? -ENOMEM : 0;
}

static int open_trees(struct originals *originals, struct reader bases)
{
	int result = 0;

	while (result == 0 && bases.left > 0) {
		const char *place = reader_string(&bases);
		const char *within = reader_string(&bases);
		const char *host = reader_string(&bases);

		if (bases.failed)
			return 0;

		struct original_tree *trees =
			reallocarray(originals->trees, originals->count + 1, sizeof(*trees));
		if (!trees)
			return -ENOMEM;
		originals->trees = trees;
		result = tree_open(&trees[originals->count++], place, within, host);
	}
	return result;
}

static int read_receipts(struct originals *originals, const struct review *review,
			 struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(buffer_fini) struct buffer bytes = { 0 };
	struct mark mark;
	int result = sandbox_state(review->host, review->id, &state, error);

	if (result < 0)
		return result;
	buffer_printf(&originals->receipts_path, "%s/" RECEIPTS, state.work_folder ?: state.folder);
	if (originals->receipts_path.failed)
		return -ENOMEM;
	io_read_file(AT_FDCWD, originals->receipts_path.data, &bytes);
	for (struct reader marks = reader_of(bytes.data, bytes.size);
	     result == 0 && reader_copy(&marks, &mark, sizeof(mark));)
		result = marks_add(&originals->receipts, mark);
	return result;
}

int originals_open(struct originals *originals, const struct review *review, struct error *error)
{
	AUTO(buffer_fini) struct buffer bases = { 0 };
	struct changes_request request = { review->id, review->snapshot, false };
	int result = sandbox_bases(review->host, &request, &bases, error);

	result = result ?: open_trees(originals, reader_of(bases.data, bases.size));
	return result < 0 || review->snapshot ? result : read_receipts(originals, review, error);
}

void originals_fini_auto(struct originals *originals)
{
	for (size_t i = 0; i < originals->count; i++) {
		buffer_fini(&originals->trees[i].place);
		fd_close(&originals->trees[i].parent);
	}
	free(originals->trees);
	marks_fini(&originals->receipts);
	buffer_fini(&originals->receipts_path);
}

/* Gives a file of an image the mode that guests saw. A note itself is no file. */
static int apply_note(struct original *found)
{
	AUTO(close) int folder = beneath_open_parent(found->root, found->path);
	const char *name = path_last_name(found->path);
	struct note note = { 0 };
	int result = folder < 0		  ? folder
		     : note_is_name(name) ? 0
					  : note_read(folder, name, found->status.st_mode, &note);

	found->status.st_mode = note.mode;
	return result;
}

int originals_find(const struct originals *originals, const char *path, struct original *found)
{
	const struct original_tree *deepest = NULL;

	for (size_t i = 0; i < originals->count; i++) {
		const struct original_tree *tree = &originals->trees[i];

		if (path_below(path, tree->place.data) &&
		    (!deepest || tree->place.size >= deepest->place.size))
			deepest = tree;
	}
	found->root = deepest ? deepest->parent : -1;
	found->is_in_image = deepest && deepest->is_image;
	found->status = (struct stat){ 0 };
	if (found->root < 0)
		return 0;

	const char *rest = path_below(path, deepest->place.data);
	if (snprintf(found->path, PATH_MAX, "%s%s%s", deepest->name, *rest ? "/" : "", rest) >=
	    PATH_MAX)
		return -ENAMETOOLONG;

	int result = beneath_stat(found->root, found->path, &found->status);
	return result == 0 && found->is_in_image && *rest && found->status.st_mode
		       ? apply_note(found)
		       : result;
}

bool base_describes(const struct change_base *base, const struct stat *status)
{
	return base->is_recorded && base->mode == status->st_mode &&
	       base->size == (uint64_t)status->st_size &&
	       base->mtime.tv_sec == status->st_mtim.tv_sec &&
	       base->mtime.tv_nsec == status->st_mtim.tv_nsec;
}

/* `since` is a guest's number, and may be any. */
static bool is_not_after(int64_t ns, struct timespec since)
{
	struct timespec time = ns_to_timespec(ns);

	return time.tv_sec != since.tv_sec ? time.tv_sec < since.tv_sec
					   : time.tv_nsec <= since.tv_nsec;
}

/* No program can set a ctime back. */
bool originals_is_untouched(const struct originals *originals, const struct stat *status,
			    const struct change_base *base)
{
	int64_t changed = ns_from_timespec(status->st_ctim);

	if (marks_have(&originals->receipts, mark_of(status)))
		return true;
	if (!base->is_recorded)
		return is_not_after(changed, base->since);
	return base_describes(base, status) && is_not_after(changed - CLOCK_SLACK, base->since);
}

int originals_add_receipts(const struct originals *originals, const struct buffer *marks)
{
	if (originals->receipts_path.size == 0 || marks->size == 0)
		return 0;

	AUTO(close)
	int file = open(originals->receipts_path.data,
			O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
	return file < 0 ? -errno : io_write_all(file, marks->data, marks->size);
}
