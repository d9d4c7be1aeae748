/* Choosing and opening a log's file. No log is ever overwritten or shared. */
#include "audit/journal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/stream.h"
#include "audit/verifier.h"

static bool names_folder(const char *path)
{
	struct stat status;

	if (*path && path[strlen(path) - 1] == '/') {
		/* If this fails, so will opening the log, with the cause. */
		(void)mkdir(path, S_IRWXU);
		return true;
	}
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* `status` describes what was opened. A pipe or a device is taken as it is. */
static int open_locked(const char *name, struct stat *status, struct error *error)
{
	AUTO(close)
	int fd =
		open(name, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd < 0 || fstat(fd, status) < 0)
		return error_errno(error, "%s", name);

	/* The lock also tells `audit show --follow` that more may come. */
	struct flock lock = { .l_type = F_WRLCK };
	if (S_ISREG(status->st_mode) && fcntl(fd, F_OFD_SETLK, &lock) < 0 && errno == EAGAIN)
		return error_set(
			error, -EBUSY,
			"%s: another sandbox is writing to it; name a folder to give each a log",
			name);
	if (S_ISREG(status->st_mode) && (status->st_mode & (S_IRWXG | S_IRWXO)) &&
	    fchmod(fd, S_IRUSR | S_IWUSR) < 0)
		return error_errno(error, "%s: others may use it, and its mode cannot be changed",
				   name);
	return fd_take(&fd);
}

static bool exists(const char *suffix, const char *name, unsigned number)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "%s.%u%s", name, number, suffix);
	return lstat(path, &status) == 0;
}

/* Gives the log's next free number to its parts, and with `has_records` to its first file. Parts
 * may be there alone, if someone has removed that. */
static int set_aside(const char *name, bool has_records, struct error *error)
{
	AUTO(free) char *real = realpath(name, NULL);
	char kept[PATH_MAX], parts[PATH_MAX], kept_parts[PATH_MAX];
	unsigned number = 1;

	if (!real)
		return error_errno(error, "%s", name);
	snprintf(parts, sizeof(parts), "%s" PARTS_SUFFIX, real);
	if (!has_records && access(parts, F_OK) < 0)
		return 0;
	while (exists("", real, number) || exists(PARTS_SUFFIX, real, number))
		number++;
	if (snprintf(kept_parts, sizeof(kept_parts), "%s.%u" PARTS_SUFFIX, real, number) >=
	    PATH_MAX)
		return error_wrap(error, -ENAMETOOLONG, "%s", name);
	snprintf(kept, sizeof(kept), "%s.%u", real, number);

	if ((has_records && rename(real, kept) < 0) ||
	    (access(parts, F_OK) == 0 && rename(parts, kept_parts) < 0))
		return error_errno(error, "%s: keeping the earlier log as %s", name, kept);
	return 0;
}

/* Where a log that was read to its end goes on. */
struct extent {
	uint64_t size, part_start;
	unsigned part;
};

static bool read_whole(const char *name, struct verifier *verifier, struct extent *extent)
{
	AUTO(stream_close) struct stream log = { 0 };
	struct error ignored = { 0 };
	const char *line;
	size_t size;
	int result = stream_open(&log, name, &ignored);

	while (result == 0 && (result = stream_next(&log, &line, &size, &ignored)) > 0) {
		result = verifier_add(verifier, line, size, &ignored);
		extent->size += size + 1;
	}
	extent->part = log.part;
	extent->part_start = extent->size - log.done;
	return result == 0 && !stream_is_cut(&log);
}

/* The next seal vouches for all that comes before it, so nothing unsealed may be taken over. */
static bool take_up(struct journal *journal, const char *name)
{
	struct verifier verifier;
	struct extent extent = { 0 };

	verifier_init(&verifier,
		      journal->key && EVP_PKEY_up_ref(journal->key) ? journal->key : NULL);

	bool is_open = read_whole(name, &verifier, &extent) && !verifier.ended &&
		       verifier.sealed == verifier.count && verifier.key == journal->key;
	if (is_open) {
		struct chain fresh = journal->chain;

		journal->chain = verifier.chain;
		verifier.chain = fresh;
		journal->seq = journal->first_seq = verifier.count;
		journal->size = extent.size;
		journal->part_start = extent.part_start;
		journal->part = extent.part;
	}
	verifier_fini(&verifier);
	return is_open;
}

int journal_open_file(struct journal *journal, const char *path, const char *container,
		      bool continues, char **name, struct error *error)
{
	AUTO(buffer_fini) struct buffer whole = { 0 };
	struct stat status = { 0 };

	buffer_add_text(&whole, path);
	if (names_folder(path))
		buffer_printf(&whole, "%s%s.jsonl", path[whole.size - 1] == '/' ? "" : "/",
			      container);
	*name = whole.failed ? NULL : strdup(whole.data);
	if (!*name)
		return error_wrap(error, -ENOMEM, "%s", path);

	AUTO(close) int fd = open_locked(*name, &status, error);

	journal->is_shared = !S_ISREG(status.st_mode);
	if (fd < 0 || journal->is_shared ||
	    (status.st_size && continues && take_up(journal, *name)))
		return fd_take(&fd);

	int result = set_aside(*name, status.st_size, error);
	if (result < 0)
		return result;
	return status.st_size ? open_locked(*name, &status, error) : fd_take(&fd);
}

int journal_open_parts(struct journal *journal, const char *name, uint64_t rotate_size,
		       struct error *error)
{
	if (journal->part) {
		AUTO(free) char *last = part_name(name, journal->part);

		journal->fd = last ? open(last, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC) : -1;
		if (journal->fd < 0)
			return error_errno(error, "%s", last ?: name);
	}
	if (rotate_size && journal->is_shared)
		return error_set(
			error, -EINVAL,
			"--audit-rotate needs a log that is a file of its own, and %s is not",
			name);
	journal->rotate_size = rotate_size;
	return rotate_size ? clerk_start(&journal->clerk, name, journal->part, error) : 0;
}
