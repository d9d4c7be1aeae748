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
	return fd_take(&fd);
}

static int set_aside(const char *name, struct error *error)
{
	AUTO(free) char *real = realpath(name, NULL);
	AUTO(buffer_fini) struct buffer kept = { 0 };
	struct stat status;
	unsigned number = 0;

	if (!real)
		return error_errno(error, "%s", name);
	do {
		buffer_clear(&kept);
		buffer_printf(&kept, "%s.%u", real, ++number);
		if (kept.failed)
			return error_wrap(error, -ENOMEM, "%s", name);
	} while (lstat(kept.data, &status) == 0);

	if (rename(real, kept.data) < 0)
		return error_errno(error, "%s: keeping the earlier log as %s", name, kept.data);
	return 0;
}

static bool read_whole(const char *name, struct verifier *verifier)
{
	AUTO(stream_close) struct stream log = { 0 };
	struct error ignored = { 0 };
	const char *line;
	size_t size;
	int result = stream_open(&log, name, &ignored);

	while (result == 0 && (result = stream_next(&log, &line, &size, &ignored)) > 0)
		result = verifier_add(verifier, line, size, &ignored);
	return result == 0 && !stream_is_cut(&log);
}

/* The next seal vouches for all that comes before it, so nothing unsealed may be taken over. */
static bool take_up(struct journal *journal, const char *name)
{
	struct verifier verifier;

	verifier_init(&verifier,
		      journal->key && EVP_PKEY_up_ref(journal->key) ? journal->key : NULL);

	bool is_open = read_whole(name, &verifier) && !verifier.ended &&
		       verifier.sealed == verifier.count && verifier.key == journal->key;
	if (is_open) {
		struct chain fresh = journal->chain;

		journal->chain = verifier.chain;
		verifier.chain = fresh;
		journal->seq = journal->first_seq = verifier.count;
	}
	verifier_fini(&verifier);
	return is_open;
}

int journal_open_file(struct journal *journal, const char *path, const char *container,
		      bool continues, struct error *error)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	struct stat status = { 0 };

	buffer_add_text(&name, path);
	if (names_folder(path))
		buffer_printf(&name, "%s%s.jsonl", path[name.size - 1] == '/' ? "" : "/",
			      container);
	if (name.failed)
		return error_wrap(error, -ENOMEM, "%s", path);

	AUTO(close) int fd = open_locked(name.data, &status, error);
	if (fd < 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
	    (continues && take_up(journal, name.data)))
		return fd_take(&fd);

	int result = set_aside(name.data, error);
	return result < 0 ? result : open_locked(name.data, &status, error);
}
