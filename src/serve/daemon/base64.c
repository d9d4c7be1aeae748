#include "serve/daemon/base64.h"

#include "base/auto.h"

#include <openssl/evp.h>

#define ALPHABETS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"

/* A group of so many bytes is so many digits. */
enum {
	GROUP_BYTES = 3,
	GROUP_DIGITS = 4,
};

void base64_add(struct buffer *text, const void *bytes, size_t size)
{
	void *room = buffer_reserve(text, (size / GROUP_BYTES + 1) * GROUP_DIGITS + 1);

	if (room)
		buffer_commit(text, EVP_EncodeBlock(room, bytes, (int)size));
}

int base64_read(struct buffer *bytes, const char *text)
{
	size_t digits = strspn(text, ALPHABETS), padding = strspn(text + digits, "=");
	size_t whole = align_up(digits, GROUP_DIGITS);

	if (text[digits + padding] || digits % GROUP_DIGITS == 1 ||
	    (padding && digits + padding != whole))
		return -EINVAL;

	AUTO(free) unsigned char *standard = malloc(whole + 1);
	void *room = buffer_reserve(bytes, whole + 1);

	if (!standard || !room)
		return -ENOMEM;
	memset(standard, '=', whole);
	for (size_t i = 0; i < digits; i++)
		standard[i] = text[i] == '-' ? '+' : text[i] == '_' ? '/' : text[i];
	if (digits && EVP_DecodeBlock(room, standard, (int)whole) < 0)
		return -EINVAL;
	buffer_commit(bytes, digits * GROUP_BYTES / GROUP_DIGITS);
	return 0;
}
