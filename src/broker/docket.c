#include "broker/docket.h"

#include <sys/socket.h>

#include "base/auto.h"
#include "base/channel.h"

static void docket_ready(struct watch *watch, UNUSED uint32_t events)
{
	waitq_wake(&container_of(watch, struct docket, watch)->changed, WAIT_ANY);
}

int docket_init(struct docket *docket, int fd)
{
	*docket = (struct docket){ .fd = fd };
	waitq_init(&docket->changed);
	return watch_add(&docket->watch, fd, EPOLLIN | EPOLLOUT | EPOLLET, docket_ready);
}

void docket_fini(struct docket *docket)
{
	watch_remove(&docket->watch);
	fd_close(&docket->fd);
}

static int note_send(struct docket *docket, const void *note, size_t size)
{
	int result;

	while ((result = channel_send(docket->fd, note, size, NULL, 0, MSG_DONTWAIT)) == -EAGAIN)
		waitq_wait(&docket->changed, WAIT_ANY, NO_DEADLINE);
	return result;
}

void docket_ask(struct docket *docket, struct broker_note *note, struct broker_ruling *ruling)
{
	note->outcome = (struct broker_outcome){ .number = ++docket->asked };

	ssize_t size = note_send(docket, note, sizeof(*note)) ?: -EAGAIN;
	while (size == -EAGAIN && (size = channel_receive(docket->fd, ruling, sizeof(*ruling), NULL,
							  MSG_DONTWAIT)) == -EAGAIN)
		waitq_wait(&docket->changed, WAIT_ANY, NO_DEADLINE);
	if (size != sizeof(*ruling))
		*ruling = (struct broker_ruling){ HTTP_CODE_BAD_GATEWAY, true,
						  "the request could not be judged" };
}

void docket_report(struct docket *docket, const struct broker_outcome *outcome)
{
	note_send(docket, outcome, sizeof(*outcome));
}
