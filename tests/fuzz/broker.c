/* The input is what a guest and a server send through the broker without TLS, in turns that "@@"
 * divides. A stand-in for the warden refuses every path but "/a". No other may reach the server. */
#include <signal.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/channel.h"
#include "broker/exchange.h"

#define DIVIDER "@@"

enum {
	YIELDS_PER_TURN = 8
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct play {
	const char *bytes;
	size_t size;
	int ends[BROKER_CONNECT_FDS];
	bool has_allowed;
};

/* Returns false once the broker has closed the docket. */
static bool listen_a_while(struct play *play)
{
	static char ignored[HTTP_HEAD_MAX];
	static struct broker_note note;
	ssize_t size;

	fiber_yield();
	while (read(play->ends[BROKER_FD_GUEST], ignored, sizeof(ignored)) > 0)
		continue;
	/* Before any request is allowed, a server gets at most the start of HTTP/2. */
	while ((size = read(play->ends[BROKER_FD_SERVER], ignored, sizeof(ignored))) > 0)
		if (!play->has_allowed &&
		    memmem(ignored, (size_t)size, " HTTP/1", strlen(" HTTP/1")) &&
		    memcmp(ignored, "PRI", strlen("PRI")) != 0 && ignored[0])
			abort();
	while ((size = channel_receive(play->ends[BROKER_FD_DOCKET], &note, sizeof(note), NULL,
				       MSG_DONTWAIT)) > 0) {
		bool allows = !note.inquiry.doubt && strcmp(note.inquiry.path, "/a") == 0;
		const struct broker_ruling ruling = { allows ? 0 : HTTP_CODE_FORBIDDEN, true,
						      "no" };

		if (size != sizeof(note))
			continue;
		play->has_allowed |= allows;
		channel_send(play->ends[BROKER_FD_DOCKET], &ruling, sizeof(ruling), NULL, 0, 0);
	}
	return size == -EAGAIN;
}

static void play_run(void *argument)
{
	struct play *play = argument;

	for (int side = BROKER_FD_GUEST; play->size;
	     side = side == BROKER_FD_GUEST ? BROKER_FD_SERVER : BROKER_FD_GUEST) {
		const char *end = memmem(play->bytes, play->size, DIVIDER, strlen(DIVIDER));
		size_t size = end ? (size_t)(end - play->bytes) : play->size;

		send(play->ends[side], play->bytes, size, 0);
		size += end ? strlen(DIVIDER) : 0;
		play->bytes += size;
		play->size -= size;
		for (int i = 0; i < YIELDS_PER_TURN; i++)
			listen_a_while(play);
	}
	shutdown(play->ends[BROKER_FD_GUEST], SHUT_RDWR);
	shutdown(play->ends[BROKER_FD_SERVER], SHUT_RDWR);
	while (listen_a_while(play))
		continue;
	loop_stop();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct broker broker;
	static bool has_loop;
	struct play play = { (const char *)data, .size = size };
	int theirs[BROKER_CONNECT_FDS], pair[2];

	if (!has_loop && (signal(SIGPIPE, SIG_IGN) == SIG_ERR || loop_init() < 0))
		abort();
	has_loop = true;
	for (int i = 0; i < BROKER_CONNECT_FDS; i++) {
		if (socketpair(AF_UNIX,
			       (i == BROKER_FD_DOCKET ? SOCK_SEQPACKET : SOCK_STREAM) |
				       SOCK_NONBLOCK,
			       0, pair) < 0)
			abort();
		play.ends[i] = pair[0];
		theirs[i] = pair[1];
	}
	exchange_start(&broker, &(struct broker_target){ .port = PORT_HTTP, .is_plain = true },
		       theirs);
	if (fiber_start(play_run, &play))
		loop_run();
	for (int i = 0; i < BROKER_CONNECT_FDS; i++)
		close(play.ends[i]);
	return 0;
}
