/*
 * Finding a namespace's netfilter rules, in nftables and in the older iptables.
 *
 * Docker has rules in most namespaces, for its name server at 127.0.0.11. Each begins by comparing
 * an address with that one, so it can match nothing that comes or goes by an interface.
 */
#include <fcntl.h>
#include <netinet/in.h>
/* After that one, whose names they would define again. */
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "base/auto.h"
#include "base/io.h"
#include "relay/fence.h"
#include "relay/netlink_client.h"
#include "relay/tenants.h"

/* Where an IPv4 header has its addresses. */
enum {
	SOURCE_OFFSET = 12,
	DESTINATION_OFFSET = 16,
};

static uint32_t number_in(struct reader attributes, uint16_t type)
{
	struct reader value = netlink_attribute(attributes, type);
	uint32_t number;

	return reader_copy(&value, &number, sizeof(number)) ? ntohl(number) : UINT32_MAX;
}

/* Takes the next of a rule's expressions, and returns its attributes if it has this name. */
static struct reader expression_take(struct reader *expressions, const char *name)
{
	uint16_t type;
	struct reader expression = netlink_attribute_next(expressions, &type);
	struct reader spelled = netlink_attribute(expression, NFTA_EXPR_NAME);

	if (spelled.left != strlen(name) + 1 || memcmp(spelled.next, name, spelled.left) != 0)
		return reader_of(NULL, 0);
	return netlink_attribute(expression, NFTA_EXPR_DATA);
}

static bool is_loopback_test(struct reader load, struct reader compare)
{
	struct reader value =
		netlink_attribute(netlink_attribute(compare, NFTA_CMP_DATA), NFTA_DATA_VALUE);
	uint32_t offset = number_in(load, NFTA_PAYLOAD_OFFSET);

	return number_in(load, NFTA_PAYLOAD_BASE) == NFT_PAYLOAD_NETWORK_HEADER &&
	       (offset == SOURCE_OFFSET || offset == DESTINATION_OFFSET) &&
	       number_in(compare, NFTA_CMP_OP) == NFT_CMP_EQ && reader_u8(&value) == IN_LOOPBACKNET;
}

/* iptables may test the protocol before the address or after it. */
static bool is_for_loopback(struct reader expressions)
{
	while (expressions.left > 0 && !expressions.failed) {
		struct reader load = expression_take(&expressions, "payload");
		struct reader compare = expression_take(&expressions, "cmp");

		if (compare.left == 0)
			return false;
		if (is_loopback_test(load, compare))
			return true;
	}
	return false;
}

static int visit_rule(const struct nlmsghdr *header, void *found)
{
	struct nfgenmsg fixed;
	struct reader rule = netlink_attributes(header, sizeof(fixed));
	struct reader table = netlink_attribute(rule, NFTA_RULE_TABLE);

	netlink_fixed(header, &fixed, sizeof(fixed));
	if (fixed.nfgen_family == NFPROTO_NETDEV && table.left == sizeof(FENCE_TABLE) &&
	    memcmp(table.next, FENCE_TABLE, table.left) == 0)
		return 0;
	*(bool *)found |= fixed.nfgen_family != NFPROTO_IPV4 ||
			  !is_for_loopback(netlink_attribute(rule, NFTA_RULE_EXPRESSIONS));
	return 0;
}

static int visit_chain(const struct nlmsghdr *header, void *found)
{
	struct reader chain = netlink_attributes(header, sizeof(struct nfgenmsg));

	*(bool *)found |= number_in(chain, NFTA_CHAIN_POLICY) == NF_DROP;
	return 0;
}

static int tables_dump(int fd, uint16_t type, netlink_visit_fn *visit, bool *found)
{
	const struct nfgenmsg all = { .nfgen_family = NFPROTO_UNSPEC };

	return netlink_dump(fd, NFNL_SUBSYS_NFTABLES << CHAR_BIT | type, &all, sizeof(all), visit,
			    found);
}

static int has_nftables_rules(void)
{
	AUTO(close) int fd = netlink_open(NETLINK_NETFILTER, 0);
	bool found = false;
	int result = fd < 0 ? fd : tables_dump(fd, NFT_MSG_GETRULE, visit_rule, &found);

	result = result ?: tables_dump(fd, NFT_MSG_GETCHAIN, visit_chain, &found);
	/* These are a kernel's two ways to say that it has no nftables. */
	if (result == -EPROTONOSUPPORT || result == -EINVAL)
		return 0;
	return result ?: found;
}

/* A namespace gets one of these tables when it is first used there. */
static bool lists_a_table(const char *path)
{
	AUTO(buffer_fini) struct buffer names = { 0 };

	return io_read_file(AT_FDCWD, path, &names) == 0 && names.size > 0;
}

int namespace_has_rules(void)
{
	if (lists_a_table("/proc/thread-self/net/ip_tables_names") ||
	    lists_a_table("/proc/thread-self/net/ip6_tables_names"))
		return 1;
	return has_nftables_rules();
}
