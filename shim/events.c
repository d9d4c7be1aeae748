#include "shim/events.h"

#include <err.h>

#include "base/waitq.h"
#include "shim/local.h"
#include "shim/ttrpc.h"

#define ANSWER_PATIENCE (5 * NS_PER_SECOND)
#define RETRY_FIRST (10 * NS_PER_MS)
#define RETRY_LONGEST (2 * NS_PER_SECOND)

enum {
	QUEUE_MAX = 4096
};

struct event {
	struct list link;
	struct buffer forward; /* a packed Wire__Forward */
};

static struct {
	const char *address, *namespace;
	struct list queue;
	size_t count;
	bool sending;
	struct ttrpc_link *link;
	uint32_t stream; /* of the last request; a client's are odd */
	bool answered;
	struct waitq changed;
} events;

void events_init(const char *address, const char *namespace)
{
	events.address = address;
	events.namespace = namespace;
	list_init(&events.queue);
	waitq_init(&events.changed);
}

/* An event that containerd refuses would be refused again, so any answer settles it. */
static void receive(UNUSED struct ttrpc_link *link, const struct ttrpc_frame *frame)
{
	if (!frame)
		events.link = NULL;
	else if (frame->type == TTRPC_RESPONSE && frame->stream == events.stream)
		events.answered = true;
	waitq_wake(&events.changed, WAIT_ANY);
}

static bool deliver(const struct event *event)
{
	Wire__Request request = WIRE__REQUEST__INIT;

	if (!events.link) {
		int socket = local_dial(events.address);

		events.link = socket < 0 ? NULL : ttrpc_link_open(socket, receive);
		if (!events.link)
			return false;
		events.stream = UINT32_MAX;
	}

	request.service = "containerd.services.events.ttrpc.v1.Events";
	request.method = "Forward";
	request.payload =
		(ProtobufCBinaryData){ event->forward.size, (uint8_t *)event->forward.data };
	events.stream += 2;
	events.answered = false;
	ttrpc_link_send(events.link, events.stream, TTRPC_REQUEST, &request.base);

	int64_t deadline = clock_now() + ANSWER_PATIENCE;
	while (events.link && !events.answered)
		if (!waitq_wait(&events.changed, WAIT_ANY, deadline) && events.link)
			ttrpc_link_close(events.link);
	return events.answered;
}

static void send_queue(UNUSED void *argument)
{
	struct event *event;

	while ((event = list_first(&events.queue, struct event, link))) {
		for (int64_t pause = RETRY_FIRST; !deliver(event);
		     pause = MIN(2 * pause, RETRY_LONGEST))
			fiber_suspend_until(clock_now() + pause);
		list_remove(&event->link);
		buffer_fini(&event->forward);
		free(event);
		events.count--;
	}
	events.sending = false;
	waitq_wake(&events.changed, WAIT_ANY);
}

static bool pack_event(struct buffer *out, const char *topic, const char *type,
		       const ProtobufCMessage *event)
{
	AUTO(buffer_fini) struct buffer packed = { 0 };
	AUTO(buffer_fini) struct buffer type_url = { 0 };
	Wire__Timestamp now = message_time(clock_read(CLOCK_REALTIME));
	Wire__Any any = WIRE__ANY__INIT;
	Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
	Wire__Forward forward = WIRE__FORWARD__INIT;

	buffer_printf(&type_url, "containerd.events.%s", type);
	any.type_url = type_url.data;
	any.value = message_pack(event, &packed);
	envelope.timestamp = &now;
	envelope.namespace_ = (char *)events.namespace;
	envelope.topic = (char *)topic;
	envelope.event = &any;
	forward.envelope = &envelope;
	message_pack(&forward.base, out);
	return !type_url.failed && !packed.failed && !out->failed;
}

void events_publish(const char *topic, const char *type, const ProtobufCMessage *event)
{
	AUTO(buffer_fini) struct buffer forward = { 0 };
	struct event *queued = NULL;

	if (events.count < QUEUE_MAX && pack_event(&forward, topic, type, event))
		queued = malloc(sizeof(*queued));
	if (!queued) {
		warnx("dropped a %s event: %zu are waiting for containerd", topic, events.count);
		return;
	}
	queued->forward = forward;
	forward = (struct buffer){ 0 };
	list_append(&events.queue, &queued->link);
	events.count++;
	events.sending = events.sending || fiber_start(send_queue, NULL);
}

void events_drain(int64_t deadline)
{
	while (events.sending && waitq_wait(&events.changed, WAIT_ANY, deadline))
		continue;
}
