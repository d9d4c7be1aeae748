/* TCP on the packet link (RFC 9293), shared by the tcp_*.c files.
 *
 * A connection carries one flow. The flow's `send` ring starts at the oldest unacknowledged byte,
 * so it is the retransmission queue too; bytes that arrive early wait in their place beyond the end
 * of its `receive` ring. A connection has no flow before a passive open completes, nor in
 * TIME-WAIT.
 *
 *	tcp.c		the table of connections, opening and closing
 *	tcp_segment.c	the header and its options (RFC 7323, RFC 2018)
 *	tcp_input.c	the state machine, with the checks of RFC 5961
 *	tcp_receive.c	arriving data, our window, when to acknowledge
 *	tcp_output.c	what to send next
 *	tcp_recovery.c	what is in flight, and what was lost (RACK, RFC 8985)
 *	tcp_reordering.c	what was only late (RFC 2883, RFC 3708)
 *	tcp_timer.c	retransmission (RFC 6298), probes, keepalive
 *	tcp_cubic.c	congestion control (RFC 9438)
 */
#pragma once

#include <netinet/tcp.h>

#include "base/hash.h"
#include "base/timer.h"
#include "net/link/packet.h"

#define TCP_SACK_BLOCKS_MAX 4
#define TCP_EARLY_RANGES_MAX 32
#define TCP_TIMESTAMP_SPACE 12

#define TCP_TIMEOUT_MAX (120 * NS_PER_SECOND)

/* Lets us offer 8 MiB. */
#define TCP_OUR_WINDOW_SHIFT 7

struct sequence_range {
	uint32_t start, end;
};

struct segment {
	struct ip_endpoint local, remote;
	uint32_t sequence, ack;
	uint8_t flags;
	uint16_t window;

	uint16_t mss; /* 0: no such option */
	bool has_window_shift, sack_permitted, has_timestamp;
	uint8_t window_shift;
	uint32_t timestamp, timestamp_echo;
	size_t sack_count;
	struct sequence_range sacks[TCP_SACK_BLOCKS_MAX];

	struct reader data; /* of a received segment */
};

/* A run of sequence numbers that left together, and has not been acknowledged. */
struct transmission {
	struct list member;
	uint32_t start, end;
	int64_t sent_at;
	uint64_t order;
	bool repeated, sacked, lost;
};

struct tcp_sender {
	uint32_t unacked, next;
	uint32_t window, window_sequence; /* the peer's, and the segment that last set it */
	uint8_t window_shift;
	uint16_t peer_mss;
	size_t mss; /* payload of a full segment */
	uint32_t small_end; /* of the last segment that was not full */
	bool fin_sent;
	int64_t corked_until;
	int64_t restarted_at; /* the congestion window, after idleness */
};

struct tcp_receiver {
	uint32_t next, edge; /* the window that we have offered */
	uint32_t acked; /* what the peer has been told of `next` */
	uint8_t window_shift;
	uint32_t timestamp;
	int64_t timestamp_at;
	bool fin_seen;
	uint32_t fin_sequence;
	size_t early_count;
	struct sequence_range early[TCP_EARLY_RANGES_MAX]; /* the latest first */
};

struct tcp_cubic {
	size_t window, threshold;
	bool limiting; /* the window has held data back */
	double peak, reno_window; /* in segments */
	double seconds_to_peak;
	double credit;
	int64_t epoch;
};

/* What it takes to learn that data was only late, and to make up for the mistake. */
struct tcp_reordering {
	unsigned widenings; /* of the time that late data is given */
	unsigned calm; /* recoveries since the last needless repeat */
	uint32_t start; /* of what the latest recovery may have repeated */
	size_t unrefuted; /* bytes that it repeated, and that are not known to have been needless */
	struct tcp_cubic before; /* it began */
};

struct tcp_recovery {
	struct list flight; /* transmissions, by sequence number */
	size_t count;
	size_t sacked_bytes, lost_bytes;
	uint64_t sent_order, delivered_order;
	int64_t latest_rtt, smoothed_rtt, rtt_variance, least_rtt;
	int64_t sent_at, progress_at, reorder_at;
	unsigned timeouts, probes, duplicate_acks;
	unsigned backoff; /* earlier timeouts, which count until a round trip is measured */
	bool recovering;
	bool reprieved; /* the timer fired late, and has been put off once */
	uint32_t recovery_end;
	uint32_t retransmissions;
};

struct connection {
	struct hash_link link;
	struct list unattached; /* while it has no flow */
	struct ip_endpoint local, remote;
	int state; /* TCP_ESTABLISHED and its kin */
	struct flow *flow;
	bool orphan; /* the socket has gone */
	bool timestamps, sack, scaled;
	int soft_error; /* to report in place of a timeout */
	int64_t heard_at, challenged_at;
	unsigned unanswered; /* window or keepalive probes */

	struct tcp_sender send;
	struct tcp_receiver receive;
	struct tcp_recovery recovery;
	struct tcp_reordering reordering;
	struct tcp_cubic cubic;
	struct timer retransmit_timer, ack_timer, idle_timer, pace_timer;
};

static inline bool sequence_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline bool sequence_after(uint32_t a, uint32_t b)
{
	return sequence_before(b, a);
}

static inline bool tcp_is_opening(const struct connection *connection)
{
	return connection->state == TCP_SYN_SENT || connection->state == TCP_SYN_RECV;
}

struct connection *tcp_find(const struct ip_endpoint *local, const struct ip_endpoint *remote);

/* Returns a connection in `state` with fresh sequence numbers, or NULL. */
struct connection *tcp_new(const struct ip_endpoint *local, const struct ip_endpoint *remote,
			   int state);

/* Whether there is room for one more half-open connection. */
bool tcp_takes_syn(void);

/* Completes an opening. Returns the error of link_accept(), leaving the connection as it was. */
int tcp_establish(struct connection *connection);

void tcp_enter_time_wait(struct connection *connection);

/* Both free the connection and tell the guest; the second tells the peer too. */
void tcp_drop(struct connection *connection, int error);
void tcp_reset(struct connection *connection, int error);

void tcp_update_mss(struct connection *connection);

bool segment_parse(const struct packet *packet, struct segment *segment);

/* `payload` may be NULL. The host cuts it into segments of `mss`. */
void segment_send(const struct segment *segment, const struct iovec *payload, size_t mss);

/* Takes in the data and the FIN of an acceptable segment. Returns false if nobody will read. */
bool tcp_receive(struct connection *connection, const struct segment *segment);

/* Moves the window's edge on if it can, and returns the window. */
uint32_t tcp_offer_window(struct connection *connection);

/* Tells the peer of new room, if that is worth a segment. */
void tcp_update_window(struct connection *connection);

/* Milliseconds from a random origin, which hides the host's uptime. */
uint32_t tcp_timestamp_now(void);

void tcp_send_syn(struct connection *connection);
void tcp_send_ack(struct connection *connection);
void tcp_send_control(struct connection *connection, uint8_t flags, uint32_t sequence);

/* Sends what the windows allow. */
void tcp_output(struct connection *connection);

/* Whatever the windows say, send again the first lost segment, or the last one in flight. */
void tcp_resend_first(struct connection *connection);
void tcp_resend_last(struct connection *connection);

/* Bytes that the guest has written and that have never left. */
size_t tcp_unsent(const struct connection *connection);

/* Looks at the output and the window again at `deadline`. */
void tcp_pace(struct connection *connection, int64_t deadline);

/* Notes that the next `size` sequence numbers are leaving. False if no more can be tracked. */
bool recovery_track(struct connection *connection, size_t size);
void recovery_note_resend(struct connection *connection, struct transmission *transmission);

/* Cuts a transmission in two at `sequence`, and returns the second part, or NULL. */
struct transmission *recovery_split(struct connection *connection,
				    struct transmission *transmission, uint32_t sequence);
struct transmission *recovery_first_lost(struct connection *connection);

/* Bytes that are thought to be in the network. */
size_t recovery_pipe(const struct connection *connection);

/* Takes in a segment's acknowledgement and SACK blocks, and moves `send.unacked`. */
void recovery_acknowledge(struct connection *connection, const struct segment *segment,
			  bool duplicate);
void recovery_detect_loss(struct connection *connection);
void recovery_lose_all(struct connection *connection);
void recovery_sample_rtt(struct tcp_recovery *recovery, int64_t rtt);
void recovery_fini(struct tcp_recovery *recovery);

/* Call before the congestion window is reduced for a loss. */
void reordering_begin_recovery(struct connection *connection);

/* Looks for the peer's report of a duplicate, and may give the congestion window back. */
void reordering_acknowledge(struct connection *connection, const struct segment *segment);

/* How much longer than a round trip data may take before it counts as lost. */
int64_t reordering_allowance(const struct connection *connection);

int64_t tcp_timeout(const struct connection *connection);

/* Each works out its timer's deadline from the connection's state. */
void tcp_arm_retransmit(struct connection *connection);
void tcp_arm_idle(struct connection *connection);

void cubic_init(struct tcp_cubic *cubic, size_t mss);
void cubic_grow(struct tcp_cubic *cubic, size_t acknowledged, size_t mss, int64_t rtt);
void cubic_reduce(struct tcp_cubic *cubic, size_t mss);

/* Halves the window for each timeout that a connection has been idle (RFC 5681, section 4.1). */
void cubic_restart(struct tcp_cubic *cubic, size_t mss, int64_t timeouts);
