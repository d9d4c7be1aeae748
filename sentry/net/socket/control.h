/* Control messages: the ancillary data of sendmsg() and recvmsg(). */
#pragma once

#include "net/socket/socket.h"

/* The most that one sendmsg() may carry: Linux's net.core.optmem_max. */
#define CONTROL_MAX (128 * KIB)

/* Checks the guest's control messages, and stores what they say in `message`. */
int control_parse(const struct socket *socket, struct message *message, struct reader control);

/* Adds one for the receiver, cut short or left out if there is no room. */
void control_put(struct message *message, int level, int type, const void *data, size_t size);
void control_put_int(struct message *message, int level, int type, int value);
void control_put_identity(struct message *message, const struct identity *identity);

/* The most data that the next one can hold. */
size_t control_room(const struct message *message);
