#include "base/keystore.h"

#include <endian.h>
#include <limits.h>
#include <stdio.h>

#include "base/auto.h"

#define JKS_MAGIC 0xfeedfeed
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

enum {
	JKS_VERSION = 2,
	JKS_TRUSTED_CERTIFICATE = 2,
	JKS_CHECKSUM_SIZE = 20,
	BASE64_BITS = 6,
	DER_INTEGER = 0x02,
	DER_BIT_STRING = 0x03,
	DER_SEQUENCE = 0x30,
	DER_VERSION = 0xa0,
	DER_LENGTH_IN_ONE = 0x81,
	DER_LENGTH_IN_TWO = 0x82,
};

void keystore_fini(struct keystore *store)
{
	buffer_fini(&store->entries);
	store->count = 0;
}

/* Takes one value off the reader, and returns its contents. */
static struct reader der_take(struct reader *reader, uint8_t tag)
{
	bool has_tag = reader_u8(reader) == tag;
	size_t size = reader_u8(reader);

	if (size == DER_LENGTH_IN_ONE)
		size = reader_u8(reader);
	else if (size == DER_LENGTH_IN_TWO)
		size = reader_be16(reader);
	else if (size > INT8_MAX)
		has_tag = false;
	reader->failed |= !has_tag;
	return reader_slice(reader, size);
}

/* The size of the certificate that the bytes start with, or 0. One entry that is none would make
 * Java refuse the whole store. */
static size_t certificate_size(const void *bytes, size_t size)
{
	struct reader rest = reader_of(bytes, size);
	struct reader whole = der_take(&rest, DER_SEQUENCE);
	struct reader signed_part = der_take(&whole, DER_SEQUENCE);
	uint8_t first = reader_u8(&signed_part);

	der_take(&whole, DER_SEQUENCE);
	der_take(&whole, DER_BIT_STRING);
	return whole.failed || whole.left || (first != DER_VERSION && first != DER_INTEGER)
		       ? 0
		       : size - rest.left;
}

static void u32_add(struct buffer *out, uint32_t value)
{
	value = htobe32(value);
	buffer_add(out, &value, sizeof(value));
}

static void text_add(struct buffer *out, const char *text)
{
	uint16_t size = htobe16(strlen(text));

	buffer_add(out, &size, sizeof(size));
	buffer_add_text(out, text);
}

static void certificate_add(struct keystore *store, const char *bytes, size_t size)
{
	struct buffer *out = &store->entries;
	char alias[sizeof("4294967295")];

	if (store->count == KEYSTORE_ENTRIES_MAX ||
	    (out->size && memmem(out->data, out->size, bytes, size)))
		return;
	snprintf(alias, sizeof(alias), "%u", store->count++);
	u32_add(out, JKS_TRUSTED_CERTIFICATE);
	text_add(out, alias);
	buffer_pack_u64(out, 0); /* when it was added */
	text_add(out, "X.509");
	u32_add(out, (uint32_t)size);
	buffer_add(out, bytes, size);
}

/* Up to the padding, or the line that ends the block. */
static void base64_decode(const char *text, struct buffer *out)
{
	unsigned bits = 0, count = 0;

	for (; *text && *text != '=' && *text != '-'; text++) {
		const char *digits = BASE64_DIGITS, *digit = strchr(digits, *text);

		if (!digit)
			continue;
		bits = bits << BASE64_BITS | (unsigned)(digit - digits);
		count += BASE64_BITS;
		if (count >= CHAR_BIT) {
			count -= CHAR_BIT;
			buffer_add(out, &(uint8_t){ (uint8_t)(bits >> count) }, 1);
		}
	}
}

void keystore_add_pem(struct keystore *store, const char *text)
{
	AUTO(buffer_fini) struct buffer der = { 0 };

	for (int found = 0; found < KEYSTORE_ENTRIES_MAX && (text = strstr(text, PEM_BEGIN));
	     found++) {
		text += strlen(PEM_BEGIN);
		buffer_clear(&der);
		base64_decode(text, &der);
		if (der.size && certificate_size(der.data, der.size) == der.size)
			certificate_add(store, der.data, der.size);
	}
}

/* Both formats hold certificates as they are, so there is no need to understand either. */
void keystore_add_store(struct keystore *store, const void *bytes, size_t size, const char *except)
{
	for (size_t at = 0, found = 0; at < size && found < KEYSTORE_ENTRIES_MAX;) {
		const char *here = (const char *)bytes + at;
		size_t length = *here == DER_SEQUENCE ? certificate_size(here, size - at) : 0;

		if (length && !memmem(here, length, except, strlen(except)))
			certificate_add(store, here, length);
		found += length > 0;
		at += length ?: 1;
	}
}

void keystore_write(const struct keystore *store, struct buffer *out)
{
	static const char checksum[JKS_CHECKSUM_SIZE];

	u32_add(out, JKS_MAGIC);
	u32_add(out, JKS_VERSION);
	u32_add(out, store->count);
	buffer_add(out, store->entries.data, store->entries.size);
	buffer_add(out, checksum, sizeof(checksum));
	out->failed |= store->entries.failed;
}
