/* Drives the packet link with any order of frames, guest calls and pauses. Whatever the peer does,
 * the guest must read the right bytes, we must send the right bytes, and nothing may be left once
 * the sockets have closed and time has passed. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/charge.h"
#include "tests/unit/packet_rig.h"

enum step {
	STEP_FRAME,
	STEP_PACKET,
	STEP_FRAGMENT,
	STEP_SEGMENT,
	STEP_WRITE,
	STEP_READ,
	STEP_SHUTDOWN,
	STEP_PAUSE,
	STEP_COUNT,
};

#define LONG_PAUSE (NS_PER_SECOND * 60 * 5)
#define PAUSES_TO_EXPIRE 96
#define END_OF_TIME (INT64_MAX / 4 * 3)

static int64_t now = NS_PER_SECOND;

/* The netstack's time is ours to move. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = ns_to_timespec(now += NS_PER_US);
	return 0;
}

static void pause_for(int64_t time)
{
	now += time;
	timers_fire();

	/* A retransmission timer that fires late puts itself off for a moment. */
	now += 2 * NS_PER_MS;
	timers_fire();
}

static void check_output(void)
{
	struct segment segment;

	while (capture_segment(&segment))
		for (size_t i = 0; i < segment.data.left; i++)
			if (segment.data.next[i] != pattern(segment.sequence + i))
				abort();
}

/* Aims near where the connection stands. */
static void send_segment(struct reader input)
{
	const struct connection *connection = rig_connection();
	uint8_t blocks = reader_u8(&input) % 4;
	struct script script = { .flags = reader_u8(&input) ^ TH_ACK };

	script.sequence = (int16_t)reader_be16(&input);
	script.ack = (int16_t)reader_be16(&input);
	script.window = ~reader_be16(&input);
	script.size = reader_be16(&input) / 8;
	if (connection && connection->state != TCP_SYN_SENT) {
		script.sequence += (int32_t)(connection->receive.next - PEER_FIRST);
		script.ack += (int32_t)(connection->send.unacked - guest_first);
		script.ack += connection->state == TCP_SYN_RECV;
	}
	if (script.flags & TH_SYN)
		script.sequence = -1;
	for (; blocks > 0; blocks--) {
		int32_t start = script.ack + reader_be16(&input);

		script_sack(&script, start, start + reader_be16(&input));
	}
	if (script.options_size == 0) {
		script.options_size = align_down(MIN(input.left, sizeof(script.options)), 4);
		reader_copy(&input, script.options, script.options_size);
	}
	inject_segment(script);
}

static void send_packet(enum step step, struct reader input)
{
	static const uint16_t ethertypes[] = { ETH_P_IP, ETH_P_IPV6, ETH_P_ARP };
	uint8_t choice = reader_u8(&input);
	uint8_t protocol = reader_u8(&input);
	struct slice slice = { 0 };

	if (step == STEP_FRAME) {
		inject_frame(ethertypes[choice % ARRAY_SIZE(ethertypes)], input.next, input.left);
		return;
	}
	if (step == STEP_FRAGMENT)
		slice = (struct slice){ choice / 4, (size_t)reader_be16(&input) / 8 * 8, 0, true,
					choice & 2 };
	slice.size = input.left;

	/* TCP that does not keep to the pattern stays away from the connection that we check. */
	inject_slice((choice & 1) && protocol != IPPROTO_TCP, protocol, slice, input.next);
}

static void take_step(struct socket *socket, enum step step, struct reader input)
{
	if (socket->listening)
		socket = list_last(&socket->arrivals, struct socket, arrival_link) ?: socket;

	if (step == STEP_SEGMENT)
		send_segment(input);
	else if (step == STEP_WRITE)
		rig_write(socket, reader_be16(&input));
	else if (step == STEP_READ)
		rig_read(socket, reader_be16(&input));
	else if (step == STEP_SHUTDOWN)
		socket->ops->shutdown(socket, SOCKET_SHUT_SEND);
	else if (step == STEP_PAUSE)
		pause_for(reader_be16(&input) * NS_PER_MS);
	else
		send_packet(step, input);
	check_output();
}

static struct socket *open_stream(uint8_t manner)
{
	struct socket *socket;

	if (manner & 1) {
		socket = rig_bind(stream_socket_new(AF_INET));
		socket_listen(socket, NULL, 1);
	} else {
		socket = rig_connect(peer_v4);
		if (!(manner & 2))
			rig_answer(manner & 4);
	}
	socket->options.keepalive = manner & 8;
	socket->options.receive_buffer = manner & 16 ? 4096 : 0;
	stream_configure(socket);
	check_output();
	return socket;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of(data, size);
	struct file file = { 0 };

	if (!rig_interface)
		rig_start();

	struct socket *stream = open_stream(reader_u8(&input));
	struct socket *udp = rig_bind(datagram_socket_new(AF_INET6, SOCK_DGRAM, IPPROTO_UDP));

	while (input.left >= 2) {
		enum step step = reader_u8(&input) % STEP_COUNT;
		size_t length = reader_u8(&input);

		take_step(stream, step, reader_slice(&input, MIN(length, input.left)));
	}

	stream->file = &file;
	socket_close(stream);
	socket_close(udp);
	pause_for(LONG_PAUSE);
	for (int i = 0; i < PAUSES_TO_EXPIRE && (rig_connection() || netstack_count_unsent()); i++)
		pause_for(LONG_PAUSE);
	check_output();
	if (rig_connection() || netstack_count_unsent())
		abort();
	if (now > END_OF_TIME) {
		fputs("Done: the clock has run for two centuries, and would overflow\n", stderr);
		_exit(0);
	}
	return 0;
}
