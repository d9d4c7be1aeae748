/* The mount data of a tmpfs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/macro.h"
#include "fs/tmpfs/tmpfs.h"

#define PERCENT 100
#define BITS_PER_SUFFIX 10

static int parse_number(const char *text, int base, uint64_t most, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, base);
	return errno || end == text || *end || text[0] == '-' || *value > most ? -EINVAL : 0;
}

/* A count with a suffix from k to e, or a percentage of `whole`. Zero means no limit. */
static int parse_amount(char *text, uint64_t whole, uint64_t *value)
{
	static const char suffixes[] = "kKmMgGtTpPeE%";
	char *last = text + strlen(text) - (text[0] != '\0');
	const char *suffix = *last ? strchr(suffixes, *last) : NULL;
	uint64_t unit = 1;

	if (suffix) {
		unit = *suffix == '%'
			       ? MAX(whole / PERCENT, 1)
			       : UINT64_C(1) << (((suffix - suffixes) / 2 + 1) * BITS_PER_SUFFIX);
		*last = '\0';
	}

	int result = parse_number(text, DECIMAL, INT64_MAX / unit, value);
	*value = *value ? *value * unit : align_down(INT64_MAX, PAGE_SIZE);
	return result;
}

static int parse_option(const char *key, char *text, uint64_t memory, struct tmpfs_options *options)
{
	uint64_t value = 0;
	int result = 0;

	if (strcmp(key, "size") == 0) {
		result = parse_amount(text, memory, &value);
		options->size = align_up(value, PAGE_SIZE);
		options->quota = NULL;
	} else if (strcmp(key, "nr_blocks") == 0) {
		result = parse_amount(text, memory / PAGE_SIZE, &value);
		options->size = MIN(value, INT64_MAX / PAGE_SIZE) * PAGE_SIZE;
		options->quota = NULL;
	} else if (strcmp(key, "nr_inodes") == 0) {
		result = parse_amount(text, memory / PAGE_SIZE, &options->inodes);
	} else if (strcmp(key, "mode") == 0) {
		result = parse_number(text, OCTAL, ALLPERMS, &value);
		options->mode = value;
	} else if (strcmp(key, "uid") == 0 || strcmp(key, "gid") == 0) {
		result = parse_number(text, DECIMAL, UINT32_MAX - 1, &value);
		*(key[0] == 'u' ? &options->uid : &options->gid) = value;
	}
	return result;
}

int tmpfs_parse_options(const char *data, uint64_t memory, struct tmpfs_options *options)
{
	AUTO(free) char *copy = strdup(data ? data : "");
	struct tmpfs_options parsed = *options;

	if (!copy)
		return -ENOMEM;
	for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
		const char *key = strsep(&value, "=");

		if (value && parse_option(key, value, memory, &parsed) < 0)
			return -EINVAL;
	}
	*options = parsed;
	return 0;
}
