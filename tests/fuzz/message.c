/* What the warden and the verbs read from a sentry, and what the sentry reads from them. */
#include "protocol/message.h"
#include "base/auto.h"
#include "protocol/spec.h"

#include <ctype.h>
#include <string.h>
#include <sys/socket.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void code_all(struct codec *codec, struct run_spec *order, struct process_spec *process,
		     struct container_spec *container)
{
	run_spec_code(codec, order);
	process_spec_code(codec, process);
	container_spec_code(codec, container);
}

/* Whatever unpacks must pack again, and be no longer. */
static void check_specs(const struct message *message)
{
	struct reader body = message_reader(message);
	AUTO(codec_fini) struct codec in = { .in = &body };
	AUTO(buffer_fini) struct buffer packed = { 0 };
	struct container_spec container = { 0 };
	struct process_spec process = { 0 };
	struct run_spec order = { 0 };

	code_all(&in, &order, &process, &container);
	if (body.failed)
		return;
	code_all(&(struct codec){ .out = &packed }, &order, &process, &container);
	if (packed.size > message->body.size - body.left)
		abort();
}

static void check_words(const struct message *message)
{
	struct error error = { 0 };

	if (message_result(message, &error) > 0)
		abort();
	for (const char *next = error.text; *next; next++)
		if (!isprint((unsigned char)*next))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int ends[2] = { -1, -1 };
	AUTO(message_release) struct message message = { 0 };

	if (ends[0] < 0 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
		abort();
	if (channel_send(ends[0], data, size, NULL, 0, MSG_DONTWAIT) < 0 ||
	    message_receive(ends[1], &message, MSG_DONTWAIT) < 0)
		return 0;
	check_words(&message);
	check_specs(&message);
	return 0;
}
