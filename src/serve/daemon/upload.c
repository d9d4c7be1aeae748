/* POST /files. The body flows through gunzip and the multipart reader, as far as it needs them, to
 * a file_writer. Each file is replaced whole or not at all, and those before a failure stay. */
#include "sandbox/file_writer.h"
#include "serve/daemon/fault.h"
#include "serve/daemon/metadata.h"
#include "serve/daemon/multipart.h"
#include "serve/daemon/rpc.h"
#include "serve/daemon/transfer.h"

#define PARTS_MAX 10000
/* Of the answer, which grows with each file. */
#define ANSWER_SIZE_MAX (8 * MIB)
/* Of all parts that are not files. */
#define IGNORED_MAX MIB

struct upload {
	struct visit visit;
	char *path; /* the query's, or NULL */
	struct strv metadata;
	struct file_writer file; /* has no path between files */
	size_t parts, files, ignored, answer_size;
	struct json_writer answer;
};

static int begin_file(struct upload *upload, const char *path)
{
	upload->files++;
	upload->answer_size += 2 * strlen(path) + (upload->metadata.count ? METADATA_MAX : 0);
	return file_writer_begin(&upload->file, &upload->visit.files, path);
}

static int begin_part(void *context, const char *name, const char *filename, struct error *error)
{
	struct upload *upload = context;
	AUTO(free) char *path = NULL;

	if (++upload->parts > PARTS_MAX || upload->answer_size > ANSWER_SIZE_MAX)
		return error_raise(error, ERROR_INVALID,
				   "too many files for one request; the first %zu are written",
				   upload->files);
	if (strcmp(name, "file") != 0)
		return 0;
	if (upload->path && upload->files)
		return error_raise(error, ERROR_INVALID,
				   "the query has a path, so the body can have only one file");
	if (upload->path)
		return begin_file(upload, upload->path);
	if (!filename)
		return error_raise(error, ERROR_INVALID,
				   "a file has no filename, and the query has no path");
	return actor_resolve(&upload->visit.actor, filename, &path, error)
		       ?: begin_file(upload, path);
}

static int add_bytes(void *context, const char *bytes, size_t size, struct error *error)
{
	struct upload *upload = context;

	if (upload->file.path)
		return fault_on_file(file_writer_add(&upload->file, bytes, size), upload->file.path,
				     error);
	upload->ignored += size;
	if (upload->ignored > IGNORED_MAX)
		return error_raise(error, ERROR_INVALID,
				   "the part that holds a file must be named \"file\"");
	return 0;
}

static int end_part(void *context, struct error *error)
{
	struct upload *upload = context;
	struct file_writer *file = &upload->file;

	if (!file->path)
		return 0;

	int result = file_writer_commit(file)
			     ?: metadata_store(file->files, file->fd, &upload->metadata);

	if (result < 0)
		return fault_on_file(result, file->path, error);
	/* A watch then has the three events that E2B's clients count: there, a new file is chowned.
	 */
	if (file->is_new)
		FILES_CALL(file->files, utimensat, NUMBER(file->fd));
	json_begin_object(&upload->answer, NULL);
	json_put_string(&upload->answer, "name", strrchr(file->path, '/') + 1);
	json_put_string(&upload->answer, "path", file->path);
	json_put_string(&upload->answer, "type", "file");
	metadata_put(&upload->answer, &upload->metadata);
	json_end_object(&upload->answer);
	file_writer_fini(file);
	return 0;
}

static int pump(struct request *request, byte_sink *sink, void *context, struct error *error)
{
	AUTO(gunzip_fini) struct gunzip gunzip = { 0 };
	int is_zipped =
		gunzip_is_needed(request_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING), error);
	int result = MIN(is_zipped, 0);
	const char *piece;

	for (ssize_t size; result == 0 && (size = request_read(request, &piece));) {
		if (size < 0)
			return (int)size;
		result = is_zipped ? gunzip_add(&gunzip, piece, size, sink, context, error)
				   : sink(context, piece, size, error);
	}
	return result < 0 || !is_zipped ? result : gunzip_finish(&gunzip, error);
}

static int take_form(struct request *request, struct upload *upload, const char *type,
		     struct error *error)
{
	static const struct multipart_visitor visitor = { begin_part, add_bytes, end_part };
	struct multipart multipart;
	int result = multipart_init(&multipart, type, &visitor, upload, error);

	result = result ?: pump(request, multipart_add, &multipart, error) ?: multipart_finish(&multipart, error);
	multipart_fini(&multipart);
	if (result == 0 && !upload->files)
		return error_raise(error, ERROR_INVALID, "the body has no part named \"file\"");
	return result;
}

static int take_body(struct request *request, struct upload *upload, struct error *error)
{
	const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);

	if (header_is_kind(type, "multipart/form-data"))
		return take_form(request, upload, type, error);
	if (!header_is_kind(type, "application/octet-stream"))
		return error_raise(
			error, ERROR_INVALID,
			"Content-Type must be multipart/form-data or application/octet-stream");
	if (!upload->path)
		return error_raise(error, ERROR_INVALID, "the query has no path");
	return begin_file(upload, upload->path) ?: pump(request, add_bytes, upload, error) ?: end_part(upload, error);
}

int transfer_upload(struct request *request, struct error *error)
{
	struct upload upload = { .visit = VISIT_INIT };
	int result = transfer_admit(request, "write", &upload.visit, &upload.path, error)
			     ?: metadata_from_headers(request, &upload.metadata, error);

	json_writer_init(&upload.answer, false);
	json_begin_array(&upload.answer, NULL);
	result = result ?: visit_begin(&upload.visit, request, error) ?: take_body(request, &upload, error);
	json_end_array(&upload.answer);
	if (result == 0)
		result = answer_guest_json(request, MHD_HTTP_OK, &upload.answer);
	else
		free(json_writer_finish(&upload.answer));
	file_writer_fini(&upload.file);
	visit_end(&upload.visit);
	strv_fini(&upload.metadata);
	free(upload.path);
	return fault_refuse(request, result, error);
}
