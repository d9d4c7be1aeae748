#include "serve/daemon/multipart.h"

#include "base/auto.h"

#include <strings.h>

#define BOUNDARY_MAX 70
#define SPACES " \t"
#define LINE_END "\r\n"
#define HEAD_END LINE_END LINE_END
#define DISPOSITION "Content-Disposition:"
#define TRANSFER_CODING "Content-Transfer-Encoding:"

/* A step's result when it needs more input. */
#define STARVED 1

static int malformed(struct error *error, const char *why)
{
	return error_raise(error, ERROR_INVALID, "the multipart body is malformed: %s", why);
}

bool header_is_kind(const char *value, const char *kind)
{
	size_t size = strlen(kind);

	return value && strncasecmp(value, kind, size) == 0 && strchr(";" SPACES, value[size]);
}

/* Browsers write three characters with %, and older clients two with a backslash. */
static const struct {
	const char *spelling;
	char meaning;
} escapes[] = {
	{ "%22", '"' }, { "%0A", '\n' }, { "%0D", '\r' }, { "\\\"", '"' }, { "\\\\", '\\' }
};

static const char *read_character(const char *text, struct buffer *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
		size_t size = strlen(escapes[i].spelling);

		if (strncmp(text, escapes[i].spelling, size) == 0) {
			buffer_add(value, &escapes[i].meaning, 1);
			return text + size;
		}
	}
	buffer_add(value, text, 1);
	return text + 1;
}

/* Returns what follows it, or NULL if a quote is left open. */
static const char *read_value(const char *text, struct buffer *value)
{
	buffer_clear(value);
	if (*text != '"') {
		buffer_add(value, text, strcspn(text, ";" SPACES));
		return text + strcspn(text, ";");
	}
	for (text++; *text && *text != '"';)
		text = read_character(text, value);
	return *text ? text + 1 : NULL;
}

/* Stores the value of KEY= in a header such as `form-data; name="file"`, or leaves it empty. */
static int read_parameter(const char *header, const char *key, struct buffer *value,
			  struct error *error)
{
	for (const char *next = header; (next = strchr(next, ';'));) {
		next += 1 + strspn(next + 1, SPACES);

		size_t size = strcspn(next, "=;");
		bool is_wanted = size == strlen(key) && strncasecmp(next, key, size) == 0;

		if (next[size] != '=')
			continue;
		next = read_value(next + size + 1, value);
		if (!next)
			return malformed(error, "a header has an open quote");
		if (is_wanted)
			return value->failed ? -ENOMEM : 0;
	}
	buffer_clear(value);
	return 0;
}

int multipart_init(struct multipart *multipart, const char *content_type,
		   const struct multipart_visitor *visitor, void *context, struct error *error)
{
	AUTO(buffer_fini) struct buffer boundary = { 0 };
	int result = read_parameter(content_type, "boundary", &boundary, error);

	*multipart = (struct multipart){ .visitor = visitor, .context = context };
	if (result < 0 || !boundary.size || boundary.size > BOUNDARY_MAX)
		return result
			       ?: malformed(error,
					    "Content-Type needs a boundary of 1 to 70 characters");
	buffer_printf(&multipart->delimiter, LINE_END "--%s", boundary.data);
	/* The first delimiter need not follow a line. */
	buffer_add_text(&multipart->pending, LINE_END);
	return multipart->delimiter.failed ? -ENOMEM : 0;
}

static const char *header_value(const char *line, const char *name)
{
	size_t size = strlen(name);

	return strncasecmp(line, name, size) == 0 ? line + size + strspn(line + size, SPACES)
						  : NULL;
}

static bool changes_nothing(const char *coding)
{
	return header_is_kind(coding, "binary") || header_is_kind(coding, "8bit") ||
	       header_is_kind(coding, "7bit");
}

/* `head` is the rest of the delimiter's line, and then the headers. */
static int begin_part(struct multipart *multipart, char *head, struct error *error)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	AUTO(buffer_fini) struct buffer filename = { 0 };
	const char *disposition = NULL;

	for (const char *line; (line = strsep(&head, LINE_END));) {
		const char *coding = header_value(line, TRANSFER_CODING);

		if (coding && !changes_nothing(coding))
			return malformed(error, "a part has a transfer encoding");
		disposition = header_value(line, DISPOSITION) ?: disposition;
	}
	if (!header_is_kind(disposition, "form-data"))
		return malformed(error, "a part has no Content-Disposition of form-data");

	int result = read_parameter(disposition, "name", &name, error)
			     ?: read_parameter(disposition, "filename", &filename, error);

	multipart->is_in_part = true;
	return result
		       ?: multipart->visitor->begin(multipart->context, name.size ? name.data : "",
						    filename.size ? filename.data : NULL, error);
}

static int end_part(struct multipart *multipart, struct error *error)
{
	bool was_in_part = multipart->is_in_part;

	multipart->is_in_part = false;
	return was_in_part ? multipart->visitor->end(multipart->context, error) : 0;
}

static int skip(struct multipart *multipart, struct reader *input, size_t size, struct error *error)
{
	reader_take(input, size);
	multipart->skipped += size;
	return multipart->skipped > MULTIPART_HEAD_MAX
		       ? malformed(error, "too much lies outside its parts")
		       : 0;
}

/* A part is ended only here, when what follows its delimiter shows that it was one. */
static int step_head(struct multipart *multipart, struct reader *input, struct error *error)
{
	const char *start = (const char *)input->next;

	if (input->left >= strlen("--") && memcmp(start, "--", strlen("--")) == 0) {
		multipart->state = MULTIPART_EPILOGUE;
		multipart->skipped = 0;
		return end_part(multipart, error);
	}

	const char *end =
		memmem(start, MIN(input->left, MULTIPART_HEAD_MAX), HEAD_END, strlen(HEAD_END));

	if (!end)
		return input->left < MULTIPART_HEAD_MAX
			       ? STARVED
			       : malformed(error, "a part's headers are too long");

	AUTO(free) char *head = strndup(start, end - start);

	if (!head)
		return -ENOMEM;
	if (strlen(head) != (size_t)(end - start) || !strchr(LINE_END, head[strspn(head, SPACES)]))
		return malformed(error, "a boundary is not followed by headers");
	reader_take(input, end - start + strlen(HEAD_END));
	multipart->state = MULTIPART_BODY;
	return end_part(multipart, error) ?: begin_part(multipart, head, error);
}

/* Passes on what cannot be the start of a delimiter. */
static int step_body(struct multipart *multipart, struct reader *input, struct error *error)
{
	const struct buffer *delimiter = &multipart->delimiter;
	const unsigned char *found =
		memmem(input->next, input->left, delimiter->data, delimiter->size);
	size_t size = found ? (size_t)(found - input->next)
			    : input->left - MIN(input->left, delimiter->size - 1);
	int result = multipart->state == MULTIPART_PREAMBLE
			     ? skip(multipart, input, size, error)
			     : multipart->visitor->add(multipart->context, reader_take(input, size),
						       size, error);

	if (result < 0 || !found)
		return result ?: STARVED;
	reader_take(input, delimiter->size);
	multipart->state = MULTIPART_HEAD;
	return 0;
}

static int step(struct multipart *multipart, struct reader *input, struct error *error)
{
	switch (multipart->state) {
	case MULTIPART_HEAD:
		return step_head(multipart, input, error);
	case MULTIPART_EPILOGUE:
		return skip(multipart, input, input->left, error) ?: STARVED;
	default:
		return step_body(multipart, input, error);
	}
}

int multipart_add(void *context, const char *bytes, size_t size, struct error *error)
{
	struct multipart *multipart = context;
	struct buffer *pending = &multipart->pending;

	buffer_add(pending, bytes, size);

	struct reader input = reader_of(pending->data, pending->size);
	int result = pending->failed ? -ENOMEM : 0;

	while (result == 0)
		result = step(multipart, &input, error);
	buffer_consume(pending, pending->size - input.left);
	return MIN(result, 0);
}

int multipart_finish(const struct multipart *multipart, struct error *error)
{
	return multipart->state == MULTIPART_EPILOGUE
		       ? 0
		       : malformed(error, "it ends before its last boundary");
}

void multipart_fini(struct multipart *multipart)
{
	buffer_fini(&multipart->delimiter);
	buffer_fini(&multipart->pending);
}
