#include "shim/message.h"

#include <string.h>

#include "base/clock.h"

ProtobufCBinaryData message_pack(const ProtobufCMessage *message, struct buffer *out)
{
	void *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message) + 1);

	if (room)
		buffer_commit(out, protobuf_c_message_pack(message, room));
	return (ProtobufCBinaryData){ out->size, (uint8_t *)out->data };
}

void *message_unpack(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes)
{
	return protobuf_c_message_unpack(type, NULL, bytes.len, bytes.data);
}

void *message_unpack_any(const ProtobufCMessageDescriptor *type, const Wire__Any *any,
			 const char *type_url)
{
	if (!any)
		return NULL;

	const char *slash = strrchr(any->type_url, '/');
	return strcmp(slash ? slash + 1 : any->type_url, type_url) == 0
		       ? message_unpack(type, any->value)
		       : NULL;
}

void message_free_auto(void *scoped)
{
	ProtobufCMessage *message = *(void **)scoped;

	if (message)
		protobuf_c_message_free_unpacked(message, NULL);
}

Wire__Timestamp message_time(int64_t time)
{
	Wire__Timestamp stamp = WIRE__TIMESTAMP__INIT;

	stamp.seconds = time / NS_PER_SECOND;
	stamp.nanos = (int32_t)(time % NS_PER_SECOND);
	return stamp;
}
