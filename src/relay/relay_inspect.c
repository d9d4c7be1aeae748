/* What the warden makes of a stream's first bytes: whether the names in them are allowed, and
 * whether the broker must take the server's place. */
#include <stdio.h>

#include "base/auto.h"
#include "policy/inspect.h"
#include "protocol/broker.h"
#include "relay/stream.h"

struct stream_inspector {
	struct inspector inspector;
	struct stream *stream;
};

void inspection_stop(struct stream *stream)
{
	if (stream->inspector)
		inspector_fini(stream->inspector);
	free(TAKE(stream->inspector));
}

static bool name_permitted(struct inspector *inspector)
{
	struct stream *stream = container_of(inspector, struct stream_inspector, inspector)->stream;

	if (requester_needs_broker(&stream->requester, &stream->peer, inspector->name)) {
		if (stream->has_sent)
			return false;
		stream->needs_broker = true;
	}
	if (!stream->by_name && !stream->is_screened && !stream->is_undecided)
		return true;
	egress_site_note_sent(&stream->site, inspector->name);

	struct verdict verdict =
		egress_check_sent_name(&relay.scope, &relay.view, &stream->peer, inspector->name);
	return verdict_allows(&verdict);
}

static int inspection_start(struct stream *stream)
{
	struct stream_inspector *inspection = calloc(1, sizeof(*inspection));

	if (!inspection)
		return -ENOMEM;
	inspection->stream = stream;
	inspection->inspector.permits = name_permitted;
	inspection->inspector.port = stream->peer.port;
	inspection->inspector.needs_name = stream->by_name;
	stream->inspector = &inspection->inspector;
	return 0;
}

/* Puts the broker in the server's place. `host` is NULL if there is no TLS. */
static int stream_divert(struct stream *stream, const char *host)
{
	struct broker_target target = { .port = stream->peer.port, .is_plain = !host };
	int server = stream->outside.fd;

	snprintf(target.host, sizeof(target.host), "%s", host ?: "");

	AUTO(close)
	int docket = docket_open(stream->id, server, &stream->peer, &target, &stream->requester);
	int broker = docket < 0 ? docket : relay_secret_intercept(server, docket, &target);
	if (broker < 0)
		return broker;
	watch_remove(&stream->outside.watch);
	stream->server = server;
	stream->outside.fd = broker;
	stream->site.is_brokered = true;
	stream->is_undecided = false;
	inspection_stop(stream);
	return 0;
}

/* For a stream that has sent nothing yet, once its hello or its first request is whole. */
static int stream_decide(struct stream *stream)
{
	const struct inspector *inspector = stream->inspector;
	char address[IP_TEXT_SIZE];
	const char *host =
		inspector->name[0] ? inspector->name : ip_format(&stream->peer.address, address);

	if (!inspector->hellos)
		return stream_divert(stream, NULL);
	if (stream->needs_broker || (stream->is_undecided && !inspector->name[0]) ||
	    (stream->wants_secrets && relay_secret_applies(host, stream->peer.port)))
		return stream_divert(stream, host);
	stream->is_undecided = false;
	return 0;
}

int inspection_feed(struct stream *stream, const char *bytes, size_t size)
{
	size_t unsent = stream->outward.kept.size + size;

	if (stream->is_undecided && unsent == size && bytes[0] != TLS_RECORD_HANDSHAKE)
		return stream_divert(stream, NULL);

	int result = inspector_feed(stream->inspector, bytes, size);
	if (!result && !stream->has_sent && (stream->inspector->hellos || stream->needs_broker))
		result = stream_decide(stream);
	/* It began like a hello, and is none. */
	if (!result && stream->is_undecided && stream->inspector->held < unsent)
		return -EACCES;
	if (!result && stream->inspector && inspector_is_done(stream->inspector))
		inspection_stop(stream);
	return result;
}

/* `verdict` is by the sandbox's rules. */
int inspection_consider(struct stream *stream, const struct verdict *verdict)
{
	const struct egress_target target = { IPPROTO_TCP, stream->peer.port, NULL,
					      &stream->peer.address };
	struct verdict own = egress_check(stream->requester.scope, &relay.view, &target);

	stream->by_name = verdict->by_name;
	stream->is_screened = verdict->is_screened || own.is_screened;
	stream->is_undecided = verdict->is_judged || own.is_judged;
	egress_site_init(&stream->site, verdict);
	if (stream->by_name || stream->is_screened || stream->is_undecided ||
	    relay_secret_applies(NULL, stream->peer.port))
		return inspection_start(stream);
	return 0;
}
