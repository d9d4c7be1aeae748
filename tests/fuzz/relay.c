/* The input is a message from the sentry to the warden's relay. The relay has no link and no rule,
 * so whatever it is asked, it makes no network socket. */
#include "relay/relay.h"

#include <sys/socket.h>

#include "base/auto.h"
#include "oci/config.h"
#include "policy/settings.h"
#include "relay/relay_core.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char reply[RELAY_BODY_MAX];
	static bool started;
	AUTO(buffer_fini) struct buffer summary = { 0 };
	struct error error = { 0 };

	if (!started && loop_init() < 0)
		abort();
	started = true;

	AUTO(close)
	int sentry = relay_open(&(struct settings){ 0 }, &(struct oci_config){ 0 }, NULL, &error);
	if (sentry < 0)
		abort();
	channel_send(sentry, data, size, NULL, 0, MSG_DONTWAIT);
	relay_describe_refusals(&summary);
	for (size_t i = 0; i < summary.size; i++)
		if (summary.data[i] != '\n' && (summary.data[i] < ' ' || summary.data[i] > '~'))
			abort();
	/* With no room for a descriptor, a reply that carried one would fail. */
	if (channel_receive(sentry, reply, sizeof(reply), NULL, MSG_DONTWAIT) == -EMSGSIZE)
		abort();
	relay_close();
	return 0;
}
