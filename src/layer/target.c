#include "layer/target.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "layer/client.h"
#include "oci/path.h"

#define DRAFT_NAME_SIZE sizeof(".picket-0123456789abcdef")

static const char *name_of(const struct layer_target *target)
{
	return strrchr(target->path, '/') + 1;
}

static uint64_t name_number(const struct layer_target *target)
{
	return hash_stable_bytes(name_of(target), strlen(name_of(target)), 0) >> 2;
}

/* Always the same, so that one which a crash has left goes with the next attempt. */
static const char *draft_name(const struct layer_target *target, char name[DRAFT_NAME_SIZE])
{
	snprintf(name, DRAFT_NAME_SIZE, ".picket-%016llx", (unsigned long long)name_number(target));
	return name;
}

/* The file need not exist, but its folder must. */
static char *resolve(const char *path)
{
	char *resolved = realpath(path, NULL);
	const char *slash = strrchr(path, '/');

	if (resolved || errno != ENOENT || (slash && !slash[1]))
		return resolved;

	AUTO(free) char *given = slash ? strndup(path, slash + 1 - path) : strdup(".");
	AUTO(free) char *folder = given ? realpath(given, NULL) : NULL;
	return folder ? oci_path_join(folder, slash ? slash + 1 : path) : NULL;
}

/* The claim is a lock on one byte of the folder, which the name chooses. It leaves no file behind,
 * and ends with the process. A folder takes only shared locks, so each claimant looks for others.
 */
static int claim_name(struct layer_target *target)
{
	AUTO(free) char *folder = strndup(target->path, name_of(target) - target->path);
	struct flock lock = { .l_type = F_RDLCK,
			      .l_start = (off_t)name_number(target),
			      .l_len = 1 };

	target->folder = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (target->folder < 0 || fcntl(target->folder, F_OFD_SETLK, &lock) < 0)
		return -errno;
	lock.l_type = F_WRLCK;
	if (fcntl(target->folder, F_OFD_GETLK, &lock) < 0)
		return -errno;
	return lock.l_type == F_UNLCK ? 0 : -EBUSY;
}

static int open_in_place(struct layer_target *target, const char *path)
{
	target->in_place = true;
	target->file = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	return target->file < 0 ? -errno : 0;
}

static int claim(struct layer_target *target, const char *path)
{
	struct stat status;
	bool exists = stat(path, &status) == 0;

	if (exists && !S_ISREG(status.st_mode))
		return open_in_place(target, path);
	target->path = resolve(path);
	if (!target->path || (exists && access(path, W_OK) < 0))
		return -errno;

	int result = claim_name(target);
	if (result < 0 || faccessat(target->folder, ".", W_OK, 0) == 0)
		return result;
	return exists ? open_in_place(target, path) : -errno;
}

int target_claim(struct layer_target *target, const char *path, struct error *error)
{
	int result = claim(target, path);

	if (result == -EBUSY)
		return error_set(error, result, "--changes %s: another sandbox is to write it",
				 path);
	return result < 0 ? error_wrap(error, result, "--changes %s", path) : 0;
}

int target_begin(struct layer_target *target, struct error *error)
{
	char draft[DRAFT_NAME_SIZE];
	struct stat earlier;

	target->words = memfd_create("words", MFD_CLOEXEC);
	if (target->words < 0 ||
	    (target->in_place && target->path && ftruncate(target->file, 0) < 0))
		return error_errno(error, "--changes");
	if (target->in_place)
		return 0;
	unlinkat(target->folder, draft_name(target, draft), 0);
	target->file =
		openat(target->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
	if (target->file < 0 ||
	    (fstatat(target->folder, name_of(target), &earlier, AT_SYMLINK_NOFOLLOW) == 0 &&
	     S_ISREG(earlier.st_mode) && fchmod(target->file, earlier.st_mode & ACCESSPERMS) < 0))
		return error_errno(error, "--changes %s", target->path);
	return 0;
}

static int commit(struct layer_target *target)
{
	char draft[DRAFT_NAME_SIZE];

	if (target->path && fsync(target->file) < 0)
		return -errno;
	if (target->in_place)
		return 0;
	if (renameat(target->folder, draft_name(target, draft), target->folder, name_of(target)) <
	    0)
		return -errno;
	fd_close(&target->file);
	return fsync(target->folder) < 0 ? -errno : 0;
}

/* Its lines, as one. They may quote a guest, and picket-layer has made that safe to print. */
static void read_words(const struct layer_target *target, char *words, size_t size)
{
	ssize_t length = MAX(pread(target->words, words, size - 1, 0), 0);

	words[length - (length > 0 && words[length - 1] == '\n')] = '\0';
	for (char *end = words; (end = strchr(end, '\n'));)
		*end = ' ';
}

int target_finish(struct layer_target *target, int status, const char *marker_folder,
		  struct error *error)
{
	AUTO(free) char *marker = oci_path_join(marker_folder, TARGET_WRITTEN);
	char words[sizeof(error->text) / 2];

	read_words(target, words, sizeof(words));
	if (status != 0 && status != LAYER_INCOMPLETE)
		return error_set(error, -EIO, "--changes: the layer could not be written%s%s",
				 *words ? ": " : "", words);

	int result = commit(target);
	if (result < 0)
		return error_wrap(error, result, "--changes %s", target->path);
	if (status == LAYER_INCOMPLETE)
		result = error_set(error, -EIO, "--changes: the layer is not complete: %s", words);
	/* Without the marker, `delete` keeps the work. */
	if (marker)
		hostfile_replace(marker, result < 0 ? error->text : "", S_IRUSR);
	return result;
}

void target_fini(struct layer_target *target)
{
	char draft[DRAFT_NAME_SIZE];

	if (target->file >= 0 && !target->in_place)
		unlinkat(target->folder, draft_name(target, draft), 0);
	fd_close(&target->file);
	fd_close(&target->words);
	fd_close(&target->folder);
	free(TAKE(target->path));
}
