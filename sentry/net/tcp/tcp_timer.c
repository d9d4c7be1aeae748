/* The two long timers of a connection. Neither remembers why it was armed: its deadline is worked
 * out from the connection's state, both to arm it and when it fires. So a deadline that has only
 * moved later costs nothing. */
#include <errno.h>

#include "net/tcp/tcp.h"
#include "net/tunable.h"

#define TIMEOUT_INITIAL NS_PER_SECOND
#define TIMEOUT_MARGIN_MIN (200 * NS_PER_MS)
#define VARIANCE_FACTOR 4
#define BACKOFF_MAX 10U

/* Linux's defaults. */
#define RETRIES 15
#define SYN_ACK_RETRIES 5
#define TIME_WAIT_TIME (60 * NS_PER_SECOND)
#define ORPHAN_PATIENCE (60 * NS_PER_SECOND)

#define LATENESS NS_PER_MS
#define TAIL_PROBES 3
#define PROBE_MARGIN (2 * NS_PER_MS)
#define DELAYED_ACK_ALLOWANCE (50 * NS_PER_MS)

int64_t tcp_timeout(const struct connection *connection)
{
	const struct tcp_recovery *recovery = &connection->recovery;
	unsigned doublings = MIN(recovery->backoff + recovery->timeouts, BACKOFF_MAX);
	int64_t timeout = TIMEOUT_INITIAL;

	if (recovery->smoothed_rtt)
		timeout = recovery->smoothed_rtt +
			  MAX(VARIANCE_FACTOR * recovery->rtt_variance, TIMEOUT_MARGIN_MIN);
	return MIN(MIN(timeout, TCP_TIMEOUT_MAX) << doublings, TCP_TIMEOUT_MAX);
}

static bool is_in_flight(const struct connection *connection)
{
	return connection->send.unacked != connection->send.next;
}

/* With nothing in flight, this is when to ask whether a closed window has opened. */
static int64_t timeout_deadline(const struct connection *connection)
{
	const struct tcp_recovery *recovery = &connection->recovery;
	const struct transmission *oldest =
		list_first(&recovery->flight, struct transmission, member);

	if (oldest)
		return MAX(oldest->sent_at, recovery->progress_at) + tcp_timeout(connection);
	if (!is_in_flight(connection) && tcp_unsent(connection) == 0)
		return NO_DEADLINE;
	if (!is_in_flight(connection) && connection->send.window > 0)
		return clock_now() + TIMEOUT_INITIAL;
	return recovery->sent_at + tcp_timeout(connection);
}

/* A tail loss probe draws an ACK long before the timeout would. */
static int64_t probe_deadline(const struct connection *connection)
{
	const struct tcp_recovery *recovery = &connection->recovery;
	size_t pipe = recovery_pipe(connection);
	int64_t wait = 2 * recovery->smoothed_rtt + PROBE_MARGIN;

	if (!connection->sack || tcp_is_opening(connection) || pipe == 0 ||
	    recovery->timeouts > 0 || recovery->backoff > 0 || recovery->probes >= TAIL_PROBES ||
	    recovery->smoothed_rtt == 0)
		return NO_DEADLINE;
	if (pipe <= connection->send.mss && !recovery->recovering)
		wait += DELAYED_ACK_ALLOWANCE;
	return MAX(recovery->sent_at, recovery->progress_at) + (wait << recovery->probes);
}

/* TCP_USER_TIMEOUT takes the place of every count of retries, once there has been one. */
static int64_t user_deadline(const struct connection *connection)
{
	const struct flow *flow = connection->flow;

	if (!flow || !flow->options.user_timeout_ms || connection->recovery.timeouts == 0)
		return NO_DEADLINE;
	return connection->recovery.progress_at + flow->options.user_timeout_ms * NS_PER_MS;
}

static bool is_out_of_retries(const struct connection *connection)
{
	const struct flow *flow = connection->flow;
	unsigned timeouts = connection->recovery.timeouts;

	if (!flow)
		return timeouts >= SYN_ACK_RETRIES;
	if (flow->options.user_timeout_ms)
		return false;
	if (tcp_is_opening(connection))
		return timeouts >= (unsigned)flow->options.syn_retries;

	/* A peer that answers with a closed window may keep us waiting for ever. */
	return (connection->send.window == 0 ? connection->unanswered : timeouts) >= RETRIES;
}

static void send_probe(struct connection *connection)
{
	connection->unanswered++;
	tcp_send_control(connection, TH_ACK, connection->send.unacked - 1);
}

static void time_out(struct connection *connection, int64_t now)
{
	struct tcp_recovery *recovery = &connection->recovery;

	recovery->timeouts++;
	recovery->sent_at = now;
	if (tcp_is_opening(connection)) {
		tcp_send_syn(connection);
	} else if (!is_in_flight(connection)) {
		if (recovery->timeouts == 1)
			recovery->progress_at = now;
		send_probe(connection);
	} else {
		if (!recovery->recovering) {
			reordering_begin_recovery(connection);
			cubic_reduce(&connection->cubic, connection->send.mss);
		}
		connection->cubic.window = connection->send.mss;
		connection->unanswered++;
		recovery_lose_all(connection);
		tcp_resend_first(connection);
	}
}

static void retransmit_fired(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, retransmit_timer);
	struct tcp_recovery *recovery = &connection->recovery;
	int64_t now = clock_now();

	/* If the sentry was kept from running, the answer may be among the frames not yet read. */
	recovery->reprieved = !recovery->reprieved && now - timer->deadline > LATENESS;
	if (recovery->reprieved) {
		timer_arm(timer, now + LATENESS, retransmit_fired);
		return;
	}

	bool timed_out = now >= timeout_deadline(connection);
	if (now >= user_deadline(connection) || (timed_out && is_out_of_retries(connection))) {
		tcp_drop(connection, connection->soft_error ?: -ETIMEDOUT);
		return;
	}
	if (timed_out) {
		time_out(connection, now);
	} else if (recovery->reorder_at && now >= recovery->reorder_at) {
		recovery_detect_loss(connection);
	} else if (now >= probe_deadline(connection)) {
		recovery->probes++;
		tcp_resend_last(connection);
	}
	tcp_output(connection);
	tcp_arm_retransmit(connection);
}

void tcp_arm_retransmit(struct connection *connection)
{
	struct timer *timer = &connection->retransmit_timer;
	int64_t timeout = MIN(timeout_deadline(connection), user_deadline(connection));
	int64_t probe = connection->recovery.reorder_at ?: probe_deadline(connection);
	int64_t deadline = MIN(timeout, probe);

	if (!timer->armed || deadline == NO_DEADLINE ||
	    (deadline < timer->deadline && !connection->recovery.reprieved))
		timer_arm(timer, deadline, retransmit_fired);
	connection->recovery.reprieved &= timer->armed;
}

static int64_t idle_deadline(const struct connection *connection)
{
	if (connection->state == TCP_TIME_WAIT)
		return connection->heard_at + TIME_WAIT_TIME;
	if (connection->orphan)
		return connection->recovery.progress_at +
		       (connection->state == TCP_FIN_WAIT2 ? tunables.fin_timeout * NS_PER_SECOND
							   : ORPHAN_PATIENCE);
	if (tcp_is_opening(connection) || !connection->flow->options.keepalive)
		return NO_DEADLINE;

	const struct flow_options *options = &connection->flow->options;
	int64_t seconds = options->keepalive_idle +
			  (int64_t)connection->unanswered * options->keepalive_interval;

	/* While there is something to send, the other timer watches the peer. */
	if (timeout_deadline(connection) != NO_DEADLINE)
		return clock_now() + options->keepalive_idle * NS_PER_SECOND;
	return connection->heard_at + seconds * NS_PER_SECOND;
}

static bool is_out_of_keepalives(const struct connection *connection)
{
	const struct flow_options *options = &connection->flow->options;

	if (!options->user_timeout_ms)
		return connection->unanswered >= (unsigned)options->keepalive_count;
	return connection->unanswered > 0 &&
	       clock_now() - connection->heard_at >= options->user_timeout_ms * NS_PER_MS;
}

static void idle_fired(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, idle_timer);

	if (clock_now() < idle_deadline(connection)) {
		tcp_arm_idle(connection);
	} else if (connection->state == TCP_TIME_WAIT) {
		tcp_drop(connection, 0);
	} else if (connection->orphan || is_out_of_keepalives(connection)) {
		tcp_reset(connection, connection->soft_error ?: -ETIMEDOUT);
	} else {
		send_probe(connection);
		tcp_arm_idle(connection);
	}
}

void tcp_arm_idle(struct connection *connection)
{
	timer_arm(&connection->idle_timer, idle_deadline(connection), idle_fired);
}
