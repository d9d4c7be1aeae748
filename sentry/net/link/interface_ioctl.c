#include "net/link/interface_ioctl.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "kernel/uaccess.h"
#include "net/link/interface.h"

static void put_address(struct ifreq *answer, const struct ip_address *address)
{
	union ip_sockaddr spelled;

	ip_endpoint_to_sockaddr(&(struct ip_endpoint){ *address, 0 }, AF_INET, &spelled);
	answer->ifr_addr = spelled.any;
}

static int list_interfaces(struct task *task, uaddr_t argument)
{
	struct ifreq entries[(1 + INTERFACES_MAX) * INTERFACE_ADDRESSES_MAX] = { 0 };
	struct ifconf list;
	size_t count = 0;

	if (copy_from_guest(task, &list, argument, sizeof(list)) < 0)
		return -EFAULT;
	list_for_each(struct interface, interface, &all_interfaces, member) {
		for (uint32_t i = 0; i < interface->config.address_count; i++) {
			const struct ip_address *address = &interface->config.addresses[i].address;

			if (!ip_is_v4(address))
				continue;
			memcpy(entries[count].ifr_name, interface->config.name, IFNAMSIZ);
			put_address(&entries[count++], address);
		}
	}
	if (list.ifc_buf) {
		count = MIN(count, (size_t)MAX(list.ifc_len, 0) / sizeof(entries[0]));
		if (copy_to_guest(task, uaddr((uintptr_t)list.ifc_buf), entries,
				  count * sizeof(entries[0])) < 0)
			return -EFAULT;
	}
	list.ifc_len = (int)(count * sizeof(entries[0]));
	return copy_to_guest(task, argument, &list, sizeof(list));
}

static int describe_address(const struct interface *interface, unsigned request,
			    struct ifreq *answer)
{
	const struct interface_address *own = interface_address(interface, AF_INET);

	if (!own)
		return -EADDRNOTAVAIL;

	struct ip_address address = own->address;
	if (request == SIOCGIFNETMASK)
		address = prefix_netmask(&own->address, own->prefix_length);
	if (request == SIOCGIFBRDADDR)
		address = interface_is_loopback(interface) ? ipv4_any : prefix_broadcast(own);
	put_address(answer, &address);
	return 0;
}

static int describe(const struct interface *interface, unsigned request, struct ifreq *answer)
{
	const struct interface_config *config = &interface->config;

	memset(&answer->ifr_ifru, 0, sizeof(answer->ifr_ifru));
	memcpy(answer->ifr_name, config->name, IFNAMSIZ);
	switch (request) {
	case SIOCGIFNAME:
	case SIOCGIFINDEX:
		answer->ifr_ifindex = (int)config->index;
		return 0;
	case SIOCGIFFLAGS:
		answer->ifr_flags = (short)interface_flags(interface);
		return 0;
	case SIOCGIFMTU:
		answer->ifr_mtu = (int)config->mtu;
		return 0;
	case SIOCGIFTXQLEN:
		answer->ifr_qlen = INTERFACE_QUEUE_LENGTH;
		return 0;
	case SIOCGIFHWADDR:
		answer->ifr_hwaddr.sa_family =
			interface_is_loopback(interface) ? ARPHRD_LOOPBACK : ARPHRD_ETHER;
		memcpy(answer->ifr_hwaddr.sa_data, config->mac, sizeof(config->mac));
		return 0;
	case SIOCGIFMETRIC:
	case SIOCGIFMAP:
		return 0;
	case SIOCETHTOOL:
		return -EOPNOTSUPP;
	default:
		return describe_address(interface, request, answer);
	}
}

static int query(struct task *task, unsigned request, uaddr_t argument)
{
	struct ifreq answer;

	if (copy_from_guest(task, &answer, argument, sizeof(answer)) < 0)
		return -EFAULT;

	const struct interface *interface = request == SIOCGIFNAME
						    ? interface_by_index(answer.ifr_ifindex)
						    : interface_by_name(answer.ifr_name);
	if (!interface)
		return -ENODEV;
	return describe(interface, request, &answer)
		       ?: copy_to_guest(task, argument, &answer, sizeof(answer));
}

static int refuse_change(struct task *task, uaddr_t argument)
{
	struct ifreq wanted;

	audit_unsupported(task);
	return copy_from_guest(task, &wanted, argument, sizeof(wanted)) ?: -EPERM;
}

long interface_ioctl(struct task *task, unsigned request, uaddr_t argument)
{
	switch (request) {
	case SIOCGIFCONF:
		return list_interfaces(task, argument);
	case SIOCETHTOOL:
	case SIOCGIFADDR:
	case SIOCGIFBRDADDR:
	case SIOCGIFDSTADDR:
	case SIOCGIFFLAGS:
	case SIOCGIFHWADDR:
	case SIOCGIFINDEX:
	case SIOCGIFMAP:
	case SIOCGIFMETRIC:
	case SIOCGIFMTU:
	case SIOCGIFNAME:
	case SIOCGIFNETMASK:
	case SIOCGIFTXQLEN:
		return query(task, request, argument);
	case SIOCADDRT:
	case SIOCDELRT:
	case SIOCSIFADDR:
	case SIOCSIFBRDADDR:
	case SIOCSIFFLAGS:
	case SIOCSIFHWADDR:
	case SIOCSIFMTU:
	case SIOCSIFNAME:
	case SIOCSIFNETMASK:
		return refuse_change(task, argument);
	default:
		return -ENOTTY;
	}
}
