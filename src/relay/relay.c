#include "relay/relay.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "policy/settings.h"
#include "relay/fence.h"
#include "relay/packet.h"
#include "relay/relay_core.h"
#include "relay/upstream.h"

enum {
	HOST_ADDRESSES_SENT_MAX = 2048
};

static void sentry_gone(void)
{
	relay_listeners_close();
	detours_abandon();
	relay_streams_close();
}

static void on_admit(struct relay_message *message)
{
	const struct relay_header *header = &message->header;
	int protocol = (int)header->protocol;
	const struct egress_target target = { protocol, header->peer.port, NULL,
					      &header->peer.address };
	const struct egress_view *view = relay_is_bypassed() ? relay_view() : NULL;

	if (view && protocol && !ip_equal(target.address, &zone_host_alias)) {
		struct verdict verdict = egress_check(&relay.scope, view, &target);

		if (verdict_allows(&verdict) && !verdict.is_judged &&
		    !(verdict.is_screened && relay.began_with_request_rules))
			fence_admit(protocol, &header->peer);
	}
	relay_tell(header, NULL, 0, -1);
}

static relay_handler *const handlers[RELAY_KIND_COUNT] = {
	[RELAY_CONNECT] = relay_on_connect,
	[RELAY_END] = relay_on_end,
	[RELAY_CLOSE] = relay_on_end,
	[RELAY_RESET] = relay_on_reset,
	[RELAY_LOOKUP] = relay_on_lookup,
	[RELAY_DATAGRAM] = relay_on_datagram,
	[RELAY_LISTEN] = relay_on_listen,
	[RELAY_UNLISTEN] = relay_on_unlisten,
	[RELAY_REFUSED] = relay_on_refused,
	[RELAY_UNLISTEN_ALL] = relay_on_unlisten_all,
	[RELAY_ADMIT] = on_admit,
	[RELAY_SOCKET] = relay_on_socket,
	[RELAY_SOCKET_REFUSED] = relay_on_socket_refused,
};

struct relay relay = {
	.channel = { .handlers = handlers, .broken = sentry_gone },
	.link = RELAY_LINK_NONE,
	.netns = -1,
};

static bool publishes;
static bool connected;
static void (*listener)(const char *line);

void relay_set_listeners(void (*on_change)(const char *line), void (*on_failure)(const char *line))
{
	listener = on_change;
	relay.on_failure = on_failure;
}

void relay_set_asker(void (*ask)(const char *container, const char *rule))
{
	relay.ask = ask;
}

char *relay_printable(char *text)
{
	for (char *next = text; *next; next++)
		if (!isprint((unsigned char)*next))
			*next = '?';
	return text;
}

void relay_report_failure(const char *format, ...)
{
	char line[LINE_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (relay.on_failure)
		relay.on_failure(relay_printable(line));
}

void relay_notice(const char *what, const struct error *cause)
{
	AUTO(buffer_fini) struct buffer line = { 0 };

	buffer_printf(&line, "%s: %s", what, cause->text);
	if (listener && !line.failed)
		listener(line.data);
}

int relay_admit(const struct strv *rules, struct error *error)
{
	for (size_t i = 0; i < rules->count; i++) {
		struct rule_problem problem;
		int result = rule_list_parse(&relay.scope.rules, rules->items[i], &problem);

		if (result < 0)
			return error_set(error, result, "allow: %s", problem.text);
	}
	return 0;
}

void relay_replace_rules(struct rule_list *rules)
{
	rule_list_fini(&relay.scope.rules);
	relay.scope.rules = *rules;
	*rules = (struct rule_list){ 0 };
}

/* The sentry may have reset streams that another container's rules would allow. */
int relay_cut_revoked(void)
{
	relay_channel_receive(&relay.channel);
	relay_streams_cut_revoked();
	remnants_cut_revoked();
	relay_datagrams_cut_revoked();
	return fence_revoke_all();
}

bool relay_is_bypassed(void)
{
	return relay.link == RELAY_LINK_PACKET;
}

bool relay_is_closed(void)
{
	return connected && relay.link == RELAY_LINK_NONE;
}

static int publish_setting(const char *text, struct error *error)
{
	struct rule_problem problem;
	struct publish publish;

	if (publish_parse(text, &publish, &problem) < 0)
		return error_set(error, -EINVAL, "publish: %s", problem.text);

	int result = relay_publish(&publish, error);
	return MIN(result, 0);
}

int relay_open(const struct settings *settings, const struct oci_config *config,
	       const int *secret_fds, struct error *error)
{
	int pair[2];

	relay.config = config;
	relay.wanted_link = settings->link;
	publishes = settings->publish.count;
	relay.outward.rate = settings->bandwidth;
	relay.inward.rate = settings->bandwidth;

	struct strv rules = { 0 };
	int result = rules_encode(&settings->allow, &settings->deny, &rules)
			     ?: relay_admit(&rules, error);

	relay.began_with_request_rules = rules_judge_requests(&rules);
	strv_fini(&rules);
	if (!result)
		result = relay_sockets_admit(&settings->socket, error)
				 ?: proxy_open(settings, error);
	if (!result && relay_has_detours() && settings->link == LINK_PACKET)
		result = error_set(error, -EINVAL,
				   "link packet cannot serve --proxy or --ask; use --link relay");
	if (relay_has_detours())
		relay.wanted_link = LINK_RELAY;
	if (!result)
		result = upstream_locate(settings, config, error);
	if (!result)
		result = relay_secrets_open(settings, secret_fds, error);
	for (size_t i = 0; !result && i < settings->publish.count; i++)
		result = publish_setting(settings->publish.items[i], error);
	if (result < 0)
		return result;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, "relay channel");
	result = relay_channel_open(&relay.channel, pair[0]) ?: relay_announce_authority();
	if (result < 0) {
		close(pair[1]);
		return error_wrap(error, result, "relay channel");
	}
	return pair[1];
}

static bool is_own_namespace(int netns)
{
	struct stat theirs;
	struct stat ours;

	return fstat(netns, &theirs) == 0 && stat("/proc/self/ns/net", &ours) == 0 &&
	       theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static int link_open(int netns, struct error *error)
{
	if (netns == -1 || (netns >= 0 && is_own_namespace(netns))) {
		relay.link = RELAY_LINK_HOST;
		if (relay.wanted_link == LINK_PACKET)
			return error_set(error, -EINVAL,
					 "link packet needs a network namespace; use --link relay");
		return 0;
	}
	if (publishes)
		return error_set(
			error, -EINVAL,
			"publish is for a sandbox without a network namespace; use the engine's own port mapping");

	return netns == RELAY_NO_NETWORK ? 0 : relay_namespace_open(netns, error);
}

int relay_describe(struct buffer *message)
{
	struct relay_setup setup;
	const struct buffer *authority = relay_secrets_describe(memset(&setup, 0, sizeof(setup)));
	const struct zone_host *host = &relay.view.host;

	/* With no rule, the addresses matter only to containers of the pod that are yet to come. */
	if ((relay.scope.rules.count || relay.ask || relay.netns >= 0) && !relay_view())
		return -EIO;
	setup.link = relay.link;
	setup.asks = relay.ask != NULL;
	setup.bandwidth = relay.outward.rate;
	buffer_add(message, &setup, sizeof(setup));
	buffer_pack_blob(message, host->addresses,
			 MIN(host->count, HOST_ADDRESSES_SENT_MAX) * sizeof(*host->addresses));
	buffer_pack_blob(message, authority->data, authority->size);
	for (size_t i = 0; i < relay.view.search.count; i++)
		buffer_pack_string(message, relay.view.search.items[i]);
	return message->failed ? -ENOMEM : 0;
}

static int setup_send(void)
{
	AUTO(buffer_fini) struct buffer message = { 0 };

	return relay_describe(&message)
		       ?: relay_tell(&(struct relay_header){ .kind = RELAY_SETUP }, message.data,
				     message.size, -1);
}

int relay_connect(int netns, struct error *error)
{
	if (connected) {
		relay_namespace_review();
		return 0;
	}

	int result = link_open(netns, error);
	if (result < 0)
		return result;
	connected = true;
	result = upstream_load(&relay.view.search) ?: setup_send();
	if (result < 0)
		return error_wrap(error, result, "describing the network to the sentry");
	return relay_listeners_start(error);
}

void relay_close(void)
{
	relay_listeners_close();
	relay_channel_close(&relay.channel);
	relay_streams_abort();
	relay_secrets_close();
	relay_namespace_close();
	packet_unclaim();
}
