#include "base/netlink.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

static void append(struct netlink_message *message, const void *bytes, size_t size)
{
	size_t used = message->header.nlmsg_len - NLMSG_HDRLEN;

	assert(used + NLMSG_ALIGN(size) <= sizeof(message->payload));
	memcpy(message->payload + used, bytes, size);
	memset(message->payload + used + size, 0, NLMSG_ALIGN(size) - size);
	message->header.nlmsg_len += NLMSG_ALIGN(size);
}

void netlink_begin(struct netlink_message *message, uint16_t type, uint16_t flags,
		   const void *fixed, size_t size)
{
	message->header = (struct nlmsghdr){
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = type,
		.nlmsg_flags = flags,
	};
	append(message, fixed, size);
}

void netlink_add(struct netlink_message *message, uint16_t type, const void *value, size_t size)
{
	struct nlattr attribute = { .nla_len = (uint16_t)(NLA_HDRLEN + size), .nla_type = type };

	append(message, &attribute, sizeof(attribute));
	append(message, value, size);
}

void netlink_add_u8(struct netlink_message *message, uint16_t type, uint8_t value)
{
	netlink_add(message, type, &value, sizeof(value));
}

void netlink_add_u32(struct netlink_message *message, uint16_t type, uint32_t value)
{
	netlink_add(message, type, &value, sizeof(value));
}

void netlink_add_string(struct netlink_message *message, uint16_t type, const char *value)
{
	netlink_add(message, type, value, strlen(value) + 1);
}

void netlink_add_address(struct netlink_message *message, uint16_t type,
			 const struct ip_address *value)
{
	netlink_add(message, type, ip_wire_bytes(value), ip_wire_size(value));
}

const struct nlmsghdr *netlink_next(const void *bytes, size_t size, size_t *offset)
{
	if (*offset + NLMSG_HDRLEN > size)
		return NULL;

	const struct nlmsghdr *header = (const void *)((const uint8_t *)bytes + *offset);
	if (header->nlmsg_len < NLMSG_HDRLEN || header->nlmsg_len > size - *offset)
		return NULL;
	*offset += NLMSG_ALIGN(header->nlmsg_len);
	return header;
}

void netlink_fixed(const struct nlmsghdr *header, void *fixed, size_t size)
{
	memset(fixed, 0, size);
	memcpy(fixed, header + 1, MIN(size, header->nlmsg_len - NLMSG_HDRLEN));
}

long netlink_find(const struct nlmsghdr *header, size_t fixed_size, uint16_t type, void *value,
		  size_t size)
{
	const uint8_t *bytes = (const uint8_t *)header;
	size_t offset = NLMSG_SPACE(fixed_size);
	struct nlattr attribute;

	while (offset + NLA_HDRLEN <= header->nlmsg_len) {
		memcpy(&attribute, bytes + offset, sizeof(attribute));
		if (attribute.nla_len < NLA_HDRLEN ||
		    attribute.nla_len > header->nlmsg_len - offset)
			break;
		if ((attribute.nla_type & NLA_TYPE_MASK) == type) {
			size_t length = attribute.nla_len - NLA_HDRLEN;

			memcpy(value, bytes + offset + NLA_HDRLEN, MIN(size, length));
			return (long)length;
		}
		offset += NLA_ALIGN(attribute.nla_len);
	}
	return -1;
}

bool netlink_find_address(const struct nlmsghdr *header, size_t fixed_size, uint16_t type,
			  int family, struct ip_address *address)
{
	struct in6_addr wire;
	long wanted = family == AF_INET ? IPV4_ADDRESS_SIZE : (long)sizeof(wire);

	if (netlink_find(header, fixed_size, type, &wire, sizeof(wire)) != wanted)
		return false;
	*address = ip_from_wire(family, &wire);
	return true;
}
