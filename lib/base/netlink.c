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

struct reader netlink_attributes(const struct nlmsghdr *header, size_t fixed_size)
{
	struct reader message = reader_of(header, header->nlmsg_len);

	reader_take(&message, NLMSG_SPACE(fixed_size));
	return message;
}

struct reader netlink_attribute_next(struct reader *attributes, uint16_t *type)
{
	struct nlattr attribute;

	reader_copy(attributes, &attribute, sizeof(attribute));
	attributes->failed |= attribute.nla_len < NLA_HDRLEN;
	*type = attribute.nla_type & NLA_TYPE_MASK;

	struct reader value = reader_slice(attributes, (size_t)attribute.nla_len - NLA_HDRLEN);
	size_t padding = NLA_ALIGN(attribute.nla_len) - attribute.nla_len;

	reader_take(attributes, MIN(padding, attributes->left));
	return value;
}

struct reader netlink_attribute(struct reader attributes, uint16_t type)
{
	struct reader value;
	uint16_t found;

	do
		value = netlink_attribute_next(&attributes, &found);
	while (!value.failed && found != type);
	return value;
}

long netlink_find(const struct nlmsghdr *header, size_t fixed_size, uint16_t type, void *value,
		  size_t size)
{
	struct reader found = netlink_attribute(netlink_attributes(header, fixed_size), type);

	if (found.failed)
		return -1;
	memcpy(value, found.next, MIN(size, found.left));
	return (long)found.left;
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
