/*
 * The warden's end of the dockets (protocol/broker.h): it judges each request that the broker has
 * read, by the rules as they are at that moment, and records it.
 *
 * A request that was let through stays *pending* until the broker says how it ended. So it is
 * recorded even if the broker dies, and is cut if its rule is revoked. A docket lasts as long as
 * the broker keeps its end, which may be longer than the guest's stream.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "protocol/audit.h"
#include "protocol/broker.h"
#include "relay/relay_core.h"

enum {
	NOTES_PER_TURN = 16,
	PENDING_MAX = 8192,
	SUBJECT_SIZE = 160,
};

struct docket {
	struct list link;
	struct watch watch;
	int socket;
	int server; /* the broker's connection, held so as to cut it */
	uint64_t stream;
	struct ip_endpoint peer;
	struct broker_target target;
	struct requester requester;
	struct list pending;
};

struct pending {
	struct list link;
	struct broker_note note;
	bool is_strict, is_cut;
	char rule[VERDICT_TEXT_SIZE];
};

static struct list dockets = LIST_INIT(dockets);
static size_t pending_count;

static void record(const struct docket *docket, const struct broker_note *note, bool denied,
		   const char *rule)
{
	const struct requester *requester = &docket->requester;
	const struct inquiry *inquiry = &note->inquiry;
	uint32_t overrides =
		inquiry->methods & ~method_parse(inquiry->method, strlen(inquiry->method));
	char address[IP_TEXT_SIZE], methods[METHODS_TEXT_SIZE];

	audit_http(&(struct audit_http){
		.container = requester->container[0] ? requester->container : NULL,
		.exec = requester->exec,
		.call = requester->call[0] ? requester->call : NULL,
		.pid = requester->pid,
		.method = inquiry->method,
		.override = overrides ? methods_format(overrides, methods) : NULL,
		.host = inquiry->host,
		.address = ip_format(&docket->peer.address, address),
		.port = docket->peer.port,
		.path = inquiry->path,
		.status = (unsigned)note->outcome.status,
		.bytes_sent = note->outcome.sent,
		.bytes_received = note->outcome.received,
		.denied = denied,
		.rule = rule,
	});
}

static void pending_finish(struct docket *docket, struct pending *pending)
{
	record(docket, &pending->note, pending->is_cut,
	       pending->is_cut ? "its rule was revoked" : pending->rule);
	list_remove(&pending->link);
	pending_count--;
	free(pending);
}

static bool pending_add(struct docket *docket, const struct broker_note *note,
			const struct verdict *verdict, bool is_strict)
{
	struct pending *pending = pending_count < PENDING_MAX ? calloc(1, sizeof(*pending)) : NULL;

	if (!pending)
		return false;
	pending->note = *note;
	pending->is_strict = is_strict;
	verdict_format(verdict, pending->rule);
	list_append(&docket->pending, &pending->link);
	pending_count++;
	return true;
}

static void outcome_arrived(struct docket *docket, const struct broker_outcome *outcome)
{
	list_for_each(struct pending, pending, &docket->pending, link) {
		if (pending->note.outcome.number == outcome->number) {
			pending->note.outcome = *outcome;
			pending_finish(docket, pending);
			return;
		}
	}
}

static void subject_format(const struct docket *docket, const struct inquiry *inquiry,
			   char text[SUBJECT_SIZE])
{
	AUTO(buffer_fini) struct buffer whole = { 0 };
	char address[IP_TEXT_SIZE];

	buffer_printf(&whole, "%s %s", inquiry->method[0] ? inquiry->method : "a request to",
		      inquiry->host[0] ? inquiry->host : ip_format(&docket->peer.address, address));
	if (docket->peer.port != PORT_HTTP && docket->peer.port != PORT_HTTPS)
		buffer_printf(&whole, ":%u", docket->peer.port);
	buffer_add_text(&whole, inquiry->path);
	snprintf(text, SUBJECT_SIZE, "%s", whole.data ?: "");
	relay_printable(text);
}

/* Tells the guest, the log, the summary of the run, and the sentry for the result of a call. */
static void refuse(const struct docket *docket, struct broker_note *note,
		   const struct inquiry_verdict *found, struct broker_ruling *ruling)
{
	const struct verdict *verdict = &found->verdict;
	char subject[SUBJECT_SIZE], cause[VERDICT_TEXT_SIZE], spelled[RULE_TEXT_SIZE];
	AUTO(buffer_fini) struct buffer advice = { 0 };
	AUTO(buffer_fini) struct buffer message = { 0 };
	struct rule rule;
	bool has_fix = !found->fault && verdict->cause != VERDICT_DENIED &&
		       inquiry_suggest(&relay.view.host, &docket->peer.address, docket->peer.port,
				       &note->inquiry, &rule);

	subject_format(docket, &note->inquiry, subject);
	snprintf(cause, sizeof(cause), "%s",
		 found->fault ?: verdict_format(verdict, (char[VERDICT_TEXT_SIZE]){ 0 }));
	if (has_fix)
		buffer_printf(&advice, "--allow '%s'%s", rule_format(&rule, spelled),
			      verdict->narrowed ? " for this exec" : "");
	else
		buffer_printf(&advice, verdict->cause == VERDICT_DENIED ? "the rule --%s" : "%s",
			      cause);

	const char *words = advice.data ?: "";
	ruling->status =
		ruling->is_strict || !found->fault ? HTTP_CODE_FORBIDDEN : HTTP_CODE_BAD_GATEWAY;
	snprintf(ruling->reason, sizeof(ruling->reason), "%s is refused: %s%s", subject,
		 has_fix ? "no rule allows it; add " : "", words);
	note->outcome.status = ruling->status;
	record(docket, note, true, cause);
	relay_note_refusal(subject, words, has_fix);

	buffer_pack_string(&message, subject);
	buffer_pack_string(&message, words);
	if (docket->requester.call[0] && !message.failed &&
	    !relay_channel_is_congested(&relay.channel))
		relay_tell(&(struct relay_header){ .kind = RELAY_REQUEST_REFUSED,
						   .id = docket->stream,
						   .value = has_fix },
			   message.data, message.size, -1);
}

static void inquiry_arrived(struct docket *docket, struct broker_note *note)
{
	struct inquiry *inquiry = &note->inquiry;

	inquiry->method[sizeof(inquiry->method) - 1] = '\0';
	inquiry->host[sizeof(inquiry->host) - 1] = '\0';
	inquiry->path[sizeof(inquiry->path) - 1] = '\0';

	struct inquiry_verdict found = requester_check(&docket->requester, &docket->peer, inquiry);
	/* Without TLS, nothing but its Host keeps a request from a judged site at the same address.
	 */
	struct broker_ruling ruling = { .is_strict = found.verdict.is_judged ||
						     docket->target.is_plain };

	if (verdict_allows(&found.verdict) && ruling.is_strict && inquiry->doubt)
		found = inquiry_refuse_doubt(inquiry);
	if (verdict_allows(&found.verdict) &&
	    !pending_add(docket, note, &found.verdict, ruling.is_strict))
		found = (struct inquiry_verdict){ { .cause = VERDICT_NO_RULE },
						  "too many requests are under way" };
	if (!verdict_allows(&found.verdict))
		refuse(docket, note, &found, &ruling);
	else if (docket->target.is_plain)
		relay_stream_note_name(docket->stream, inquiry->host);
	else
		relay_secrets_renew(docket->target.host, docket->target.port);
	if (channel_send(docket->socket, &ruling, sizeof(ruling), NULL, 0, MSG_DONTWAIT) < 0)
		shutdown(docket->socket, SHUT_WR);
}

static void docket_free(struct docket *docket)
{
	list_for_each_safe(struct pending, pending, &docket->pending, link)
		pending_finish(docket, pending);
	watch_remove(&docket->watch);
	fd_close(&docket->socket);
	fd_close(&docket->server);
	requester_fini(&docket->requester);
	list_remove(&docket->link);
	free(docket);
}

static void docket_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct docket *docket = container_of(watch, struct docket, watch);
	struct broker_note note;

	for (int turn = 0; turn < NOTES_PER_TURN; turn++) {
		ssize_t size =
			channel_receive(docket->socket, &note, sizeof(note), NULL, MSG_DONTWAIT);

		if (size == sizeof(note)) {
			inquiry_arrived(docket, &note);
		} else if (size == sizeof(note.outcome)) {
			outcome_arrived(docket, &note.outcome);
		} else {
			if (size != -EAGAIN)
				docket_free(docket);
			return;
		}
	}
}

int docket_open(uint64_t stream, int server, const struct ip_endpoint *peer,
		const struct broker_target *target, struct requester *requester)
{
	struct docket *docket = calloc(1, sizeof(*docket));
	int pair[2];

	if (!docket || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
		free(docket);
		return -ENOBUFS;
	}

	AUTO(close) int theirs = pair[1];
	*docket = (struct docket){ .socket = pair[0],
				   .server = fcntl(server, F_DUPFD_CLOEXEC, 0),
				   .stream = stream,
				   .peer = *peer,
				   .target = *target,
				   .requester = *requester };
	*requester = (struct requester){ 0 };
	list_init(&docket->pending);
	list_append(&dockets, &docket->link);
	if (docket->server >= 0 &&
	    watch_add(&docket->watch, docket->socket, EPOLLIN, docket_ready) == 0)
		return fd_take(&theirs);
	docket_free(docket);
	return -ENOBUFS;
}

/* What a request has sent since its head, as over a WebSocket, rests on the same rule. */
void dockets_cut_revoked(void)
{
	list_for_each(struct docket, docket, &dockets, link) {
		bool cuts = false;

		list_for_each(struct pending, pending, &docket->pending, link) {
			struct inquiry_verdict found = requester_check(
				&docket->requester, &docket->peer, &pending->note.inquiry);

			/* One that was not handled strictly may have become a tunnel for others. */
			pending->is_cut |= !verdict_allows(&found.verdict) ||
					   (found.verdict.is_judged && !pending->is_strict);
			cuts |= pending->is_cut;
		}
		if (cuts) {
			socket_sever(docket->server);
			relay_stream_cut(docket->stream);
		}
	}
}

bool dockets_are_open(void)
{
	return !list_is_empty(&dockets);
}

void dockets_close(void)
{
	list_for_each_safe(struct docket, docket, &dockets, link)
		docket_free(docket);
}
