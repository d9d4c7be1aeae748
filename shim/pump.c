#include "shim/pump.h"

#include <fcntl.h>

#include "base/auto.h"

static void pump_turn(struct watch *watch, uint32_t events);

static void wait_for(struct pump *pump, int fd, uint32_t events)
{
	if (pump->watch.active && pump->watch.fd == fd)
		return;
	watch_remove(&pump->watch);
	if (watch_add(&pump->watch, fd, events, pump_turn) < 0)
		pump_stop(pump);
}

static void pump_turn(struct watch *watch, UNUSED uint32_t events)
{
	struct pump *pump = container_of(watch, struct pump, watch);

	if (pump->sent == pump->size) {
		ssize_t count = read(pump->from, pump->bytes, sizeof(pump->bytes));
		if (count < 0 && errno == EAGAIN)
			return;
		if (count <= 0) {
			pump_stop(pump);
			return;
		}
		pump->sent = 0;
		pump->size = count;
	}

	ssize_t count = write(pump->to, pump->bytes + pump->sent, pump->size - pump->sent);
	if (count < 0 && errno != EAGAIN) {
		pump_stop(pump);
		return;
	}
	pump->sent += MAX(count, 0);
	if (pump->sent < pump->size)
		wait_for(pump, pump->to, EPOLLOUT);
	else
		wait_for(pump, pump->from, EPOLLIN);
}

static int copy_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
		return -1;
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int pump_start(struct pump *pump, int from, int to)
{
	*pump = (struct pump){ .running = true,
			       .from = copy_nonblocking(from),
			       .to = copy_nonblocking(to) };

	int result = pump->from < 0 || pump->to < 0
			     ? -errno
			     : watch_add(&pump->watch, pump->from, EPOLLIN, pump_turn);
	if (result < 0)
		pump_stop(pump);
	return result;
}

void pump_stop(struct pump *pump)
{
	if (!pump->running)
		return;
	watch_remove(&pump->watch);
	fd_close(&pump->from);
	fd_close(&pump->to);
	pump->running = false;
}
