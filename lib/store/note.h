/* Notes: what an unpacked image says of its files that the host is not asked to store.
 *
 * Every file of such a tree belongs to whoever unpacked it, who can read it. None is set-user-ID,
 * is a device or has extended attributes. To guests a file is root's and otherwise as it is on the
 * host, unless it has a note. That is a symbolic link beside it, whose target is the note's text.
 * The names of notes begin as those of whiteouts do, so no image has a file of that name.
 * docs/images.md has the format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define NOTE_PREFIX ".wh."
#define NOTE_NAME_SIZE sizeof(NOTE_PREFIX "n0123456789abcdef")
#define NOTE_TEXT_SIZE 64
/* Of the file that holds the extended attributes: a string and a blob each, as buffer.h packs. */
#define NOTE_XATTRS_MAX ((size_t)64 << 10)

struct note {
	uint32_t mode; /* with the type */
	uint32_t uid, gid;
	uint32_t major, minor;
	uint32_t has_xattrs;
};

enum note_part {
	NOTE_STATUS = 'n',
	NOTE_XATTRS = 'x',
};

/* Whether a name in an image's tree is one of these, and no file of the image. */
bool note_is_name(const char *name);

/* Names a part of the note of `file`. The root's note is within the root, as that of "". */
const char *note_name(enum note_part part, const char *file, char name[NOTE_NAME_SIZE]);

const char *note_format(const struct note *note, char text[NOTE_TEXT_SIZE]);

/* Reads the note of a file that has `host_mode`, or fills in what its absence means. */
int note_read(int folder, const char *file, mode_t host_mode, struct note *note);

/* The mode of the host's file. A FIFO stands in for a device. */
mode_t note_host_mode(mode_t mode);
