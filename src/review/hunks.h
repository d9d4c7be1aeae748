/* The differences between two versions of a file. picket-diff works them out with libgit2, so that
 * neither that library nor a guest's bytes run with the user's rights.
 *
 * It reads a request and both versions from its standard input, which is a socket, and answers
 * there with a reply and its text. */
#pragma once

#include "base/buffer.h"
#include "base/subprocess.h"

#define HUNKS_FILE_MAX (128 * MIB)
#define HUNKS_ID_SIZE 41

struct hunks_request {
	uint64_t old_size, new_size;
};

struct hunks_reply {
	uint64_t size; /* of the text: hunks, or a binary patch. 0 if the two are the same. */
	char old_id[HUNKS_ID_SIZE], new_id[HUNKS_ID_SIZE]; /* git's names for them */
	uint8_t is_binary, has_failed;
};

struct hunks_maker {
	struct subprocess child;
	int socket;
};

#define HUNKS_MAKER_INIT     \
	{                    \
		.socket = -1 \
	}

/* Starts the program at the first call. */
int hunks_make(struct hunks_maker *maker, const struct buffer *old, const struct buffer *new,
	       struct hunks_reply *reply, struct buffer *text, struct error *error);
void hunks_maker_fini_auto(struct hunks_maker *maker);

/* For both ends. The first gives -EPIPE if there are not so many. */
int hunks_receive(int socket, void *bytes, size_t size);
int hunks_receive_text(int socket, struct buffer *text, size_t size);
