/* Taking a snapshot, as the verb sees it. The sentry fills two files; all else is done here. */
#include "base/auto.h"
#include "sandbox/control.h"
#include "snapshot/image.h"

#include <signal.h>

static int ask(int connection, const struct sandbox_ref *ref, enum message_type type, int value,
	       struct message *reply, struct error *error)
{
	AUTO(message_release) struct message request = control_request(ref, type, value);

	return control_call(connection, &request, reply, error);
}

static int fill(struct image *image, int connection, const struct sandbox_ref *ref,
		struct error *error)
{
	AUTO(message_release) struct message request = control_request(ref, MESSAGE_CHECKPOINT, 0);
	AUTO(message_release) struct message origin = { 0 };
	AUTO(message_release) struct message saved = { 0 };
	int result = ask(connection, ref, MESSAGE_ORIGIN, 0, &origin, error);

	buffer_add(&image->origin, origin.body.data, origin.body.size);
	result = result ?: image_pass(image, &request);
	result = result ?: control_call(connection, &request, &saved, error);

	struct reader clocks = message_reader(&saved);
	return result ?: reader_copy(&clocks, &image->clocks, sizeof(image->clocks)) ? 0 : -EBADMSG;
}

int sandbox_checkpoint(const struct sandbox_ref *ref, const char *image_dir, bool leave_running,
		       struct error *error)
{
	AUTO(image_fini) struct image image = IMAGE_INIT;
	AUTO(close) int connection = control_connect(ref, error);
	int result = connection < 0 ? connection : image_begin(&image, image_dir, error);

	/* It must do nothing after the snapshot, yet go on if the snapshot comes to nothing. */
	if (!leave_running)
		result = result
				 ?: ask(connection, ref, MESSAGE_PAUSE, PAUSE_WHILE_CONNECTED, NULL,
					error);
	result = result ?: fill(&image, connection, ref, error);
	result = result ?: image_commit(&image, error);
	if (!leave_running)
		result = result ?: ask(connection, ref, MESSAGE_SIGNAL_ALL, SIGKILL, NULL, error);
	return result;
}
