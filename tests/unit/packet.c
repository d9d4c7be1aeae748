/* The packet link, against a scripted peer. */
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

#include "kernel/charge.h"
#include "net/tunable.h"
#include "packet_rig.h"
#include "unit.h"

#define LONG_AGO (NS_PER_SECOND * 60 * 60 * 3)

static struct segment next_segment(void)
{
	struct segment segment;

	ck_assert(capture_segment(&segment));
	for (size_t i = 0; i < segment.data.left; i++)
		ck_assert(segment.data.next[i] == pattern(segment.sequence + i));
	return segment;
}

#define expect(wanted_flags, wanted_sequence, wanted_size)                \
	({                                                                \
		struct segment got = next_segment();                      \
		ck_assert_int_eq(got.flags & ~TH_PUSH, wanted_flags);     \
		ck_assert_int_eq((int32_t)got.sequence, wanted_sequence); \
		ck_assert_int_eq(got.data.left, wanted_size);             \
		got;                                                      \
	})

#define expect_silence() ck_assert(!capture(&(struct packet){ 0 }))

static struct socket *established(bool sack)
{
	rig_start();

	struct socket *socket = rig_connect(peer_v4);
	rig_answer(sack);
	expect(TH_ACK, 0, 0);
	return socket;
}

static void acknowledge(int32_t ack, uint16_t window)
{
	inject_segment((struct script){ TH_ACK, 0, ack, .window = window });
}

/* Fires a timer as though the connection had been quiet for hours. */
static void let_time_pass(struct timer *timer)
{
	struct connection *connection = rig_connection();

	ck_assert(timer->armed);
	connection->recovery.sent_at -= LONG_AGO;
	connection->recovery.progress_at -= LONG_AGO;
	connection->heard_at -= LONG_AGO;
	list_for_each(struct transmission, each, &connection->recovery.flight, member)
		each->sent_at -= LONG_AGO;
	timer_cancel(timer);
	timer->deadline = NO_DEADLINE; /* so that it is never late */
	timer->fire(timer);
}

UNIT_TEST(a_syn_offers_our_options_and_is_repeated_until_it_times_out)
{
	rig_start();

	struct socket *socket = rig_connect(peer_v4);
	struct segment syn = expect(TH_SYN, -1, 0);

	ck_assert(syn.mss == 1460 && syn.has_window_shift && syn.sack_permitted &&
		  syn.has_timestamp);
	for (int i = 0; i < 6; i++) {
		let_time_pass(&rig_connection()->retransmit_timer);
		expect(TH_SYN, -1, 0);
	}
	let_time_pass(&rig_connection()->retransmit_timer);
	ck_assert_int_eq(socket->error, -ETIMEDOUT);
	ck_assert_ptr_null(rig_connection());
}

UNIT_TEST(a_peer_in_time_wait_is_reset_and_asked_again_at_once)
{
	rig_start();
	rig_connect(peer_v4);
	expect(TH_SYN, -1, 0);
	acknowledge(777, UINT16_MAX);
	expect(TH_RST, 777, 0);
	expect(TH_SYN, -1, 0);
	acknowledge(777, UINT16_MAX);
	expect(TH_RST, 777, 0);
	expect_silence();
}

UNIT_TEST(a_closed_port_resets_and_a_listener_accepts)
{
	rig_start();
	inject_segment((struct script){ TH_SYN, .sequence = -1 });
	ck_assert_int_eq(expect(TH_RST | TH_ACK, 0, 0).ack, 0);

	struct socket *listener = rig_bind(stream_socket_new(AF_INET6));
	socket_listen(listener, NULL, 1);
	inject_segment((struct script){ TH_SYN, .sequence = -1 });
	ck_assert(!expect(TH_SYN | TH_ACK, -1, 0).has_timestamp);
	inject_segment((struct script){ TH_ACK, 0, .ack = 5 });
	expect(TH_RST, 5, 0);
	ck_assert_int_eq(listener->arrival_count, 0);
	inject_segment((struct script){ TH_ACK, .size = 10 });
	ck_assert_int_eq(rig_read(list_first(&listener->arrivals, struct socket, arrival_link), 99),
			 10);
}

UNIT_TEST(early_data_is_reported_and_then_read_in_order)
{
	struct socket *socket = established(true);

	inject_segment((struct script){ TH_ACK | TH_FIN, 6000, .size = 1000 });
	expect(TH_ACK, 0, 0);
	inject_segment((struct script){ TH_ACK, 2000, .size = 1000 });

	struct segment ack = expect(TH_ACK, 0, 0);
	ck_assert_int_eq(ack.sack_count, 2);
	ck_assert_uint_eq(ack.sacks[0].start, PEER_FIRST + 2000);
	ck_assert_uint_eq(ack.sacks[1].end, PEER_FIRST + 7000);
	ck_assert_int_eq(rig_read(socket, 9999), -EAGAIN);

	inject_segment((struct script){ TH_ACK, 0, .size = 6500 });
	ck_assert_int_eq(expect(TH_ACK, 0, 0).ack, 7001);
	ck_assert_int_eq(rig_read(socket, 9999), 7000);
	ck_assert_int_eq(rig_read(socket, 9999), 0);
}

UNIT_TEST(only_the_hole_is_sent_again)
{
	struct socket *socket = established(true);
	struct script ack = { TH_ACK, 0, 1000, .window = UINT16_MAX };

	rig_write(socket, 8000);
	expect(TH_ACK, 0, 8000);
	script_sack(&ack, 2000, 8000);
	inject_segment(ack);
	list_first(&rig_connection()->recovery.flight, struct transmission, member)->sent_at -=
		LONG_AGO;
	inject_segment(ack);
	expect(TH_ACK, 1000, 1000);
	expect_silence();
	ck_assert_int_eq(rig_connection()->cubic.window, 7000);
}

UNIT_TEST(a_needless_repeat_gives_the_window_back_and_teaches_patience)
{
	struct script ack = { TH_ACK, 0, 0, .window = UINT16_MAX };
	struct script twice = { TH_ACK, 0, 8000, .window = UINT16_MAX };

	rig_write(established(true), 8000);
	script_sack(&ack, 1000, 8000);
	inject_segment(ack);
	list_first(&rig_connection()->recovery.flight, struct transmission, member)->sent_at -=
		LONG_AGO;
	inject_segment(ack);
	acknowledge(8000, UINT16_MAX);
	ck_assert_int_eq(rig_connection()->cubic.window, 7000);
	script_sack(&twice, 0, 1000);
	inject_segment(twice);
	ck_assert_int_eq(rig_connection()->cubic.window, 10000);
	ck_assert_int_eq(rig_connection()->reordering.widenings, 1);
}

UNIT_TEST(without_sack_three_duplicates_mean_loss)
{
	rig_write(established(false), 8000);
	expect(TH_ACK, 0, 8000);
	acknowledge(0, UINT16_MAX);
	acknowledge(0, UINT16_MAX);
	expect_silence();
	acknowledge(0, UINT16_MAX);
	expect(TH_ACK, 0, 1000);
	acknowledge(3000, UINT16_MAX);
	expect(TH_ACK, 3000, 1000);
}

UNIT_TEST(a_timeout_starts_again_from_one_segment)
{
	rig_write(established(true), 30000);
	expect(TH_ACK, 0, 10000);
	let_time_pass(&rig_connection()->retransmit_timer);
	expect(TH_ACK, 0, 1000);
	expect_silence();
	acknowledge(1000, UINT16_MAX);
	expect(TH_ACK, 1000, 2000);
}

/* The sentry was kept from running, and the acknowledgement is among the frames not yet read. */
UNIT_TEST(a_timer_that_fires_late_lets_waiting_frames_be_read_first)
{
	rig_write(established(true), 100);
	expect(TH_ACK, 0, 100);

	struct connection *connection = rig_connection();
	struct timer *timer = &connection->retransmit_timer;

	connection->recovery.sent_at -= LONG_AGO;
	connection->recovery.progress_at -= LONG_AGO;
	timer_cancel(timer);
	timer->deadline = clock_now() - NS_PER_SECOND;
	timer->fire(timer);
	expect_silence();
	ck_assert(timer->armed);
	acknowledge(100, UINT16_MAX);
	ck_assert_uint_eq(connection->recovery.retransmissions, 0);
}

UNIT_TEST(a_longer_timeout_is_kept_until_a_round_trip_is_measured)
{
	struct socket *socket = established(true);
	int64_t usual = tcp_timeout(rig_connection());

	rig_write(socket, 100);
	let_time_pass(&rig_connection()->retransmit_timer);
	acknowledge(100, UINT16_MAX);
	ck_assert_int_eq(tcp_timeout(rig_connection()), 2 * usual);
	rig_write(socket, 100);
	acknowledge(200, UINT16_MAX);
	ck_assert_int_eq(rig_connection()->recovery.backoff, 0);
}

UNIT_TEST(an_echoed_timestamp_measures_a_repeated_segment)
{
	struct socket *socket = established(true);
	uint32_t stamps[] = { 0, htonl(tcp_timestamp_now() - 8000) };
	struct script ack = { TH_ACK,
			      0,
			      100,
			      UINT16_MAX,
			      .options = { TCPOPT_TIMESTAMP, TCPOLEN_TIMESTAMP },
			      .options_size = TCP_TIMESTAMP_SPACE };

	rig_connection()->timestamps = true;
	rig_write(socket, 100);
	let_time_pass(&rig_connection()->retransmit_timer);
	memcpy(ack.options + 2, stamps, sizeof(stamps));
	inject_segment(ack);
	ck_assert_int_ge(rig_connection()->recovery.latest_rtt, 8 * NS_PER_SECOND);
	ck_assert_int_eq(rig_connection()->recovery.backoff, 0);
}

static struct socket *with_user_timeout(int milliseconds)
{
	struct socket *socket = established(true);

	stream_of(socket)->options.flow.user_timeout_ms = milliseconds;
	stream_configure(socket);
	return socket;
}

UNIT_TEST(a_user_timeout_does_not_wait_for_the_next_retry)
{
	struct socket *socket = with_user_timeout(1);
	struct connection *connection = rig_connection();

	rig_write(socket, 100);
	let_time_pass(&connection->retransmit_timer);
	ck_assert_int_eq(socket->error, 0);
	ck_assert_int_eq(connection->retransmit_timer.deadline,
			 connection->recovery.progress_at + NS_PER_MS);
	let_time_pass(&connection->retransmit_timer);
	ck_assert_int_eq(socket->error, -ETIMEDOUT);
}

UNIT_TEST(a_user_timeout_counts_from_the_first_window_probe)
{
	struct socket *socket = with_user_timeout(600000);

	acknowledge(0, 0);
	rig_write(socket, 100);
	let_time_pass(&rig_connection()->retransmit_timer);
	ck_assert_int_eq(socket->error, 0);
	ck_assert_int_gt(rig_connection()->recovery.progress_at, clock_now() - LONG_AGO);
}

UNIT_TEST(a_user_timeout_replaces_the_count_of_keepalives)
{
	struct socket *socket = with_user_timeout(1000);

	socket->options.keepalive = 1;
	stream_configure(socket);
	let_time_pass(&rig_connection()->idle_timer);
	expect(TH_ACK, -1, 0);
	let_time_pass(&rig_connection()->idle_timer);
	ck_assert_int_eq(socket->error, -ETIMEDOUT);
}

UNIT_TEST(a_connect_avoids_the_port_of_a_connection_that_is_still_ending)
{
	struct socket_address peer = rig_address(peer_v4, PEER_PORT);
	struct socket *socket = established(true);

	socket->file = &(struct file){ 0 };
	socket_close(socket);
	tunables.local_ports[0] = GUEST_PORT;
	tunables.local_ports[1] = GUEST_PORT + 1;
	for (int i = 0; i < 32; i++) {
		socket = &stream_socket_new(AF_INET)->socket;
		ck_assert_int_eq(socket->ops->connect(socket, NULL, &peer, true), -EINPROGRESS);
		socket_close(socket);
	}
}

UNIT_TEST(a_writer_waits_while_much_is_unsent)
{
	tunables.unsent_low_water = 4 * PEER_MSS;

	struct socket *socket = established(true);
	ck_assert_int_eq(rig_write(socket, 20 * PEER_MSS), 20 * PEER_MSS);
	ck_assert_int_eq(rig_write(socket, 1), -EAGAIN);
	ck_assert(!(socket->ops->poll(socket) & POLLOUT));
	acknowledge(10 * PEER_MSS, UINT16_MAX);
	ck_assert(socket->ops->poll(socket) & POLLOUT);
	ck_assert_int_eq(rig_write(socket, 1), 1);
}

static size_t window_after_idleness(unsigned slow_start)
{
	struct socket *socket = established(true);
	struct connection *connection = rig_connection();

	tunables.slow_start_after_idle = slow_start;
	connection->cubic.window = 80 * PEER_MSS;
	connection->recovery.sent_at = clock_now() - LONG_AGO;
	connection->send.restarted_at = connection->recovery.sent_at;
	rig_write(socket, 1);
	return connection->cubic.window / PEER_MSS;
}

UNIT_TEST(an_idle_connection_starts_slowly_again)
{
	ck_assert_uint_eq(window_after_idleness(1), 10);
}

UNIT_TEST(an_idle_connection_can_keep_its_window)
{
	ck_assert_uint_eq(window_after_idleness(0), 80);
}

UNIT_TEST(without_cookies_half_open_connections_are_limited)
{
	const struct ip_endpoint local = { guest_v4, GUEST_PORT };
	struct connection *first =
		tcp_new(&local, &(struct ip_endpoint){ peer_v4, 1 }, TCP_SYN_RECV);

	tunables.syn_backlog = 1;
	ck_assert(tcp_takes_syn());
	tunables.syn_cookies = 0;
	ck_assert(!tcp_takes_syn());
	tcp_drop(first, 0);
	ck_assert(tcp_takes_syn());
}

UNIT_TEST(small_writes_wait_for_one_another)
{
	struct socket *socket = established(true);

	rig_write(socket, 1);
	rig_write(socket, 1);
	rig_write(socket, 1);
	expect(TH_ACK, 0, 1);
	expect_silence();
	acknowledge(1, UINT16_MAX);
	expect(TH_ACK, 1, 2);
}

UNIT_TEST(a_closed_window_is_probed_for_as_long_as_the_peer_answers)
{
	struct socket *socket = established(true);

	acknowledge(0, 0);
	rig_write(socket, 500);
	for (int i = 0; i < 40; i++) {
		expect_silence();
		let_time_pass(&rig_connection()->retransmit_timer);
		expect(TH_ACK, -1, 0);
		acknowledge(0, 0);
	}
	acknowledge(0, 300);
	expect(TH_ACK, 0, 300);
	ck_assert_int_eq(rig_connection()->recovery.timeouts, 0);
}

UNIT_TEST(a_peer_cannot_send_past_our_window)
{
	rig_start();

	struct socket *socket = rig_connect(peer_v4);
	socket->options.receive_buffer = 4000;
	stream_configure(socket);
	rig_answer(true);
	ck_assert_int_eq(expect(TH_ACK, 0, 0).window, 4000);
	inject_segment((struct script){ TH_ACK, .size = 9000 });
	ck_assert_int_eq(expect(TH_ACK, 0, 0).window, 0);
	ck_assert_int_eq(rig_read(socket, 9000), 4000);
	ck_assert_int_eq(expect(TH_ACK, 0, 0).window, 4000);
}

UNIT_TEST(a_low_water_mark_can_be_reached_when_buffers_are_kept_short)
{
	struct socket *socket = established(true);
	struct ring crowd = { 0 };

	ck_assert_int_eq(ring_reserve(&crowd, 64 * MIB), 0);
	socket->options.receive_low_water = MIB;
	inject_segment((struct script){ TH_ACK, .size = 60000 });
	ck_assert(stream_poll(socket) & POLLIN);
	ring_fini(&crowd);
	ck_assert(!(stream_poll(socket) & POLLIN));
}

UNIT_TEST(keepalive_gives_up_on_a_silent_peer)
{
	struct socket *socket = established(true);

	socket->options.keepalive = 1;
	stream_configure(socket);
	for (int i = 0; i < 9; i++) {
		let_time_pass(&rig_connection()->idle_timer);
		expect(TH_ACK, -1, 0);
	}
	let_time_pass(&rig_connection()->idle_timer);
	expect(TH_RST | TH_ACK, 0, 0);
	ck_assert_int_eq(socket->error, -ETIMEDOUT);
}

UNIT_TEST(only_an_exact_reset_counts)
{
	struct socket *socket = established(true);

	inject_segment((struct script){ TH_RST, .sequence = 1 });
	expect(TH_ACK, 0, 0);
	inject_segment((struct script){ TH_SYN, .sequence = 1 });
	ck_assert_int_eq(socket->error, 0);
	inject_segment((struct script){ TH_RST, .sequence = 0 });
	ck_assert_int_eq(rig_read(socket, 1), -ECONNRESET);
}

UNIT_TEST(an_orderly_close_leaves_nothing_behind)
{
	struct ring warm = { 0 }; /* leaves the spare block that would count against us */

	ring_append(&warm, "", 1);
	ring_fini(&warm);

	size_t before = charge_total();
	struct socket *socket = established(true);

	socket->file = &(struct file){ 0 };
	rig_write(socket, 100);
	socket_close(socket);
	expect(TH_ACK, 0, 100);
	expect(TH_ACK | TH_FIN, 100, 0);
	ck_assert(netstack_count_unsent());
	acknowledge(101, UINT16_MAX);
	ck_assert(!netstack_count_unsent());
	ck_assert_int_eq(rig_connection()->state, TCP_FIN_WAIT2);
	inject_segment((struct script){ TH_ACK | TH_FIN, 0, .ack = 101 });
	ck_assert_int_eq(expect(TH_ACK, 101, 0).ack, 1);
	ck_assert_int_eq(rig_connection()->state, TCP_TIME_WAIT);
	let_time_pass(&rig_connection()->idle_timer);
	ck_assert_int_eq(charge_total(), before);
}

UNIT_TEST(a_smaller_path_mtu_shrinks_segments)
{
	struct {
		struct icmphdr header;
		uint8_t quoted[28];
	} error = { { ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, .un.frag.mtu = htons(640) }, { 0 } };
	struct packet sent;

	rig_write(established(true), 900);
	ck_assert(capture(&sent));
	memcpy(error.quoted, sent.whole.next, sizeof(error.quoted));
	inject_slice(true, IPPROTO_ICMP, (struct slice){ .size = sizeof(error) }, &error);
	expect(TH_ACK, 0, 900);
	ck_assert_int_eq(rig_connection()->send.mss, 600);
}

UNIT_TEST(fragments_are_joined_in_any_order_unless_they_overlap)
{
	struct {
		struct udphdr header;
		uint8_t data[32];
	} udp = { { .dest = htons(GUEST_PORT), .len = htons(sizeof(udp)) }, "in three pieces" };
	const uint8_t *bytes = (const uint8_t *)&udp;
	char text[64];

	rig_start();

	struct socket *socket = rig_bind(datagram_socket_new(AF_INET, SOCK_DGRAM, IPPROTO_UDP));
	inject_slice(true, IPPROTO_UDP, (struct slice){ 1, 32, 8, true, false }, bytes + 32);
	inject_slice(true, IPPROTO_UDP, (struct slice){ 1, 0, 16, true, true }, bytes);
	inject_slice(true, IPPROTO_UDP, (struct slice){ 1, 0, 16, true, true }, bytes);
	inject_slice(true, IPPROTO_UDP, (struct slice){ 1, 16, 16, true, true }, bytes + 16);
	ck_assert_int_eq(rig_transfer(socket->ops->receive, socket, text, sizeof(text)), 32);
	ck_assert_str_eq(text, "in three pieces");

	inject_slice(true, IPPROTO_UDP, (struct slice){ 2, 0, 24, true, true }, bytes);
	inject_slice(true, IPPROTO_UDP, (struct slice){ 2, 16, 24, true, false }, bytes + 16);
	ck_assert_int_eq(socket->parcel_count, 0);
	ck_assert_int_eq(packet_counters.reassembly_failed, 1);
}

UNIT_TEST(malformed_packets_are_counted_and_dropped)
{
	rig_start();
	inject_frame(ETH_P_IP, "\x45short", 6);
	inject_frame(ETH_P_IPV6, "\x60short", 6);
	inject_slice(true, IPPROTO_UDP, (struct slice){ .size = 8 }, "\0\1\0\1\xff\xff\0\0");
	inject_segment(
		(struct script){ TH_SYN, .options = { TCPOPT_MAXSEG, 9 }, .options_size = 4 });
	ck_assert_int_eq(packet_counters.ip_malformed, 2);
	ck_assert_int_eq(packet_counters.udp_malformed, 1);
	ck_assert_int_eq(packet_counters.tcp_malformed, 1);
	expect_silence();
}

UNIT_TEST(the_wire_cannot_reach_loopback)
{
	struct outgoing spoofed = { peer_v4, ipv4_loopback, .protocol = IPPROTO_UDP };
	uint8_t header[FRAME_HEADERS_MAX];

	rig_start();
	inject_frame(ETH_P_IP, header, ipv4_build(header, &spoofed, &(struct slice){ 0 }));
	spoofed = (struct outgoing){ ipv4_loopback, guest_v4, .protocol = IPPROTO_UDP };
	inject_frame(ETH_P_IP, header, ipv4_build(header, &spoofed, &(struct slice){ 0 }));
	ck_assert_int_eq(packet_counters.ip_not_ours, 2);
}

UNIT_TEST(a_frame_waits_for_its_neighbour)
{
	struct ip_address stranger = IPV4_ADDRESS(192, 0, 2, 77);
	struct packet packet;

	rig_start();
	rig_connect(stranger);
	ck_assert_int_eq(capture(&packet), ETH_P_ARP);
	expect_silence();
	neighbour_learn(rig_interface, &stranger, (uint8_t[ETH_ALEN]){ 6 }, false);
	expect(TH_SYN, -1, 0);
}
