#include "serve/proxy/tunnel.h"

#include "base/clock.h"
#include "serve/core/life.h"
#include "serve/http/listener.h"

#define PIECE_SIZE (16 * KIB)
#define ENDING_PATIENCE_MS 10000 /* of silence, once one side has closed */

enum {
	SIDE_CLIENT,
	SIDE_GUEST,
	SIDE_COUNT
};

struct side {
	int socket;
	struct buffer unsent; /* what it has sent, and the other has yet to take */
	bool has_ended;
};

struct tunnel {
	struct side sides[SIDE_COUNT];
	struct MHD_UpgradeResponseHandle *handle;
	struct instance *instance;
};

static void tunnel_free(struct tunnel *tunnel)
{
	if (tunnel->handle)
		MHD_upgrade_action(tunnel->handle, MHD_UPGRADE_ACTION_CLOSE);
	close(tunnel->sides[SIDE_GUEST].socket);
	for (size_t i = 0; i < SIDE_COUNT; i++)
		buffer_fini(&tunnel->sides[i].unsent);
	instance_leave(tunnel->instance);
	free(tunnel);
}

/* Does what it can without waiting. Returns false if the tunnel is broken. */
static bool move(struct side *from, const struct side *to)
{
	if (!from->unsent.size && !from->has_ended) {
		void *room = buffer_reserve(&from->unsent, PIECE_SIZE);
		ssize_t size = room ? recv(from->socket, room, PIECE_SIZE, MSG_DONTWAIT) : -1;

		if (size < 0)
			return room && errno == EAGAIN;
		buffer_commit(&from->unsent, size);
		from->has_ended = size == 0;
		if (from->has_ended)
			shutdown(to->socket, SHUT_WR);
	}
	if (!from->unsent.size)
		return true;

	ssize_t size = send(to->socket, from->unsent.data, from->unsent.size, MSG_DONTWAIT);

	if (size > 0)
		buffer_consume(&from->unsent, size);
	return size >= 0 || errno == EAGAIN;
}

/* A socket that has hung up would wake the poll for ever, so one with nothing to do is left out. */
static struct pollfd interest_of(const struct side *side, const struct side *other)
{
	short events = (short)((side->unsent.size || side->has_ended ? 0 : POLLIN) |
			       (other->unsent.size ? POLLOUT : 0));

	return (struct pollfd){ events ? side->socket : -1, events, 0 };
}

/* An idle tunnel may stay for ever, but not one whose client has left or does not read. */
static int patience_of(const struct side *client, const struct side *guest)
{
	if (client->has_ended)
		return ENDING_PATIENCE_MS;
	return guest->unsent.size ? (int)(SILENCE_SECONDS * (NS_PER_SECOND / NS_PER_MS)) : -1;
}

static void *tunnel_main(void *argument)
{
	struct tunnel *tunnel = argument;
	struct side *client = &tunnel->sides[SIDE_CLIENT], *guest = &tunnel->sides[SIDE_GUEST];

	while (move(client, guest) && move(guest, client) && !guest->has_ended) {
		/* The last is for a client that hangs up while the guest does not read. */
		struct pollfd fds[] = { interest_of(client, guest),
					interest_of(guest, client),
					{ client->unsent.size ? client->socket : -1, 0, 0 } };

		if (poll(fds, ARRAY_SIZE(fds), patience_of(client, guest)) == 0 ||
		    fds[SIDE_COUNT].revents)
			break;
	}
	tunnel_free(tunnel);
	return NULL;
}

static void take_over(void *context, const struct upgrade *upgrade)
{
	struct tunnel *tunnel = context;
	struct side *client = &tunnel->sides[SIDE_CLIENT];
	pthread_t thread;

	if (upgrade) {
		tunnel->handle = upgrade->handle;
		client->socket = upgrade->socket;
		buffer_add(&client->unsent, upgrade->early, upgrade->early_size);
	}
	if (upgrade && !client->unsent.failed &&
	    pthread_create(&thread, NULL, tunnel_main, tunnel) == 0)
		pthread_detach(thread);
	else
		tunnel_free(tunnel);
}

int tunnel_open(struct request *request, int *guest, struct buffer *early)
{
	struct tunnel *tunnel = calloc(1, sizeof(*tunnel));

	if (!tunnel)
		return -ENOMEM;
	tunnel->sides[SIDE_GUEST] = (struct side){ .socket = fd_take(guest), .unsent = *early };
	tunnel->instance = TAKE(request->instance);
	*early = (struct buffer){ 0 };
	return answer_upgrade(request, take_over, tunnel);
}
