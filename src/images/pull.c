#include "images/pull.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/io.h"
#include "images/command.h"
#include "images/draft.h"
#include "images/helper.h"

/* An image may be this many times as large as --disk, which is a limit on what guests write. */
#define DISK_FACTOR 2
#define WAIT_TICK (100 * NS_PER_MS)

struct pull {
	struct helper_work work;
	char store[PATH_MAX];
	char stamp[STAMP_SIZE]; /* of the source, from before it was read */
	bool is_gone; /* the source is a file that is no longer there */
};

static int find_by_digits(const char *store, const char *digits, struct stored_image *image,
			  struct error *error)
{
	struct strv ids = { 0 };
	int result = catalog_list(store, digits, &ids);

	if (result == 0 && ids.count > 1)
		result =
			error_raise(error, ERROR_INVALID, "several ids begin so; give more digits");
	result = result ?: catalog_load(store, ids.count ? ids.items[0] : "", image, error);
	strv_fini(&ids);
	return result;
}

static int find_by_name(const char *store, const char *name, struct image_name *found,
			struct stored_image *image, struct error *error)
{
	return catalog_name_load(store, name, found, error)
		       ?: catalog_load(store, found->id, image, error);
}

int pull_find(const char *store, const struct reference *reference, struct stored_image *image,
	      struct error *error)
{
	struct image_name found;

	if (reference->kind == REFERENCE_ID)
		return find_by_digits(store, reference->source, image, error);
	return find_by_name(store, reference->name, &found, image, error);
}

/* A layout's blobs never change, so its list of images stands for it. A pipe has no stamp. */
static void take_stamp(struct pull *pull)
{
	const struct reference *reference = pull->work.reference;
	const char *list =
		strcmp(reference->form, UNPACK_OCI) == 0 ? "index.json" : "manifest.json";
	char path[PATH_MAX];
	struct stat status;

	*pull->stamp = '\0';
	if (reference->kind != REFERENCE_FILE)
		return;

	int result = stat(reference->source, &status);

	pull->is_gone = result < 0 && errno == ENOENT;
	if (result == 0 && S_ISDIR(status.st_mode))
		result = stat(catalog_path(path, reference->source, list), &status);
	if (result == 0 && S_ISREG(status.st_mode))
		snprintf(pull->stamp, sizeof(pull->stamp), "%ju %jd %" PRId64 " %" PRId64,
			 (uintmax_t)status.st_ino, (intmax_t)status.st_size,
			 ns_from_timespec(status.st_mtim), ns_from_timespec(status.st_ctim));
}

/* The configuration has the digests of the layers. If the question fails, the fetch will say why.
 */
static bool has_same_config(const struct pull *pull, const struct stored_image *image)
{
	AUTO(buffer_fini) struct buffer theirs = { 0 };
	AUTO(buffer_fini) struct buffer ours = { 0 };
	char path[PATH_MAX];

	return helper_inspect(&pull->work, &theirs, &(struct error){ 0 }) == 0 &&
	       io_read_file(AT_FDCWD, catalog_path(path, image->folder, CATALOG_CONFIG), &ours) ==
		       0 &&
	       ours.size > 0 && ours.size == theirs.size &&
	       memcmp(ours.data, theirs.data, ours.size) == 0;
}

static bool is_current(struct pull *pull, struct stored_image *image)
{
	const struct reference *reference = pull->work.reference;
	bool refresh = pull->work.options->refresh;
	struct image_name found;

	take_stamp(pull);
	if (find_by_name(pull->store, reference->name, &found, image, &(struct error){ 0 }) < 0)
		return false;
	if (reference->kind == REFERENCE_FILE)
		return !refresh &&
		       (pull->is_gone || (*pull->stamp && strcmp(pull->stamp, found.stamp) == 0));
	return (reference->kind == REFERENCE_REGISTRY && !refresh) || has_same_config(pull, image);
}

static int begin_draft(const struct pull *pull, struct draft *draft)
{
	const struct pull_options *options = pull->work.options;

	for (;;) {
		int result = draft_begin(draft, pull->store, pull->work.reference->name,
					 !options->progress);

		if (result != -EBUSY)
			return result;
		result = options->progress(options->context, PULL_WAITING, 0, 0);
		if (result < 0)
			return result;
		nanosleep(&(struct timespec){ .tv_nsec = WAIT_TICK }, NULL);
	}
}

/* Returns a descriptor. */
static int open_source(const struct pull *pull, const struct draft *draft, struct error *error)
{
	const char *path = pull->work.reference->source;
	char fetched[PATH_MAX];

	if (pull->work.reference->kind != REFERENCE_FILE) {
		path = catalog_path(fetched, draft->path, "fetched");

		int result = helper_fetch(&pull->work, path, error);
		if (result < 0)
			return result;
	}

	int source = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	return source < 0 ? error_errno(error, "%s", path) : source;
}

static int make_file(const char *folder, const char *name)
{
	char path[PATH_MAX];

	return open(catalog_path(path, folder, name), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
		    S_IRUSR | S_IWUSR);
}

/* The helper gets the root, and cannot reach the folder above it. */
static int fill(const struct pull *pull, const struct draft *draft, const char *folder,
		struct unpack_report *report, struct error *error)
{
	AUTO(close) int source = open_source(pull, draft, error);
	char path[PATH_MAX];

	if (source < 0)
		return source;
	if (mkdir(folder, S_IRWXU) < 0 ||
	    mkdir(catalog_path(path, folder, CATALOG_ROOT), S_IRWXU) < 0)
		return error_errno(error, "%s", folder);

	AUTO(close) int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(close) int config = root < 0 ? -1 : make_file(folder, CATALOG_CONFIG);
	AUTO(close) int spool = config < 0 ? -1 : make_file(draft->path, "spool");
	int fds[] = { [UNPACK_FD_SOURCE] = source,
		      [UNPACK_FD_ROOT] = root,
		      [UNPACK_FD_CONFIG] = config,
		      [UNPACK_FD_SPOOL] = spool };

	return spool < 0 ? error_errno(error, "%s", folder)
			 : helper_unpack(&pull->work, fds, report, error);
}

/* An image that is there already has the same files, and may be in use. */
static int publish(const struct pull *pull, const struct draft *draft, const char *folder,
		   const struct unpack_report *report)
{
	char final[PATH_MAX];

	if (!*catalog_folder(final, pull->store, report->id))
		return -EBADMSG;
	if (access(final, F_OK) == 0)
		return 0;

	int result = catalog_describe(folder, report->id, report->size);
	if (result < 0)
		return result;
	if (syncfs(draft->lock) < 0 ||
	    (rename(folder, final) < 0 && errno != ENOTEMPTY && errno != EEXIST))
		return -errno;
	return hostfile_sync_parent(final);
}

static int bring(const struct pull *pull, const struct draft *draft, struct stored_image *image,
		 struct error *error)
{
	AUTO(image_command_fini) struct image_command command = { 0 };
	struct unpack_report report;
	char folder[PATH_MAX];
	int result = fill(pull, draft, catalog_path(folder, draft->path, "image"), &report, error)
			     ?: image_command_load(&command, folder, error);

	if (result < 0)
		return result;
	result = publish(pull, draft, folder, &report)
			 ?: catalog_name_save(pull->store, pull->work.reference->name, report.id,
					      pull->stamp);
	if (result < 0)
		return error_wrap(error, result, "cannot add it to %s", pull->store);
	return catalog_load(pull->store, report.id, image, error);
}

static int refuse_size(const struct pull *pull, struct error *error)
{
	*error = (struct error){ 0 };
	if (pull->work.options->disk)
		return error_set(
			error, -EFBIG,
			"it is too large: it has more than %.1f MiB, twice --disk. Raise that, "
			"or store it first with picket image pull",
			(double)pull->work.limit / MIB);
	return error_set(error, -EFBIG,
			 "it is too large: it has more than %.1f MiB, half of the room on the "
			 "disk of %s. Make room, or give a larger --disk",
			 (double)pull->work.limit / MIB, pull->store);
}

static int set_limit(struct pull *pull)
{
	uint64_t disk = pull->work.options->disk;
	struct statvfs room;

	if (statvfs(pull->store, &room) < 0)
		return -errno;
	pull->work.limit = disk ? MIN(disk, INT64_MAX / DISK_FACTOR) * DISK_FACTOR
				: room.f_bavail * room.f_frsize / 2;
	return 0;
}

int pull_get(const char *data_root, const struct reference *reference,
	     const struct pull_options *options, struct stored_image *image, struct error *error)
{
	struct pull pull = { .work = { reference, options, INT64_MAX } };
	AUTO(draft_end) struct draft draft = DRAFT_INIT;
	int result = catalog_locate(data_root, false, pull.store, error);

	if (result < 0 || reference->kind == REFERENCE_ID)
		return result ?: pull_find(pull.store, reference, image, error);
	if (is_current(&pull, image))
		return 0;
	if (pull.is_gone)
		return error_raise(error, ERROR_NOT_FOUND, "%s: %s", reference->source,
				   strerror(ENOENT));
	result = catalog_locate(data_root, true, pull.store, error);
	if (result < 0)
		return result;
	drafts_sweep(pull.store);
	result = begin_draft(&pull, &draft) ?: set_limit(&pull);
	if (result < 0)
		return error_wrap(error, result, "cannot work in %s", pull.store);
	/* Another may have pulled it meanwhile. */
	if (!options->refresh && is_current(&pull, image))
		return 0;
	result = bring(&pull, &draft, image, error);
	return result == -EFBIG ? refuse_size(&pull, error) : result;
}
