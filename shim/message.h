/* Small conveniences over protobuf-c. */
#pragma once

#include "base/auto.h"
#include "base/buffer.h"
#include "wire.pb-c.h"

/* Appends the encoding, and returns a view of the whole buffer. */
ProtobufCBinaryData message_pack(const ProtobufCMessage *message, struct buffer *out);

/* NULL if the bytes are malformed. */
void *message_unpack(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes);

/* NULL unless `any` holds a message whose type's name ends as `type_url` does. */
void *message_unpack_any(const ProtobufCMessageDescriptor *type, const Wire__Any *any,
			 const char *type_url);

/* AUTO(message_free), for what was unpacked. */
void message_free_auto(void *scoped);

/* From nanoseconds since the epoch. */
Wire__Timestamp message_time(int64_t time);
