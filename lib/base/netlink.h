/* Building and reading netlink messages: the warden speaks netlink to the host, and the sentry
 * speaks it to guests. */
#pragma once

#include <linux/netlink.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/ip.h"

#define NETLINK_PAYLOAD_MAX 1024

/* A message under construction. What goes in is fixed by our own code, and always fits. */
struct netlink_message {
	struct nlmsghdr header;
	uint8_t payload[NETLINK_PAYLOAD_MAX];
};

/* Starts a message with its fixed part. */
void netlink_begin(struct netlink_message *message, uint16_t type, uint16_t flags,
		   const void *fixed, size_t size);

void netlink_add(struct netlink_message *message, uint16_t type, const void *value, size_t size);
void netlink_add_u8(struct netlink_message *message, uint16_t type, uint8_t value);
void netlink_add_u32(struct netlink_message *message, uint16_t type, uint32_t value);
void netlink_add_string(struct netlink_message *message, uint16_t type, const char *value);
void netlink_add_address(struct netlink_message *message, uint16_t type,
			 const struct ip_address *value);

/* Steps through received messages, which must be aligned. Returns NULL at the end, or at a
 * message whose length is wrong. */
const struct nlmsghdr *netlink_next(const void *bytes, size_t size, size_t *offset);

/* Copies out the fixed part, padded with zeroes if the message is short. */
void netlink_fixed(const struct nlmsghdr *header, void *fixed, size_t size);

/* The attributes that follow a fixed part of `fixed_size`. */
struct reader netlink_attributes(const struct nlmsghdr *header, size_t fixed_size);

/* Both return an attribute's value, which may hold attributes in its turn; it has failed if there
 * is none. The first takes the next attribute, and the second finds one by its type. */
struct reader netlink_attribute_next(struct reader *attributes, uint16_t *type);
struct reader netlink_attribute(struct reader attributes, uint16_t type);

/* Finds an attribute after a fixed part of `fixed_size`, and copies out at most `size` bytes of
 * it. Returns its length, or -1 if it is absent. */
long netlink_find(const struct nlmsghdr *header, size_t fixed_size, uint16_t type, void *value,
		  size_t size);

/* Leaves *address alone and returns false unless the attribute holds one of `family`. */
bool netlink_find_address(const struct nlmsghdr *header, size_t fixed_size, uint16_t type,
			  int family, struct ip_address *address);
