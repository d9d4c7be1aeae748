/* picket-sentry: the kernel that guests talk to. Only the warden starts it. */
#include "base/loop.h"
#include "control/boot.h"
#include "control/requests.h"
#include "protocol/spec.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
	struct message request = { 0 };
	struct message reply = { 0 };
	struct error error = { 0 };

	if (getpid() != 1 || message_receive(SENTRY_CHANNEL_FD, &request, 0) < 0) {
		fputs("picket-sentry: this is a part of Picket; run picket or oci-run\n", stderr);
		return EXIT_FAILURE;
	}

	int result = boot(&request, &error) ?: requests_start();

	message_set_reply(&reply, &request, result, &error);
	if (message_send(SENTRY_CHANNEL_FD, &reply, 0) == 0 && result == 0) {
		message_release(&request);
		loop_run();
	}
	_exit(EXIT_FAILURE);
}
