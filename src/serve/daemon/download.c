/* GET /files. */
#include "serve/daemon/fault.h"
#include "serve/daemon/transfer.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define CHUNK_SIZE (256 * KIB)
#define TYPE_BYTES "application/octet-stream"
#define RANGE_UNIT "bytes="

struct download {
	struct request *request;
	struct sandbox_files *files;
	long fd;
	uint64_t offset, end; /* of what is yet to be read; the end may be ANSWER_SIZE_UNKNOWN */
	char *chunk;
};

/* Returns how many bytes it has read, which is less than a chunk only at the end. */
static long fill(struct download *download)
{
	size_t size = 0;

	while (size < CHUNK_SIZE && download->offset < download->end) {
		size_t wanted = MIN(CHUNK_SIZE - size, download->end - download->offset);
		long count =
			FILES_CALL(download->files, pread64, NUMBER(download->fd),
				   ROOM(download->chunk + size, wanted), NUMBER(download->offset));

		if (count <= 0)
			return count ?: (long)size;
		size += count;
		download->offset += count;
	}
	return (long)size;
}

/* A browser must never take a guest's file for a page of the server's. */
static void describe(struct request *request, const char *path)
{
	AUTO(buffer_fini) struct buffer disposition = { 0 };

	buffer_add_text(&disposition, "attachment; filename*=UTF-8''");
	for (const unsigned char *next = (const unsigned char *)strrchr(path, '/') + 1; *next;
	     next++)
		buffer_printf(&disposition,
			      isalnum(*next) || strchr("._-", *next) ? "%c" : "%%%02X", *next);
	if (!disposition.failed)
		answer_header(request, MHD_HTTP_HEADER_CONTENT_DISPOSITION, disposition.data);
	answer_header(request, "X-Content-Type-Options", "nosniff");
	answer_header(request, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes");
}

static const char *read_number(const char *text, uint64_t *number)
{
	char *end = (char *)text;

	if (isdigit((unsigned char)*text))
		*number = strtoull(text, &end, DECIMAL);
	return end;
}

/* Narrows the download to the one range that is asked for, and returns the answer's status. Any
 * other request gets the whole file, as HTTP allows. */
static unsigned choose_range(struct download *download, uint64_t size)
{
	const char *range = request_header(download->request, MHD_HTTP_HEADER_RANGE);
	uint64_t first = UINT64_MAX, last = UINT64_MAX;
	char text[NAME_MAX];

	if (!range || !size || strncmp(range, RANGE_UNIT, strlen(RANGE_UNIT)) != 0 ||
	    request_header(download->request, MHD_HTTP_HEADER_IF_RANGE))
		return MHD_HTTP_OK;

	const char *start = range + strlen(RANGE_UNIT), *dash = read_number(start, &first);

	if (*dash != '-' || *read_number(dash + 1, &last) ||
	    (dash == start ? !dash[1] : first > last))
		return MHD_HTTP_OK;
	download->offset = dash == start ? size - MIN(last, size) : first;
	download->end = dash == start ? size : MIN(last, size - 1) + 1;
	if (download->offset < size)
		snprintf(text, sizeof(text), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
			 download->offset, download->end - 1, size);
	else
		snprintf(text, sizeof(text), "bytes */%" PRIu64, size);
	answer_header(download->request, MHD_HTTP_HEADER_CONTENT_RANGE, text);
	return download->offset < size ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_RANGE_NOT_SATISFIABLE;
}

/* A small file's size is whatever is read of it, since those of /proc and /sys do not tell theirs.
 * A large one that shrinks meanwhile ends in a dropped connection. */
static long send_file(struct download *download, const char *path, uint64_t size)
{
	download->end = size > CHUNK_SIZE ? size : ANSWER_SIZE_UNKNOWN;

	unsigned status = choose_range(download, size);

	if (status == MHD_HTTP_RANGE_NOT_SATISFIABLE)
		return answer_empty(download->request, status);

	bool is_sized = download->end != ANSWER_SIZE_UNKNOWN;
	uint64_t length = is_sized ? download->end - download->offset : ANSWER_SIZE_UNKNOWN;
	long count = fill(download);

	if (count < 0)
		return count;
	describe(download->request, path);
	if (!is_sized && (size_t)count < CHUNK_SIZE)
		return answer_bytes(download->request, status, TYPE_BYTES, download->chunk, count);

	int result = answer_begin(download->request, status, TYPE_BYTES, length);

	for (; result == 0 && count > 0; count = fill(download))
		result = answer_write(download->request, download->chunk, count);
	return result ?: count ?: is_sized && download->offset < download->end ? -EIO : 0;
}

static int check_type(const struct stat *status)
{
	if (S_ISREG(status->st_mode))
		return 0;
	return S_ISDIR(status->st_mode) ? -EISDIR : -ENXIO;
}

/* It looks before it opens, since to open a FIFO or a device has effects. */
static long serve_file(struct request *request, struct sandbox_files *files, const char *path)
{
	AUTO(free) char *chunk = malloc(CHUNK_SIZE);
	struct download download = { request, files, .chunk = chunk };
	struct stat status = { 0 };
	long result = servant_stat(files, path, 0, &status) ?: check_type(&status);

	if (result < 0 || !chunk)
		return result == -ENOTDIR ? -ENOENT : result ?: -ENOMEM;
	download.fd = servant_open(files, AT_FDCWD, path, O_RDONLY, 0);
	if (download.fd < 0)
		return download.fd;
	result = FILES_CALL(files, newfstatat, NUMBER(download.fd), TEXT(""), RECORD(&status),
			    NUMBER(AT_EMPTY_PATH));
	return MIN(result, 0) ?: check_type(&status) ?: send_file(&download, path, MAX(status.st_size, 0));
}

int transfer_download(struct request *request, struct error *error)
{
	AUTO(visit_end) struct visit visit = VISIT_INIT;
	AUTO(free) char *path = NULL;
	int result = transfer_admit(request, "read", &visit, &path, error);

	if (result < 0 || !path)
		return fault_refuse(
			request,
			result ?: error_raise(error, ERROR_INVALID, "the query has no path"),
			error);
	result = visit_begin(&visit, request, error)
			 ?: fault_on_file(serve_file(request, &visit.files, path), path, error);
	return fault_refuse(request, result, error);
}
