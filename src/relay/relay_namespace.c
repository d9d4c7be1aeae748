/*
 * A container's network namespace: which link it gets, and following what the engine does to it.
 *
 * The packet link passes by the host's stack, so it is only for a namespace in which nothing else
 * relies on that stack. The choice is made when the first interface appears. If rules arrive later,
 * the sandbox moves to the relay link, and never moves back.
 *
 * Each review surveys the namespace afresh and tells the sentry the difference, so the news that
 * prompts it need not be read. It runs on a thread in the namespace, while the loop waits.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <stdio.h>

#include "base/auto.h"
#include "base/io.h"
#include "oci/config.h"
#include "relay/fence.h"
#include "relay/netlink_client.h"
#include "relay/packet.h"
#include "relay/relay_core.h"
#include "relay/tenants.h"

#define INTERFACE_NEWS                                                               \
	(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE | \
	 RTMGRP_IPV6_ROUTE)
#define RULE_NEWS (1U << (NFNLGRP_NFTABLES - 1))

/* On the relay link, the host's stack must obey these of the container's sysctls too. */
static const char *const shared_sysctls[] = {
	"net.core.somaxconn",
	"net.ipv4.ip_local_*",
	"net.ipv4.tcp_*",
	"net.ipv6.conf.*.disable_ipv6",
};

static struct interface_set known; /* to the sentry */
static struct watch interface_news, rule_news;

static void news_ready(struct watch *watch, uint32_t events);

static int news_open(struct watch *watch, int protocol, uint32_t groups)
{
	AUTO(close) int fd = netlink_open(protocol, groups);
	int result = fd < 0 ? fd : watch_add(watch, fd, EPOLLIN, news_ready);

	if (result == 0)
		fd_take(&fd);
	return result;
}

static void news_close(struct watch *watch)
{
	if (!watch->active)
		return;
	watch_remove(watch);
	close(watch->fd);
}

static int sysctl_share(const char *key, const char *value, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/sys/%s", key);
	for (char *dot = path; (dot = strchr(dot, '.'));)
		*dot = '/';

	int result = io_write_file(AT_FDCWD, path, value);
	return result < 0 && result != -ENOENT ? error_wrap(error, result, "linux.sysctl: %s", key)
					       : 0;
}

static int sysctls_share(struct error *error)
{
	const struct oci_pairs *sysctls = &relay.config->sysctls;
	int result = 0;

	for (size_t i = 0; i < sysctls->count; i++)
		for (size_t j = 0; j < ARRAY_SIZE(shared_sysctls) && result == 0; j++)
			if (fnmatch(shared_sysctls[j], sysctls->items[i].key, 0) == 0)
				result = sysctl_share(sysctls->items[i].key,
						      sysctls->items[i].value, error);
	return result;
}

static void link_set(enum relay_link link)
{
	relay.link = link;
	relay_tell(&(struct relay_header){ .kind = RELAY_LINK, .value = link }, NULL, 0, -1);
}

static int check_unused(int used, const char *by_what, struct error *error)
{
	if (used < 0)
		return error_wrap(error, used, "packet link: looking for %s", by_what);
	return used ? error_set(error, -EBUSY,
				"packet link: the namespace has %s; use --link relay", by_what)
		    : 0;
}

static int check_rules(struct error *error)
{
	return check_unused(namespace_has_rules(), "NAT or filter rules", error);
}

static int packet_link_open(struct error *error)
{
	bool is_joined = relay.config->namespaces[OCI_NS_NETWORK].path;

	/* A kernel without nftables has no news of it. */
	news_open(&rule_news, NETLINK_NETFILTER, RULE_NEWS);

	int result = check_rules(error);
	if (result == 0 && is_joined)
		result = check_unused(namespace_has_tenants(), "other processes or servers", error);
	result = result ?: packet_claim(error);
	if (result == 0)
		link_set(RELAY_LINK_PACKET);
	return result;
}

static const struct interface_config *find(const struct interface_set *set,
					   const struct interface_config *wanted)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (set->interfaces[i].index == wanted->index &&
		    strcmp(set->interfaces[i].name, wanted->name) == 0)
			return &set->interfaces[i];
	return NULL;
}

static void interface_remove(const struct interface_config *interface)
{
	if (relay.link == RELAY_LINK_PACKET)
		packet_hand_back(interface);
	relay_tell(&(struct relay_header){ .kind = RELAY_INTERFACE_GONE,
					   .value = (int32_t)interface->index },
		   NULL, 0, -1);
}

/* Tells the sentry even if the packet link cannot have the interface. */
static int interface_update(const struct interface_config *interface, struct error *error)
{
	bool is_new = !find(&known, interface);
	int result = 0;
	int fd = -1;

	if (relay.link == RELAY_LINK_PACKET && is_new)
		result = fd = packet_take_over(interface, error);
	else if (relay.link == RELAY_LINK_PACKET)
		result = packet_follow(interface, error);
	relay_tell(&(struct relay_header){ .kind = RELAY_INTERFACE }, interface, sizeof(*interface),
		   MAX(fd, -1));
	return MIN(result, 0);
}

static int interfaces_update(const struct interface_set *found, struct error *error)
{
	int result = 0;

	for (uint32_t i = 0; i < known.count; i++)
		if (!find(found, &known.interfaces[i]))
			interface_remove(&known.interfaces[i]);
	for (uint32_t i = 0; i < found->count; i++) {
		struct error ignored = { 0 };
		int failure = interface_update(&found->interfaces[i], result ? &ignored : error);

		result = result ?: failure;
	}
	known = *found;
	return result;
}

static void packet_link_leave(void)
{
	news_close(&rule_news);
	if (relay.link != RELAY_LINK_PACKET)
		return;
	for (uint32_t i = 0; i < known.count; i++)
		packet_hand_back(&known.interfaces[i]);
	packet_restore();
}

/* The sentry may have kept its packet sockets, so the fence stays up, with no way through. */
static int fence_shut(struct error *error)
{
	static const struct interface_set none;

	return fence_follow(&none, error);
}

static int relay_link_open(struct error *error)
{
	packet_link_leave();
	link_set(RELAY_LINK_NAMESPACE);
	return sysctls_share(error);
}

static bool wants_packet_link(void)
{
	return relay.wanted_link == LINK_PACKET ||
	       (relay.wanted_link == LINK_AUTO && !relay_secret_applies(NULL, 0) &&
		!relay.began_with_request_rules);
}

/* Stores in `obstacle` why the packet link had to be given up, if it had. */
static int review(struct error *obstacle, struct error *error)
{
	static struct interface_set found;
	int result = packet_survey(&found, error);
	bool is_first = relay.link == RELAY_LINK_NONE;

	if (result < 0)
		return fence_shut(error) ?: result;
	if (is_first && !found.count)
		return 0;
	if (is_first && wants_packet_link())
		result = packet_link_open(obstacle);
	else if (relay.link == RELAY_LINK_PACKET)
		result = check_rules(obstacle);
	if (result == 0 && relay.link == RELAY_LINK_PACKET)
		result = fence_follow(&found, obstacle);
	/* A sentry gets no packet socket before every device has its fence. */
	if (result < 0 || relay.link == RELAY_LINK_NONE)
		result = relay_link_open(error);

	int failure = interfaces_update(&found, obstacle);
	if (failure < 0)
		result = relay_link_open(error);
	return relay.link == RELAY_LINK_PACKET ? result : fence_shut(error) ?: result;
}

/* The relay is no weaker a wall, so `auto` may settle for it. */
static int review_first(void *argument)
{
	struct error *error = argument;
	struct error obstacle = { 0 };
	int result = news_open(&interface_news, NETLINK_ROUTE, INTERFACE_NEWS);

	result = result ?: review(&obstacle, error);
	if (result < 0 || relay.wanted_link != LINK_PACKET || !obstacle.text[0])
		return result;
	*error = obstacle;
	return -EBUSY;
}

static int review_again(void *error)
{
	enum relay_link before = relay.link;
	struct error obstacle = { 0 };
	int result = review(&obstacle, error);

	if (result == 0 && obstacle.text[0] &&
	    (before == RELAY_LINK_PACKET || relay.wanted_link == LINK_PACKET))
		relay_notice("moving to the relay link, which resets open connections", &obstacle);
	return result;
}

int relay_namespace_open(int netns, struct error *error)
{
	relay.netns = fcntl(netns, F_DUPFD_CLOEXEC, 0);
	if (relay.netns < 0)
		return error_errno(error, "network namespace");

	int result = relay_in_namespace(review_first, error);
	if (result == 0)
		return 0;
	relay_namespace_close();
	return error_wrap(error, result, "network");
}

void relay_namespace_review(void)
{
	struct error error = { 0 };

	if (!interface_news.active)
		return;
	netlink_drain(interface_news.fd, 0);
	if (rule_news.active)
		netlink_drain(rule_news.fd, 0);

	int result = relay_in_namespace(review_again, &error);
	if (result < 0) {
		error_wrap(&error, result, "network");
		relay_notice("cannot follow a change", &error);
	}
}

static void news_ready(struct watch *watch, UNUSED uint32_t events)
{
	if (netlink_drain(watch->fd, watch == &rule_news ? fence_port() : 0))
		relay_namespace_review();
}

static int leave(UNUSED void *argument)
{
	packet_link_leave();
	return 0;
}

void relay_namespace_close(void)
{
	news_close(&interface_news);
	if (relay.link == RELAY_LINK_PACKET)
		relay_in_namespace(leave, NULL);
	news_close(&rule_news);
	known.count = 0;
	relay.link = RELAY_LINK_NONE;
	fd_close(&relay.netns);
}
