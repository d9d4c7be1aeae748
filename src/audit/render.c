#include "audit/render.h"

#include <errno.h>
#include <string.h>

#include "audit/line.h"

struct rendering {
	struct buffer *out;
	struct reader fields;
	bool may_hold_json;
	bool after_opening; /* the next value needs no comma */
	size_t depth;
	char closers[AUDIT_RECORD_DEPTH_MAX + 1]; /* by depth */
};

const char *render_type(enum audit_type type)
{
	static const char *const names[AUDIT_TYPE_COUNT] = {
		[AUDIT_TYPE_SYSCALL] = "syscall", [AUDIT_TYPE_BLOCKED] = "blocked",
		[AUDIT_TYPE_DNS] = "dns",	  [AUDIT_TYPE_FLOW] = "flow",
		[AUDIT_TYPE_LIMIT] = "limit",	  [AUDIT_TYPE_START] = "start",
		[AUDIT_TYPE_END] = "end",	  [AUDIT_TYPE_UPDATE] = "update",
		[AUDIT_TYPE_ASK] = "ask",	  [AUDIT_TYPE_HTTP] = "http",
	};

	return type < AUDIT_TYPE_COUNT ? names[type] : NULL;
}

/* These are the writer's own, in every line. */
static bool key_is_reserved(const char *key, size_t length)
{
	if (length == strlen("seq"))
		return memcmp(key, "seq", length) == 0 || memcmp(key, "crc", length) == 0;
	return length == strlen("type") &&
	       (memcmp(key, "type", length) == 0 || memcmp(key, "time", length) == 0);
}

static bool is_of_word(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
}

static bool render_key(struct rendering *rendering, const char *key, size_t length)
{
	if (!rendering->after_opening)
		line_add_text(rendering->out, ",");
	rendering->after_opening = false;

	if (rendering->closers[rendering->depth] == ']')
		return length == 0;
	if (length == 0 || (rendering->depth == 0 && key_is_reserved(key, length)))
		return false;

	char *next = line_reserve(rendering->out, length + strlen("\"\":"));
	if (!next)
		return true; /* The buffer remembers its failure. */
	*next++ = '"';
	for (size_t i = 0; i < length; i++) {
		if (!is_of_word(key[i]))
			return false;
		*next++ = key[i];
	}
	*next++ = '"';
	*next++ = ':';
	line_commit(rendering->out, next);
	return true;
}

static bool render_open(struct rendering *rendering, const char *brackets)
{
	if (rendering->depth == AUDIT_RECORD_DEPTH_MAX)
		return false;
	line_add(rendering->out, &brackets[0], 1);
	rendering->closers[++rendering->depth] = brackets[1];
	rendering->after_opening = true;
	return true;
}

static bool render_close(struct rendering *rendering)
{
	if (rendering->depth == 0)
		return false;
	line_add(rendering->out, &rendering->closers[rendering->depth--], 1);
	rendering->after_opening = false;
	return true;
}

static bool render_text(struct rendering *rendering, bool is_json)
{
	size_t size = reader_u32(&rendering->fields);
	const char *text = reader_take(&rendering->fields, size);

	if (!text || (is_json && !rendering->may_hold_json))
		return false;
	if (!is_json) {
		line_add_string(rendering->out, text, size);
		return true;
	}
	/* In JSON a line break can only be spacing. */
	for (size_t i = 0; i < size; i++)
		if (text[i] != '\n')
			line_add(rendering->out, &text[i], 1);
	return true;
}

static bool render_value(struct rendering *rendering, enum audit_field_kind kind)
{
	switch (kind) {
	case AUDIT_FIELD_SIGNED: {
		uint64_t value = reader_u64(&rendering->fields);
		bool negative = value > INT64_MAX;

		line_add_integer(rendering->out, negative ? -value : value, negative);
		return true;
	}
	case AUDIT_FIELD_UNSIGNED:
		line_add_integer(rendering->out, reader_u64(&rendering->fields), false);
		return true;
	case AUDIT_FIELD_ADDRESS:
		line_add_address(rendering->out, reader_u64(&rendering->fields));
		return true;
	case AUDIT_FIELD_TRUE:
		line_add_text(rendering->out, "true");
		return true;
	case AUDIT_FIELD_STRING:
	case AUDIT_FIELD_JSON:
		return render_text(rendering, kind == AUDIT_FIELD_JSON);
	case AUDIT_FIELD_OBJECT:
		return render_open(rendering, "{}");
	case AUDIT_FIELD_ARRAY:
		return render_open(rendering, "[]");
	default:
		return false;
	}
}

static bool render_field(struct rendering *rendering)
{
	enum audit_field_kind kind = reader_u8(&rendering->fields);
	size_t length = reader_u8(&rendering->fields);
	const char *key = reader_take(&rendering->fields, length);

	if (rendering->fields.failed)
		return false;
	if (kind == AUDIT_FIELD_CLOSE)
		return render_close(rendering);
	return render_key(rendering, key, length) && render_value(rendering, kind);
}

int render_fields(struct buffer *out, const struct audit_record *record, size_t size)
{
	struct rendering rendering = {
		.out = out,
		.fields = reader_of(record->fields, size - sizeof(record->header)),
		.may_hold_json = record->header.type == AUDIT_TYPE_START,
	};

	while (rendering.fields.left > 0)
		if (!render_field(&rendering))
			return -EBADMSG;
	if (rendering.fields.failed || rendering.depth > 0)
		return -EBADMSG;
	if (record->header.truncated)
		line_add_text(out, ",\"truncated\":true");
	return 0;
}
