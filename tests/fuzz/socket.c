/* What a guest hands to a socket as bytes: netlink requests, control messages and options. */
#include <stdlib.h>

#include "net/inet/inet.h"
#include "net/netlink/netlink.h"
#include "net/netstack.h"
#include "net/socket/control.h"
#include "net/unix/unix.h"
#include "vfs/fdtable.h"

enum target {
	TARGET_REQUEST,
	TARGET_CONTROL,
	TARGET_OPTION,
	TARGET_COUNT
};

static struct process process;
static struct task task = { .process = &process };

static void start(void)
{
	task.cred = cred_new(0, 0);
	task.fds = fdtable_new();
	task.pid = process.pid = pid_new(pid_space_new(), 1);
	process.limits[RLIMIT_NOFILE].rlim_cur = FD_SETSIZE;
	if (netstack_start(true, 0) < 0)
		abort();
}

static struct file *open_one(uint8_t choice)
{
	int family = choice & 1 ? AF_INET : AF_INET6;
	int type = choice & 2 ? SOCK_STREAM : SOCK_DGRAM;
	struct socket *socket;
	int status;

	if (choice & 4)
		status = inet_create(&task, family, type, 0, &socket);
	else if (choice & 8)
		status = unix_create(type, 0, &socket);
	else
		status = netlink_create(SOCK_RAW, choice & 1 ? NETLINK_ROUTE : NETLINK_SOCK_DIAG,
					&socket);
	if (status < 0)
		abort();
	return socket_open(socket, &task, true);
}

static void try_option(struct socket *socket, struct reader input)
{
	AUTO(buffer_fini) struct buffer value = { 0 };
	int level = reader_be16(&input);
	int name = reader_u8(&input);

	socket_set_option(socket, &task, level, name, input);
	socket_get_option(socket, &task, level, name, &value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of(data, size);

	if (!task.cred)
		start();

	AUTO(file_put) struct file *file = open_one(reader_u8(&input));
	AUTO(file_put) struct file *passed = open_one(reader_u8(&input));
	enum target target = reader_u8(&input) % TARGET_COUNT;
	struct uio bytes = uio_local((void *)input.next, input.left);
	AUTO(message_fini) struct message message = { &task, &bytes, .flags = MSG_DONTWAIT };
	struct socket *socket = socket_of(file);

	fdtable_replace(task.fds, 0, passed, false);
	if (target == TARGET_CONTROL)
		control_parse(socket, &message, input);
	else if (target == TARGET_OPTION)
		try_option(socket, input);
	else if (socket->family == AF_NETLINK)
		socket_send(socket, &message);
	audit_call_reset(&task.audit);
	return 0;
}
