/* Copies of frames that must wait. */
#include "kernel/charge.h"
#include "net/link/packet.h"

size_t frame_size_of(const struct frame *frame)
{
	size_t size = 0;

	for (size_t i = 0; i < ARRAY_SIZE(frame->parts); i++)
		size += frame->parts[i].iov_len;
	return size;
}

struct frame_copy *frame_copy_new(const struct frame *frame, struct list *queue)
{
	size_t size = frame_size_of(frame);
	struct frame_copy *copy = charged_alloc(sizeof(*copy) + size);

	if (!copy)
		return NULL;

	uint8_t *end = copy->bytes;
	for (size_t i = 0; i < ARRAY_SIZE(frame->parts); i++)
		if (frame->parts[i].iov_len > 0)
			end = mempcpy(end, frame->parts[i].iov_base, frame->parts[i].iov_len);
	copy->frame = (struct frame){
		frame->offload, frame->ethertype, { { copy->bytes, size } }, frame->peer
	};
	list_append(queue, &copy->member);
	return copy;
}

void frame_copy_free(struct frame_copy *copy)
{
	list_remove(&copy->member);
	charged_free(copy);
}
