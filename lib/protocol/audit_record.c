#include "protocol/audit_record.h"

#include <string.h>

#include "base/clock.h"

/* The elements of an array, of which a guest chooses the number, stop short of
 * the room for named strings, and those of the room for numbers and closings.
 * So a long command line cannot push the verdict out of its record. */
enum {
	ROOM_AFTER_ELEMENTS = 64 * 1024,
	ROOM_AFTER_STRINGS = 16 * 1024,
	FIELD_OVERHEAD_MAX = 2 + UINT8_MAX + sizeof(uint64_t),
};

void audit_record_init(struct audit_record *record, enum audit_type type)
{
	record->header = (struct audit_record_header){
		.size = sizeof(record->header),
		.type = type,
		.time = clock_read(CLOCK_REALTIME),
	};
}

static void append(struct audit_record *record, const void *bytes, size_t size)
{
	memcpy((uint8_t *)record + record->header.size, bytes, size);
	record->header.size += size;
}

/* Starts a field, unless less than `reserve` bytes would be left after it. */
static bool field_start(struct audit_record *record, enum audit_field_kind kind, const char *key,
			size_t reserve)
{
	if (record->header.size + FIELD_OVERHEAD_MAX + reserve > AUDIT_RECORD_MAX) {
		record->header.truncated = true;
		return false;
	}

	uint8_t prefix[] = { kind, key ? strlen(key) : 0 };
	append(record, prefix, sizeof(prefix));
	if (key)
		append(record, key, prefix[1]);
	return true;
}

static void add_number(struct audit_record *record, enum audit_field_kind kind, const char *key,
		       uint64_t value)
{
	if (field_start(record, kind, key, key ? 0 : ROOM_AFTER_ELEMENTS))
		append(record, &value, sizeof(value));
}

static void add_text(struct audit_record *record, enum audit_field_kind kind, const char *key,
		     const void *bytes, size_t size)
{
	size_t reserve = key ? ROOM_AFTER_STRINGS : ROOM_AFTER_ELEMENTS;

	if (!field_start(record, kind, key, reserve))
		return;

	uint32_t length = AUDIT_RECORD_MAX - reserve - record->header.size - sizeof(length);
	if (size <= length)
		length = size;
	else
		record->header.truncated = true;
	append(record, &length, sizeof(length));
	append(record, bytes, length);
}

void audit_record_signed(struct audit_record *record, const char *key, int64_t value)
{
	add_number(record, AUDIT_FIELD_SIGNED, key, value);
}

void audit_record_unsigned(struct audit_record *record, const char *key, uint64_t value)
{
	add_number(record, AUDIT_FIELD_UNSIGNED, key, value);
}

void audit_record_address(struct audit_record *record, const char *key, uint64_t value)
{
	add_number(record, AUDIT_FIELD_ADDRESS, key, value);
}

void audit_record_bytes(struct audit_record *record, const char *key, const void *bytes,
			size_t size)
{
	add_text(record, AUDIT_FIELD_STRING, key, bytes, size);
}

void audit_record_string(struct audit_record *record, const char *key, const char *text)
{
	if (text)
		add_text(record, AUDIT_FIELD_STRING, key, text, strlen(text));
}

void audit_record_json(struct audit_record *record, const char *key, const char *json)
{
	if (!json)
		return;

	/* Part of a JSON text is not JSON. */
	size_t size = strlen(json);
	if (record->header.size + FIELD_OVERHEAD_MAX + size + ROOM_AFTER_STRINGS > AUDIT_RECORD_MAX)
		record->header.truncated = true;
	else
		add_text(record, AUDIT_FIELD_JSON, key, json, size);
}

void audit_record_true(struct audit_record *record, const char *key)
{
	field_start(record, AUDIT_FIELD_TRUE, key, 0);
}

void audit_record_object(struct audit_record *record, const char *key)
{
	field_start(record, AUDIT_FIELD_OBJECT, key, 0);
}

void audit_record_array(struct audit_record *record, const char *key)
{
	field_start(record, AUDIT_FIELD_ARRAY, key, 0);
}

void audit_record_close(struct audit_record *record)
{
	field_start(record, AUDIT_FIELD_CLOSE, NULL, 0);
}
