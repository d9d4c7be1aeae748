#include "policy/dns.h"

#include <errno.h>
#include <stdio.h>

#include "base/auto.h"

enum {
	HEADER_SIZE = 12,
	RECORD_HEAD_SIZE = 12, /* with a compressed owner */
	OPT_SIZE = 11,
	PLAIN_DATAGRAM_MAX = 512,
	CLASS_INTERNET = 1,
	CHAIN_MAX = 16,
	MX_FIXED_SIZE = 2,
	SRV_FIXED_SIZE = 6,

	FLAG_RESPONSE = 0x8000,
	FLAG_OPCODE = 0x7800,
	FLAG_TRUNCATED = 0x0200,
	FLAG_RECURSION_DESIRED = 0x0100,
	FLAG_RECURSION_AVAILABLE = 0x0080,
	FLAG_STATUS = 0x000f,

	LABEL_POINTER = 0xc0,
	POINTER = 0xc000,
	POINTER_OFFSET_MAX = 0x3fff,
};

struct header {
	uint16_t id, flags, questions, answers, authorities, additionals;
};

/* A name as on the wire, whole and in lower case. */
struct name {
	uint8_t bytes[DNS_NAME_MAX];
	size_t size;
};

/* A message being read, which compressed names point into. */
struct message {
	struct reader whole;
	struct reader rest;
	struct header header;
};

struct wire_record {
	struct name owner;
	uint16_t type, class;
	uint32_t ttl;
	struct reader data;
};

static struct message message_open(const void *bytes, size_t size)
{
	struct message message = { .whole = reader_of(bytes, size),
				   .rest = reader_of(bytes, size) };

	message.header.id = reader_be16(&message.rest);
	message.header.flags = reader_be16(&message.rest);
	message.header.questions = reader_be16(&message.rest);
	message.header.answers = reader_be16(&message.rest);
	message.header.authorities = reader_be16(&message.rest);
	message.header.additionals = reader_be16(&message.rest);
	return message;
}

static bool name_add_label(struct name *name, const uint8_t *label, size_t length)
{
	if (length > HOSTNAME_LABEL_MAX || name->size + 1 + length > DNS_NAME_MAX)
		return false;
	name->bytes[name->size++] = (uint8_t)length;
	for (size_t i = 0; i < length; i++)
		name->bytes[name->size++] =
			label[i] >= 'A' && label[i] <= 'Z' ? label[i] - 'A' + 'a' : label[i];
	return true;
}

/* Fails `from` if the name is malformed. With `whole` empty, it may not be compressed. */
static void name_read(struct reader whole, struct reader *from, struct name *name)
{
	struct reader elsewhere;
	struct reader *at = from;

	name->size = 0;
	/* No name has more steps than bytes, which also ends a loop of pointers. */
	for (int step = 0; step < DNS_NAME_MAX; step++) {
		uint8_t length = reader_u8(at);

		if (length >= LABEL_POINTER) {
			size_t offset = (size_t)(length - LABEL_POINTER) << 8 | reader_u8(at);

			if (at->failed)
				break;
			elsewhere = whole;
			reader_take(&elsewhere, offset);
			at = &elsewhere;
			continue;
		}

		const uint8_t *label = reader_take(at, length);
		if (at->failed || !name_add_label(name, label, length))
			break;
		if (!length)
			return;
	}
	from->failed = true;
}

static struct name name_from_text(const char *text)
{
	struct name name = { .size = 0 };

	while (*text) {
		size_t length = strcspn(text, ".");

		name_add_label(&name, (const uint8_t *)text, length);
		text += length + (text[length] == '.');
	}
	name_add_label(&name, NULL, 0);
	return name;
}

/* A dot inside a label must not pass for the end of one, so it is replaced, as is a NUL. */
static void name_to_text(const struct name *name, char text[HOSTNAME_SIZE])
{
	size_t length = 0;

	for (size_t at = 0; name->bytes[at]; at += 1 + name->bytes[at]) {
		if (at)
			text[length++] = '.';
		for (size_t i = 1; i <= name->bytes[at]; i++) {
			char c = (char)name->bytes[at + i];

			text[length++] = (char)(c && c != '.' ? c : '?');
		}
	}
	text[length] = '\0';
}

static bool name_equal(const struct name *a, const struct name *b)
{
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static bool record_read(struct message *message, struct wire_record *record)
{
	name_read(message->whole, &message->rest, &record->owner);
	record->type = reader_be16(&message->rest);
	record->class = reader_be16(&message->rest);
	record->ttl = reader_be32(&message->rest);
	record->data = reader_slice(&message->rest, reader_be16(&message->rest));
	return !message->rest.failed;
}

static void add_be16(struct buffer *out, size_t value)
{
	uint16_t wire = htons((uint16_t)value);

	buffer_add(out, &wire, sizeof(wire));
}

static void add_be32(struct buffer *out, uint32_t value)
{
	uint32_t wire = htonl(value);

	buffer_add(out, &wire, sizeof(wire));
}

static void header_add(struct buffer *out, const struct header *header)
{
	add_be16(out, header->id);
	add_be16(out, header->flags);
	add_be16(out, header->questions);
	add_be16(out, header->answers);
	add_be16(out, header->authorities);
	add_be16(out, header->additionals);
}

void dns_record_pack(struct buffer *records, const struct dns_record *record)
{
	buffer_pack_u32(records, record->type);
	buffer_pack_u32(records, record->ttl);
	buffer_pack_blob(records, record->data, record->size);
}

bool dns_record_next(struct reader *records, struct dns_record *record)
{
	record->type = (uint16_t)reader_u32(records);
	record->ttl = reader_u32(records);
	record->data = reader_blob(records, &record->size);
	return !records->failed;
}

bool dns_record_address(const struct dns_record *record, struct ip_address *address)
{
	if (record->type == DNS_A && record->size == IPV4_ADDRESS_SIZE)
		*address = ip_from_wire(AF_INET, record->data);
	else if (record->type == DNS_AAAA && record->size == sizeof(*address))
		*address = ip_from_wire(AF_INET6, record->data);
	else
		return false;
	return true;
}

/* HTTPS records stay out on purpose: they would teach clients to encrypt the server name. */
bool dns_type_is_forwarded(uint16_t type)
{
	return type == DNS_A || type == DNS_AAAA || type == DNS_CNAME || type == DNS_MX ||
	       type == DNS_SRV || type == DNS_TXT;
}

const char *dns_type_format(uint16_t type, char text[DNS_TYPE_TEXT_SIZE])
{
	static const struct {
		uint16_t type;
		const char *name;
	} names[] = {
		{ DNS_A, "A" },		{ DNS_NS, "NS" },     { DNS_CNAME, "CNAME" },
		{ DNS_SOA, "SOA" },	{ DNS_PTR, "PTR" },   { DNS_MX, "MX" },
		{ DNS_TXT, "TXT" },	{ DNS_AAAA, "AAAA" }, { DNS_SRV, "SRV" },
		{ DNS_HTTPS, "HTTPS" }, { DNS_ANY, "ANY" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i].type == type)
			return names[i].name;
	snprintf(text, DNS_TYPE_TEXT_SIZE, "TYPE%u", type);
	return text;
}

const char *dns_status_name(enum dns_status status)
{
	if (status == DNS_NOERROR)
		return "NOERROR";
	return status == DNS_NXDOMAIN ? "NXDOMAIN" : "SERVFAIL";
}

int dns_query_parse(const void *bytes, size_t size, struct dns_query *out)
{
	struct message message = message_open(bytes, size);
	struct dns_query query = { .id = message.header.id, .datagram_max = PLAIN_DATAGRAM_MAX };
	const uint8_t *question = message.rest.next;
	struct wire_record extra;
	struct name name;

	name_read(reader_of(NULL, 0), &message.rest, &name);
	query.type = reader_be16(&message.rest);

	uint16_t class = reader_be16(&message.rest);
	if (message.rest.failed || message.header.flags & FLAG_RESPONSE ||
	    message.header.questions != 1)
		return -EBADMSG;

	query.question_size = (uint16_t)(message.rest.next - question);
	memcpy(query.question, question, query.question_size);
	name_to_text(&name, query.name);
	query.recursive = message.header.flags & FLAG_RECURSION_DESIRED;
	query.ordinary = class == CLASS_INTERNET && !(message.header.flags & FLAG_OPCODE) &&
			 hostname_parse(query.name, strlen(query.name), query.name, NULL);

	if (message.header.additionals && record_read(&message, &extra) && extra.type == DNS_OPT) {
		query.extended = true;
		query.datagram_max = MAX(PLAIN_DATAGRAM_MAX, MIN(extra.class, DNS_DATAGRAM_MAX));
	}
	*out = query;
	return 0;
}

static void record_add(struct buffer *out, size_t owner, const struct dns_record *record)
{
	add_be16(out, POINTER | owner);
	add_be16(out, record->type);
	add_be16(out, CLASS_INTERNET);
	add_be32(out, record->ttl);
	add_be16(out, record->size);
	buffer_add(out, record->data, record->size);
}

static void opt_add(struct buffer *out)
{
	buffer_add(out, "", 1);
	add_be16(out, DNS_OPT);
	add_be16(out, DNS_DATAGRAM_MAX);
	add_be32(out, 0);
	add_be16(out, 0);
}

void dns_reply_build(const struct dns_query *query, enum dns_status status, struct reader records,
		     size_t limit, struct buffer *out)
{
	AUTO(buffer_fini) struct buffer answers = { 0 };
	struct header header = {
		.id = query->id,
		.flags = (uint16_t)(FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | status |
				    (query->recursive ? FLAG_RECURSION_DESIRED : 0)),
		.questions = 1,
		.additionals = query->extended,
	};
	size_t start = HEADER_SIZE + query->question_size;
	size_t owner = HEADER_SIZE;
	struct dns_record record;

	while (dns_record_next(&records, &record)) {
		size_t data = start + answers.size + RECORD_HEAD_SIZE;

		if (data + record.size + (query->extended ? OPT_SIZE : 0) > limit ||
		    owner > POINTER_OFFSET_MAX) {
			header.flags |= FLAG_TRUNCATED;
			break;
		}
		record_add(&answers, owner, &record);
		header.answers++;
		if (record.type == DNS_CNAME)
			owner = data;
	}

	header_add(out, &header);
	buffer_add(out, query->question, query->question_size);
	buffer_add(out, answers.data, answers.size);
	if (query->extended)
		opt_add(out);
	out->failed |= answers.failed;
}

void dns_question_build(const struct dns_question *question, struct buffer *out)
{
	struct header header = { question->id, FLAG_RECURSION_DESIRED, .questions = 1 };
	struct name name = name_from_text(question->name);

	header_add(out, &header);
	buffer_add(out, name.bytes, name.size);
	add_be16(out, question->type);
	add_be16(out, CLASS_INTERNET);
}

/* Packs a record, spelling out the name in its data, which also goes to `target`. */
static bool record_keep(struct reader whole, struct wire_record *wire, struct name *target,
			struct buffer *records)
{
	struct dns_record record = { wire->type, wire->ttl, wire->data.next, wire->data.left };
	uint8_t data[SRV_FIXED_SIZE + DNS_NAME_MAX];
	struct ip_address address;

	if (wire->type == DNS_CNAME || wire->type == DNS_MX || wire->type == DNS_SRV) {
		size_t fixed = wire->type == DNS_MX ? MX_FIXED_SIZE : 0;

		if (wire->type == DNS_SRV)
			fixed = SRV_FIXED_SIZE;
		reader_copy(&wire->data, data, fixed);
		name_read(whole, &wire->data, target);
		if (wire->data.failed)
			return false;
		memcpy(data + fixed, target->bytes, target->size);
		record.data = data;
		record.size = fixed + target->size;
	} else if (wire->type != DNS_TXT && !dns_record_address(&record, &address)) {
		return false;
	}
	if (records->size + record.size <= DNS_RECORDS_SIZE_MAX)
		dns_record_pack(records, &record);
	return true;
}

/* Keeps the records of one type that `owner` has: of CNAMEs only one, whose target becomes the
 * owner. Returns their number, or -EBADMSG. */
static int records_collect(struct message message, struct name *owner, uint16_t type,
			   struct buffer *records)
{
	struct wire_record record;
	struct name target;
	int count = 0;

	for (unsigned i = 0; i < message.header.answers; i++) {
		if (!record_read(&message, &record))
			return -EBADMSG;
		if (record.type != type || record.class != CLASS_INTERNET ||
		    !name_equal(&record.owner, owner))
			continue;
		if (!record_keep(message.whole, &record, type == DNS_CNAME ? owner : &target,
				 records))
			return -EBADMSG;
		count++;
		if (type == DNS_CNAME)
			break;
	}
	return count;
}

static int chain_collect(const struct message *message, struct name owner, uint16_t type,
			 struct buffer *records)
{
	for (int links = 0; links < CHAIN_MAX; links++) {
		int count = records_collect(*message, &owner, DNS_CNAME, records);

		if (count == 0 && type != DNS_CNAME)
			return records_collect(*message, &owner, type, records);
		if (count <= 0 || type == DNS_CNAME)
			return count;
	}
	return -ELOOP;
}

int dns_response_parse(const struct dns_question *question, const void *bytes, size_t size,
		       struct buffer *records)
{
	struct message message = message_open(bytes, size);
	struct name asked = name_from_text(question->name);
	int status = message.header.flags & FLAG_STATUS;
	struct name echoed;

	name_read(message.whole, &message.rest, &echoed);
	if (reader_be16(&message.rest) != question->type ||
	    reader_be16(&message.rest) != CLASS_INTERNET || !name_equal(&asked, &echoed) ||
	    message.header.id != question->id || !(message.header.flags & FLAG_RESPONSE) ||
	    message.header.questions != 1)
		return -EBADMSG;
	if (message.header.flags & FLAG_TRUNCATED)
		return -EMSGSIZE;
	if (status != DNS_NOERROR)
		return status == DNS_NXDOMAIN ? DNS_NXDOMAIN : DNS_SERVFAIL;

	AUTO(buffer_fini) struct buffer found = { 0 };
	int result = chain_collect(&message, asked, question->type, &found);
	if (result == -EBADMSG)
		return result;
	if (result < 0 || found.failed)
		return DNS_SERVFAIL;
	buffer_add(records, found.data, found.size);
	return DNS_NOERROR;
}
