#include "store/note.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/macro.h"

#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

bool note_is_name(const char *name)
{
	return strncmp(name, NOTE_PREFIX, strlen(NOTE_PREFIX)) == 0;
}

/* The file's own name may leave no room for a prefix. */
const char *note_name(enum note_part part, const char *file, char name[NOTE_NAME_SIZE])
{
	uint64_t hash = FNV_BASIS;

	for (; *file; file++)
		hash = (hash ^ (unsigned char)*file) * FNV_PRIME;
	snprintf(name, NOTE_NAME_SIZE, NOTE_PREFIX "%c%016" PRIx64, part, hash);
	return name;
}

const char *note_format(const struct note *note, char text[NOTE_TEXT_SIZE])
{
	snprintf(text, NOTE_TEXT_SIZE, "%o %u %u %u %u %u", note->mode & (S_IFMT | ALLPERMS),
		 note->uid, note->gid, note->major, note->minor, note->has_xattrs != 0);
	return text;
}

static bool note_parse(char *text, struct note *note)
{
	uint32_t *fields[] = { &note->mode,  &note->uid,   &note->gid,
			       &note->major, &note->minor, &note->has_xattrs };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const char *start = text;
		unsigned long value = strtoul(start, &text, i == 0 ? OCTAL : DECIMAL);

		if (text == start || value >= UINT32_MAX)
			return false;
		*fields[i] = value;
	}
	return !*text;
}

int note_read(int folder, const char *file, mode_t host_mode, struct note *note)
{
	char name[NOTE_NAME_SIZE], text[NOTE_TEXT_SIZE] = "";
	struct note found;

	*note = (struct note){ .mode = host_mode };
	if (readlinkat(folder, note_name(NOTE_STATUS, file, name), text, sizeof(text) - 1) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (!note_parse(text, &found) || (note_host_mode(found.mode) ^ host_mode) & S_IFMT)
		return -EIO;
	*note = found;
	return 0;
}

mode_t note_host_mode(mode_t mode)
{
	if (S_ISCHR(mode) || S_ISBLK(mode))
		return S_IFIFO | S_IRUSR;
	return (mode & ~(S_ISUID | S_ISGID)) | (S_ISDIR(mode) ? S_IRWXU : S_IRUSR);
}
