#include "relay/relay.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "policy/settings.h"
#include "relay/packet.h"
#include "relay/relay_core.h"

enum {
	HOST_ADDRESSES_SENT_MAX = 2048
};

static void sentry_gone(void)
{
	relay_listeners_close();
	relay_streams_close();
}

static relay_handler *const handlers[RELAY_KIND_COUNT] = {
	[RELAY_CONNECT] = relay_on_connect, [RELAY_END] = relay_on_end,
	[RELAY_CLOSE] = relay_on_end,	    [RELAY_RESET] = relay_on_reset,
	[RELAY_LOOKUP] = relay_on_lookup,   [RELAY_DATAGRAM] = relay_on_datagram,
	[RELAY_LISTEN] = relay_on_listen,   [RELAY_UNLISTEN] = relay_on_unlisten,
	[RELAY_REFUSED] = relay_on_refused,
};

struct relay relay = {
	.channel = { .handlers = handlers, .broken = sentry_gone },
	.link = RELAY_LINK_NONE,
	.netns = -1,
};

static enum link_kind wanted_link;
static bool publishes;
static bool connected;
static struct relay_setup setup;
static int packet_fds[INTERFACES_MAX];

int relay_admit(const struct settings *settings, struct error *error)
{
	for (size_t i = 0; i < settings->allow.count; i++) {
		struct rule_problem problem;
		int result =
			rule_list_parse(&relay.scope.rules, settings->allow.items[i], &problem);

		if (result < 0)
			return error_set(error, result, "allow: %s", problem.text);
	}
	return 0;
}

int relay_open(const struct settings *settings, const struct oci_config *config,
	       struct error *error)
{
	int pair[2];

	wanted_link = settings->link;
	publishes = settings->publish.count;
	relay.outward.rate = settings->bandwidth;
	relay.inward.rate = settings->bandwidth;

	int result = relay_admit(settings, error);
	if (!result)
		result = relay_resolvers_locate(settings, config, error);
	if (!result)
		result = relay_secrets_open(settings, error);
	for (size_t i = 0; !result && i < settings->publish.count; i++)
		result = relay_publish(settings->publish.items[i], error);
	if (result < 0)
		return result;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, "relay channel");
	result = relay_channel_open(&relay.channel, pair[0]);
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

/* Runs in the container's namespace. */
static int link_choose(void *error)
{
	int result = packet_survey(&setup.interfaces, error);

	if (result < 0 || !setup.interfaces.count)
		return result;

	relay.link = RELAY_LINK_NAMESPACE;
	if (wanted_link == LINK_RELAY ||
	    (wanted_link == LINK_AUTO && relay_secret_applies(NULL, 0)))
		return 0;
	result = packet_take_over(&setup.interfaces, packet_fds, error);
	if (result == 0)
		relay.link = RELAY_LINK_PACKET;
	/* The relay is no weaker a wall, so `auto` may settle for it. */
	return wanted_link == LINK_AUTO ? 0 : result;
}

static int link_open(int netns, struct error *error)
{
	if (netns == -1 || (netns >= 0 && is_own_namespace(netns))) {
		relay.link = RELAY_LINK_HOST;
		if (wanted_link == LINK_PACKET)
			return error_set(error, -EINVAL,
					 "link packet needs a network namespace; use --link relay");
		return 0;
	}
	if (publishes)
		return error_set(
			error, -EINVAL,
			"publish is for a sandbox without a network namespace; use the engine's own port mapping");

	if (netns == RELAY_NO_NETWORK)
		return 0;

	relay.netns = fcntl(netns, F_DUPFD_CLOEXEC, 0);
	if (relay.netns < 0)
		return error_errno(error, "network namespace");

	struct error detail = { 0 };
	int result = relay_in_namespace(link_choose, &detail);
	if (result < 0) {
		*error = detail;
		return error_wrap(error, result, "network");
	}
	return 0;
}

static int setup_send(void)
{
	const struct relay_header header = { .kind = RELAY_SETUP };
	const struct buffer *authority = relay_secrets_describe(&setup);
	size_t fd_count = relay.link == RELAY_LINK_PACKET ? setup.interfaces.count : 0;
	AUTO(buffer_fini) struct buffer message = { 0 };
	const struct zone_host *host = &relay.view.host;

	/* With no rule, the addresses matter only to pod members that are yet to come. */
	if ((relay.scope.rules.count || relay.link == RELAY_LINK_PACKET) && !relay_view())
		return -EIO;
	setup.link = relay.link;
	setup.bandwidth = relay.outward.rate;
	buffer_add(&message, &header, sizeof(header));
	buffer_add(&message, &setup, sizeof(setup));
	buffer_pack_blob(&message, host->addresses,
			 MIN(host->count, HOST_ADDRESSES_SENT_MAX) * sizeof(*host->addresses));
	buffer_pack_blob(&message, authority->data, authority->size);

	int result = message.failed
			     ? -ENOMEM
			     : channel_send(relay.channel.watch.fd, message.data, message.size,
					    packet_fds, fd_count, MSG_DONTWAIT);
	for (size_t i = 0; i < fd_count; i++)
		fd_close(&packet_fds[i]);
	return result;
}

int relay_connect(int netns, struct error *error)
{
	if (connected)
		return 0;

	int result = link_open(netns, error);
	if (result < 0)
		return result;
	connected = true;
	relay_resolvers_load();
	result = setup_send();
	if (result < 0)
		return error_wrap(error, result, "describing the network to the sentry");
	return relay_listeners_start(error);
}

static int link_hand_back(UNUSED void *argument)
{
	packet_hand_back(&setup.interfaces);
	return 0;
}

void relay_close(void)
{
	relay_listeners_close();
	relay_channel_close(&relay.channel);
	relay_streams_abort();
	relay_secrets_close();
	if (relay.link == RELAY_LINK_PACKET)
		relay_in_namespace(link_hand_back, NULL);
	relay.link = RELAY_LINK_NONE;
	fd_close(&relay.netns);
}
