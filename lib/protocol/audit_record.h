/* A record on its way to the audit writer.
 *
 * Producers send typed fields, never JSON. The writer alone numbers records,
 * escapes their text and seals them, so whatever a guest or a sentry that was
 * taken over puts here, the log stays well formed.
 *
 * A record is a header and then fields. A field is a kind byte, a key (a length
 * byte and that many bytes; empty inside an array) and a value: eight bytes for
 * a number, or a four-byte length and that many bytes for a string. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	AUDIT_RECORD_MAX = 256 * 1024,
	AUDIT_RECORD_DEPTH_MAX = 4,
};

enum audit_type {
	AUDIT_TYPE_SYSCALL,
	AUDIT_TYPE_BLOCKED, /* a call has begun to wait; its syscall record follows */
	AUDIT_TYPE_DNS,
	AUDIT_TYPE_FLOW,
	AUDIT_TYPE_LIMIT,
	AUDIT_TYPE_START, /* from here on, only the warden may send */
	AUDIT_TYPE_END,
	AUDIT_TYPE_UPDATE,
	AUDIT_TYPE_ASK,
	AUDIT_TYPE_HTTP,
	AUDIT_TYPE_COUNT,
};

enum audit_field_kind {
	AUDIT_FIELD_SIGNED,
	AUDIT_FIELD_UNSIGNED,
	AUDIT_FIELD_ADDRESS,
	AUDIT_FIELD_STRING,
	AUDIT_FIELD_TRUE,
	AUDIT_FIELD_OBJECT,
	AUDIT_FIELD_ARRAY,
	AUDIT_FIELD_CLOSE, /* has no key */
	AUDIT_FIELD_JSON, /* a string that is JSON already; in the start record only */
};

struct audit_record_header {
	uint32_t size; /* of the whole record */
	uint16_t type;
	uint16_t truncated; /* some text did not fit */
	uint64_t time; /* nanoseconds since the epoch */
	uint64_t ticket; /* pairs a blocked record with its syscall record, else 0 */
};

struct audit_record {
	struct audit_record_header header;
	uint8_t fields[AUDIT_RECORD_MAX - sizeof(struct audit_record_header)];
};

void audit_record_init(struct audit_record *record, enum audit_type type);

/* Keys are the caller's constants, of [a-z0-9_]; NULL inside an array. Strings
 * that do not fit are cut or left out, and room is kept for what follows them. */
void audit_record_signed(struct audit_record *record, const char *key, int64_t value);
void audit_record_unsigned(struct audit_record *record, const char *key, uint64_t value);
void audit_record_address(struct audit_record *record, const char *key, uint64_t value);
void audit_record_bytes(struct audit_record *record, const char *key, const void *bytes,
			size_t size);
void audit_record_true(struct audit_record *record, const char *key);

/* These two add nothing for NULL. */
void audit_record_string(struct audit_record *record, const char *key, const char *text);
void audit_record_json(struct audit_record *record, const char *key, const char *json);

void audit_record_object(struct audit_record *record, const char *key);
void audit_record_array(struct audit_record *record, const char *key);
void audit_record_close(struct audit_record *record);

/* The calling process's one record under construction, which the caller must
 * send without suspending. Only for a process that is attached (audit.h). */
struct audit_record *audit_begin(enum audit_type type);
void audit_send(struct audit_record *record);
