#include "policy/hostname.h"

#include <string.h>

/* Returns the byte as it is stored, or 0 if no label may hold it. */
static char label_byte(char c)
{
	if (c >= 'A' && c <= 'Z')
		return (char)(c - 'A' + 'a');
	if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_')
		return c;
	return 0;
}

bool hostname_parse(const char *text, size_t length, char name[HOSTNAME_SIZE], size_t *wrong)
{
	char parsed[HOSTNAME_SIZE] = "";
	size_t label = 0;
	size_t at = 0;

	if (length && text[length - 1] == '.')
		length--;
	for (; at < length && at < HOSTNAME_MAX; at++) {
		if (text[at] == '.' && label) {
			parsed[at] = '.';
			label = 0;
			continue;
		}
		parsed[at] = label_byte(text[at]);
		if (!parsed[at] || ++label > HOSTNAME_LABEL_MAX)
			break;
	}
	if (at < length || !label) {
		if (wrong)
			*wrong = at;
		return false;
	}
	memcpy(name, parsed, HOSTNAME_SIZE);
	return true;
}

bool hostname_is_below(const char *name, const char *domain)
{
	size_t length = strlen(name);
	size_t suffix = strlen(domain);

	return length > suffix + 1 && name[length - suffix - 1] == '.' &&
	       strcmp(name + length - suffix, domain) == 0;
}

bool hostname_extends(const char *name, const char *stem)
{
	size_t length = strlen(stem);

	return strchr(stem, '.') && strncmp(name, stem, length) == 0 && name[length] == '.' &&
	       strchr(name + length + 1, '.');
}
