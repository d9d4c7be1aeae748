/* The body of an upload. What is read must not depend on how the bytes are cut into pieces. */
#include "serve/daemon/multipart.h"
#include "base/auto.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What the visitor has heard, and how much of that is of whole parts. */
struct hearing {
	struct buffer log;
	size_t whole;
	bool is_in_part;
};

static int begin(void *context, const char *name, const char *filename, UNUSED struct error *error)
{
	struct hearing *hearing = context;

	if (hearing->is_in_part)
		abort();
	hearing->is_in_part = true;
	buffer_pack_string(&hearing->log, name);
	buffer_pack_string(&hearing->log, filename);
	return 0;
}

static int add(void *context, const char *bytes, size_t size, UNUSED struct error *error)
{
	struct hearing *hearing = context;

	if (!hearing->is_in_part)
		abort();
	buffer_add(&hearing->log, bytes, size);
	return 0;
}

static int end(void *context, UNUSED struct error *error)
{
	struct hearing *hearing = context;

	if (!hearing->is_in_part)
		abort();
	hearing->is_in_part = false;
	hearing->whole = hearing->log.size;
	return 0;
}

static int hear(struct hearing *hearing, const char *type, struct reader body, size_t step)
{
	static const struct multipart_visitor visitor = { begin, add, end };
	struct error error = { 0 };
	struct multipart multipart;
	int result = multipart_init(&multipart, type, &visitor, hearing, &error);

	while (result == 0 && body.left) {
		size_t size = MIN(step, body.left);

		result = multipart_add(&multipart, reader_take(&body, size), size, &error);
		if (result == 0 && multipart.pending.size > MULTIPART_HEAD_MAX)
			abort();
	}
	result = result ?: multipart_finish(&multipart, &error);
	multipart_fini(&multipart);
	if (result == 0 ? hearing->is_in_part : error.kind != ERROR_INVALID)
		abort();
	return result;
}

/* The first line is the Content-Type. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *line_end = memchr(data, '\n', size);
	AUTO(free) char *type = line_end ? strndup((const char *)data, line_end - data) : NULL;
	struct hearing at_once = { 0 }, in_pieces = { 0 };

	if (!type)
		return 0;

	struct reader body = reader_of(line_end + 1, data + size - line_end - 1);

	if (hear(&at_once, type, body, SIZE_MAX) != hear(&in_pieces, type, body, 1 + size % 7) ||
	    at_once.whole != in_pieces.whole ||
	    (at_once.whole && memcmp(at_once.log.data, in_pieces.log.data, at_once.whole) != 0))
		abort();
	buffer_fini(&at_once.log);
	buffer_fini(&in_pieces.log);
	return 0;
}
