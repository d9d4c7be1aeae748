#include "serve/key.h"

#include "base/auto.h"
#include "base/hostfile.h"
#include "serve/core/token.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Some versions of the SDK take no key of another form. */
#define KEY_PREFIX "e2b_"
#define KEY_DIGITS 40
#define KEY_SIZE_MIN 8
#define KEY_SIZE_MAX KIB

static int key_make(const char *path, struct error *error)
{
	char digits[KEY_DIGITS + 1];
	char line[sizeof(KEY_PREFIX) + sizeof(digits)];
	int result = token_make(digits, sizeof(digits), error);

	snprintf(line, sizeof(line), KEY_PREFIX "%s\n", result == 0 ? digits : "");
	return result ?: hostfile_replace_for_good(path, line, S_IRUSR | S_IWUSR);
}

int key_obtain(const char *path, char **key, struct error *error)
{
	AUTO(free) char *text = NULL;
	size_t size = 0, length = 0;
	int result = hostfile_read(path, KEY_SIZE_MAX, &text, &size);

	if (result == -ENOENT)
		result = key_make(path, error) ?: hostfile_read(path, KEY_SIZE_MAX, &text, &size);
	if (result < 0)
		return error_wrap(error, result, "the key file %s", path);
	while (isgraph((unsigned char)text[length]))
		length++;
	if (length < KEY_SIZE_MIN || length + strspn(text + length, " \r\n") != size)
		return error_raise(error, ERROR_INVALID,
				   "the key file %s must hold one word of at least %d characters",
				   path, KEY_SIZE_MIN);
	text[length] = '\0';
	*key = TAKE(text);
	return 0;
}
