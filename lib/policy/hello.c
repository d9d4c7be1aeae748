#include "policy/hello.h"

#include <errno.h>

enum {
	HANDSHAKE_CLIENT_HELLO = 1,
	VERSION_MAJOR = 3,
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
	if (header >> 24 != HANDSHAKE_CLIENT_HELLO || major != VERSION_MAJOR ||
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
