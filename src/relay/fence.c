#include "relay/fence.h"

#include <net/if.h>
#include <stdio.h>
/* After that one, whose names they would define again. */
#include <linux/netfilter.h>

#include "base/auto.h"
#include "base/list.h"
#include "relay/fence_rules.h"
#include "relay/netlink_client.h"

enum {
	ADMISSIONS_MAX = 65536,
	CHAIN_NAME_SIZE = 32,
};

/* A device, and the two chains that it has. Each new state of it gets new ones, so that the old
 * stand until their successors do. */
struct device {
	struct list link;
	unsigned index;
	char name[IF_NAMESIZE];
	bool is_open;
	uint8_t mac[INTERFACE_MAC_SIZE];
	unsigned serial;
	bool is_current;
};

static int channel = -1;
static struct list devices = LIST_INIT(devices);
static unsigned admissions;

static const char *chain_of(const struct device *device, const char *hook,
			    char name[static CHAIN_NAME_SIZE])
{
	snprintf(name, CHAIN_NAME_SIZE, "%s%u", hook, device->serial);
	return name;
}

static int refuse(int result, struct error *error)
{
	return error_wrap(error, result,
			  "packet link: filtering its frames with nftables (try --link relay)");
}

int fence_open(struct error *error)
{
	AUTO(close) int fd = netlink_open(NETLINK_NETFILTER, 0);
	struct nft_batch batch = { .table = FENCE_TABLE };

	if (fd < 0)
		return refuse(fd, error);
	nft_table_remove(&batch);
	nft_table_add(&batch);
	fence_rules_add(&batch);

	int result = nft_commit(&batch, fd);
	if (result < 0)
		return refuse(result, error);
	channel = fd_take(&fd);
	return 0;
}

static const struct interface_config *interface_at(const struct interface_set *interfaces,
						   unsigned index)
{
	for (uint32_t i = 0; i < interfaces->count; i++)
		if (interfaces->interfaces[i].index == index)
			return &interfaces->interfaces[i];
	return NULL;
}

static struct device *device_find(const struct if_nameindex *found,
				  const struct interface_config *interface)
{
	list_for_each(struct device, device, &devices, link)
		if (device->index == found->if_index && strcmp(device->name, found->if_name) == 0 &&
		    device->is_open == (interface != NULL) &&
		    (!interface || memcmp(device->mac, interface->mac, sizeof(device->mac)) == 0))
			return device;
	return NULL;
}

static int device_hook(const struct device *device, const struct interface_config *interface)
{
	struct nft_batch batch = { .table = FENCE_TABLE };
	char chain[CHAIN_NAME_SIZE];

	nft_chain_add(&batch, chain_of(device, "egress", chain), device->name, NF_NETDEV_EGRESS);
	fence_rules_add_egress(&batch, chain, interface);
	if (interface) {
		nft_chain_add(&batch, chain_of(device, "ingress", chain), device->name,
			      NF_NETDEV_INGRESS);
		fence_rules_add_ingress(&batch, chain);
	}
	return nft_commit(&batch, channel);
}

static int device_add(const struct if_nameindex *found, const struct interface_config *interface)
{
	static unsigned serial;
	AUTO(free) struct device *device = calloc(1, sizeof(*device));

	if (!device)
		return -ENOMEM;
	*device = (struct device){ .index = found->if_index,
				   .is_open = interface,
				   .serial = ++serial,
				   .is_current = true };
	snprintf(device->name, sizeof(device->name), "%s", found->if_name);
	if (interface)
		memcpy(device->mac, interface->mac, sizeof(device->mac));

	int result = device_hook(device, interface);
	if (result == 0)
		list_append(&devices, &TAKE(device)->link);
	/* It has just gone or been renamed, and the news of that is on its way. */
	return result == -ENOENT && !if_nametoindex(found->if_name) ? 0 : result;
}

/* Some kernels have removed the chains already, with the device. */
static void device_remove(struct device *device)
{
	struct nft_batch batch = { .table = FENCE_TABLE };
	char chain[CHAIN_NAME_SIZE];

	nft_chain_remove(&batch, chain_of(device, "egress", chain));
	if (device->is_open)
		nft_chain_remove(&batch, chain_of(device, "ingress", chain));
	nft_commit(&batch, channel);
	list_remove(&device->link);
	free(device);
}

static int devices_follow(const struct interface_set *interfaces)
{
	struct if_nameindex *all = if_nameindex();
	int result = 0;

	if (!all)
		return -errno;
	list_for_each(struct device, device, &devices, link)
		device->is_current = false;
	for (const struct if_nameindex *found = all; found->if_index; found++) {
		const struct interface_config *interface =
			interface_at(interfaces, found->if_index);
		struct device *device = device_find(found, interface);
		int failure = device ? 0 : device_add(found, interface);

		if (device)
			device->is_current = true;
		result = result ?: failure;
	}
	if_freenameindex(all);
	list_for_each_safe(struct device, device, &devices, link)
		if (!device->is_current && result == 0)
			device_remove(device);
	return result;
}

int fence_follow(const struct interface_set *interfaces, struct error *error)
{
	struct nft_batch batch = { .table = FENCE_TABLE };

	if (channel < 0)
		return 0;
	fence_rules_set_addresses(&batch, interfaces);

	int result = nft_commit(&batch, channel) ?: devices_follow(interfaces);
	return result < 0 ? refuse(result, error) : 0;
}

int fence_admit(int protocol, const struct ip_endpoint *peer)
{
	struct nft_batch batch = { .table = FENCE_TABLE };

	if (admissions == ADMISSIONS_MAX && fence_revoke_all() < 0)
		return -ENOSPC;
	admissions++;
	fence_rules_admit(&batch, protocol, peer);
	return nft_commit(&batch, channel);
}

int fence_revoke_all(void)
{
	struct nft_batch batch = { .table = FENCE_TABLE };

	if (!admissions)
		return 0;
	fence_rules_revoke_all(&batch);

	int result = nft_commit(&batch, channel);
	if (result == 0)
		admissions = 0;
	return result;
}

uint32_t fence_port(void)
{
	struct sockaddr_nl address = { 0 };

	getsockname(channel, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	return address.nl_pid;
}

void fence_close(void)
{
	struct nft_batch batch = { .table = FENCE_TABLE };

	if (channel < 0)
		return;
	nft_table_remove(&batch);
	nft_commit(&batch, channel);
	fd_close(&channel);
	list_for_each_safe(struct device, device, &devices, link)
		free(device);
	list_init(&devices);
}
