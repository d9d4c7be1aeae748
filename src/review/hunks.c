#include "review/hunks.h"

#include <sys/socket.h>

#include "base/auto.h"
#include "base/part.h"
#include "review/parts.h"

#define PROGRAM "picket-diff"

/* Both versions, in lines of one byte, each with its sign. */
#define TEXT_MAX (4 * HUNKS_FILE_MAX + MIB)

int hunks_receive(int socket, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = read(socket, (char *)bytes + done, size - done);

		if (count == 0 || (count < 0 && errno != EINTR))
			return -EPIPE;
		done += MAX(count, 0);
	}
	return 0;
}

int hunks_receive_text(int socket, struct buffer *text, size_t size)
{
	buffer_clear(text);

	void *room = size <= TEXT_MAX ? buffer_reserve(text, size) : NULL;
	int result = room ? hunks_receive(socket, room, size) : -ENOMEM;

	if (result == 0)
		buffer_commit(text, size);
	return result;
}

static int start(struct hunks_maker *maker, struct error *error)
{
	char path[PATH_MAX];
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");
	maker->socket = ends[0];

	AUTO(close) int theirs = ends[1];
	struct subprocess_command command = { path, (char *[]){ PROGRAM, NULL },
					      .fds = { theirs, -1, -1 }, .fd_count = 3 };
	return part_path(PROGRAM, path, error) ?: subprocess_start(&maker->child, &command, error);
}

int hunks_make(struct hunks_maker *maker, const struct buffer *old, const struct buffer *new,
	       struct hunks_reply *reply, struct buffer *text, struct error *error)
{
	struct hunks_request request = { old->size, new->size };
	int result = maker->socket < 0 ? start(maker, error) : 0;

	if (result < 0)
		return result;
	result = review_send(maker->socket, &request, sizeof(request));
	result = result ?: review_send(maker->socket, old->data, old->size);
	result = result ?: review_send(maker->socket, new->data, new->size);
	result = result ?: hunks_receive(maker->socket, reply, sizeof(*reply));
	result = result ?: hunks_receive_text(maker->socket, text, reply->size);
	reply->old_id[HUNKS_ID_SIZE - 1] = reply->new_id[HUNKS_ID_SIZE - 1] = '\0';
	return result < 0 ? error_wrap(error, result, PROGRAM " has failed") : 0;
}

void hunks_maker_fini_auto(struct hunks_maker *maker)
{
	fd_close(&maker->socket);
	subprocess_end(&maker->child);
}
