#include "serve/daemon/gunzip.h"

#include <errno.h>
#include <strings.h>

#define GZIP_ONLY (MAX_WBITS + 16)
#define STEP_SIZE (32 * KIB)

int gunzip_add(struct gunzip *gunzip, const char *bytes, size_t size, byte_sink *sink,
	       void *context, struct error *error)
{
	z_stream *stream = &gunzip->stream;
	char plain[STEP_SIZE];
	int result = 0;

	if (!gunzip->is_open && inflateInit2(stream, GZIP_ONLY) != Z_OK)
		return -ENOMEM;
	gunzip->is_open = true;
	stream->next_in = (const Bytef *)bytes;
	stream->avail_in = size;
	for (bool has_more = size; has_more && result == 0;) {
		if (gunzip->is_whole)
			inflateReset(stream);
		stream->next_out = (Bytef *)plain;
		stream->avail_out = sizeof(plain);

		int status = inflate(stream, Z_NO_FLUSH);

		if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
			return error_raise(error, ERROR_INVALID, "the body is not gzip: %s",
					   stream->msg ?: zError(status));
		gunzip->is_whole = status == Z_STREAM_END;
		has_more = stream->avail_in || (!stream->avail_out && !gunzip->is_whole);
		result = sink(context, plain, sizeof(plain) - stream->avail_out, error);
	}
	return result;
}

int gunzip_finish(const struct gunzip *gunzip, struct error *error)
{
	return gunzip->is_whole ? 0
				: error_raise(error, ERROR_INVALID, "the gzip body is cut short");
}

void gunzip_fini(struct gunzip *gunzip)
{
	if (gunzip->is_open)
		inflateEnd(&gunzip->stream);
	*gunzip = (struct gunzip){ 0 };
}

int gunzip_is_needed(const char *coding, struct error *error)
{
	if (!coding || !*coding || strcasecmp(coding, "identity") == 0)
		return 0;
	if (strcasecmp(coding, "gzip") == 0)
		return 1;
	return error_raise(error, ERROR_INVALID,
			   "the coding \"%.64s\" is not served; use gzip, or none", coding);
}
