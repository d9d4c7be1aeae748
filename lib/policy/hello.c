#include "policy/hello.h"

#include <errno.h>

enum {
	HANDSHAKE_CLIENT_HELLO = 1,
	RECORD_SIZE_MAX = 16384,
	/* The first byte of the length of the largest hello that servers take. */
	LENGTH_TOP_MAX = 2,
	SSL2_LENGTH_MARK = 0x8000,
	VERSION_AND_RANDOM_SIZE = 34,
	EXTENSION_SERVER_NAME = 0,
};

long hello_size(const void *bytes, size_t size)
{
	struct reader reader = reader_of(bytes, size);
	uint32_t header = reader_be32(&reader);
	uint32_t length = header & 0xffffff;
	uint8_t major = reader_u8(&reader);

	if (reader.failed)
		return 0;
	if (header >> 24 != HANDSHAKE_CLIENT_HELLO || major != TLS_VERSION_MAJOR ||
	    length < VERSION_AND_RANDOM_SIZE || length > HELLO_SIZE_MAX - HELLO_HEADER_SIZE)
		return -EBADMSG;
	return HELLO_HEADER_SIZE + length;
}

static struct reader vector8(struct reader *reader)
{
	return reader_slice(reader, reader_u8(reader));
}

static struct reader vector16(struct reader *reader)
{
	return reader_slice(reader, reader_be16(reader));
}

static bool server_name_parse(struct reader extension, struct reader *name)
{
	struct reader list = vector16(&extension);

	reader_u8(&list); /* the kind of name, of which only one was ever defined */
	*name = vector16(&list);
	return !name->failed && name->left && !list.left && !extension.left;
}

bool hello_server_name(const void *bytes, size_t size, struct reader *name)
{
	struct reader hello = reader_of(bytes, size);
	struct reader found = reader_of(NULL, 0);

	reader_take(&hello, HELLO_HEADER_SIZE + VERSION_AND_RANDOM_SIZE);
	vector8(&hello); /* session id */
	vector16(&hello); /* cipher suites */
	vector8(&hello); /* compression methods */

	struct reader extensions = hello.left ? vector16(&hello) : reader_of(NULL, 0);
	while (extensions.left && !extensions.failed) {
		uint16_t type = reader_be16(&extensions);
		struct reader extension = vector16(&extensions);

		if (type == EXTENSION_SERVER_NAME &&
		    (found.left || !server_name_parse(extension, &found)))
			return false;
	}
	if (hello.failed || hello.left || extensions.failed)
		return false;
	*name = found;
	return true;
}

/* The length of the record, if the bytes begin one that begins a ClientHello; else 0. */
static size_t hello_record_length(const uint8_t *bytes, bool any_version)
{
	size_t length = (size_t)bytes[3] << 8 | bytes[4];

	return bytes[0] == TLS_RECORD_HANDSHAKE && (bytes[1] == TLS_VERSION_MAJOR || any_version) &&
			       length <= RECORD_SIZE_MAX &&
			       bytes[TLS_RECORD_HEADER_SIZE] == HANDSHAKE_CLIENT_HELLO
		       ? length
		       : 0;
}

size_t hello_opening_size(const uint8_t window[static HELLO_WINDOW_SIZE], bool any_version)
{
	const uint8_t *end = window + HELLO_WINDOW_SIZE;
	const size_t least = TLS_RECORD_HEADER_SIZE + 1;

	if (hello_record_length(end - least, any_version) == 1)
		return least;
	/* One more byte, where the record has it, makes a match by chance rare enough. */
	if (hello_record_length(end - least - 1, any_version) > 1 && end[-1] <= LENGTH_TOP_MAX)
		return least + 1;
	return 0;
}

bool hello_is_ssl2(const uint8_t window[static HELLO_WINDOW_SIZE])
{
	struct reader header = reader_of(window, HELLO_WINDOW_SIZE);
	size_t stated = reader_be16(&header);
	size_t length = header.left;

	if (reader_u8(&header) != HANDSHAKE_CLIENT_HELLO ||
	    reader_be16(&header) >> 8 != TLS_VERSION_MAJOR)
		return false;
	/* The cipher suites, the session id and the challenge. */
	while (header.left)
		length += reader_be16(&header);
	return length < SSL2_LENGTH_MARK && stated == (SSL2_LENGTH_MARK | length);
}
