/* Tells containerd what has happened, in order. Events wait in a queue while containerd is away,
 * as during its restart. */
#pragma once

#include "shim/message.h"

/* Both strings must last. */
void events_init(const char *address, const char *namespace);

/* `topic` is like "/tasks/exit", and `type` like "TaskExit". Never suspends. */
void events_publish(const char *topic, const char *type, const ProtobufCMessage *event);

/* Suspends until the queue is empty, or until the deadline. */
void events_drain(int64_t deadline);
