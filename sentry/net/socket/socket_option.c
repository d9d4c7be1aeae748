/* The options at SOL_SOCKET. */
#include "kernel/snapshot.h"
#include "net/link/interface.h"
#include "net/socket/option.h"
#include "net/socket/socket.h"
#include "net/tunable.h"

/* Linux's floors, which apply after it has doubled the value. */
#define SEND_BUFFER_MIN 4608
#define RECEIVE_BUFFER_MIN 2304
#define FORCED_BUFFER_MAX (64 * MIB)

#define UNPRIVILEGED_PRIORITY_MAX 6

#define ROW(name, member) SOL_SOCKET, name, .offset = offsetof(struct socket_options, member)

static const struct option_row rows[] = {
	{ ROW(SO_BROADCAST, broadcast) },
	{ ROW(SO_DEBUG, debug) },
	{ ROW(SO_DONTROUTE, dont_route) },
	{ ROW(SO_KEEPALIVE, keepalive) },
	{ ROW(SO_MARK, mark), .least = INT32_MIN, .most = INT32_MAX },
	{ ROW(SO_NO_CHECK, no_check) },
	{ ROW(SO_OOBINLINE, oob_inline) },
	{ ROW(SO_PASSCRED, pass_credentials) },
	{ ROW(SO_PRIORITY, priority), .least = INT32_MIN, .most = INT32_MAX },
	{ ROW(SO_RCVLOWAT, receive_low_water), .least = 1, .most = INT32_MAX },
	{ ROW(SO_REUSEADDR, reuse_address) },
	{ ROW(SO_REUSEPORT, reuse_port) },
	{ ROW(SO_TIMESTAMP, timestamp) },
	{ ROW(SO_TIMESTAMPNS, timestamp_ns) },
};
static const struct option_table table = { rows, ARRAY_SIZE(rows) };

void socket_options_snapshot(struct snapshot *snapshot, struct socket_options *options)
{
	option_table_snapshot(snapshot, table, options);
	SNAPSHOT_FIELD(snapshot, "socket_option.send_buffer", options->send_buffer);
	SNAPSHOT_FIELD(snapshot, "socket_option.receive_buffer", options->receive_buffer);
	SNAPSHOT_FIELD(snapshot, "socket_option.device", options->device);
	SNAPSHOT_FIELD(snapshot, "socket_option.linger", options->linger);
	SNAPSHOT_FIELD(snapshot, "socket_option.send_timeout", options->send_timeout);
	SNAPSHOT_FIELD(snapshot, "socket_option.receive_timeout", options->receive_timeout);
	snapshot_check(snapshot,
		       (size_t)options->send_buffer <= 2 * FORCED_BUFFER_MAX &&
			       (size_t)options->receive_buffer <= 2 * FORCED_BUFFER_MAX &&
			       options->send_timeout >= 0 && options->receive_timeout >= 0,
		       "socket option");
}

static int set_timeout(int64_t *timeout, struct reader value)
{
	struct timeval time;

	if (!reader_copy(&value, &time, sizeof(time)))
		return -EINVAL;
	if (time.tv_usec < 0 || time.tv_usec >= US_PER_SECOND)
		return -EDOM;
	if (time.tv_sec < 0)
		*timeout = 0;
	else
		*timeout =
			ns_from_timespec((struct timespec){ time.tv_sec, time.tv_usec * NS_PER_US })
				?: NO_DEADLINE;
	return 0;
}

static int get_timeout(int64_t timeout, struct buffer *value)
{
	struct timespec time = ns_to_timespec(timeout == NO_DEADLINE ? 0 : timeout);
	struct timeval coarse = { time.tv_sec, time.tv_nsec / NS_PER_US };

	return option_answer(value, &coarse, sizeof(coarse));
}

static int set_device(struct socket *socket, struct reader value)
{
	char name[INTERFACE_NAME_SIZE] = "";

	reader_copy(&value, name, MIN(value.left, sizeof(name) - 1));

	const struct interface *interface = interface_by_name(name);
	if (!interface && name[0])
		return -ENODEV;
	socket->options.device = interface ? interface->config.index : 0;
	return 0;
}

static int get_device(const struct socket *socket, struct buffer *value)
{
	const struct interface *interface = interface_by_index(socket->options.device);

	return interface ? option_answer(value, interface->config.name,
					 strlen(interface->config.name) + 1)
			 : 0;
}

static int set_linger(struct socket *socket, struct reader value)
{
	struct linger linger;

	if (!reader_copy(&value, &linger, sizeof(linger)))
		return -EINVAL;
	socket->options.linger.l_onoff = linger.l_onoff != 0;
	if (linger.l_onoff)
		socket->options.linger.l_linger = linger.l_linger;
	return 0;
}

static int buffer_size(int wanted, size_t least, size_t most)
{
	return (int)MAX(2 * MIN((unsigned)wanted, MIN(most, FORCED_BUFFER_MAX)), least);
}

/* A TCP buffer that the guest has not sized shows what it would start with on Linux. */
static int buffer_shown(const struct socket *socket, int chosen, const unsigned *tcp_sizes)
{
	bool is_tcp = socket->type == SOCK_STREAM && socket->family != AF_UNIX;

	return chosen ?: (int)(is_tcp ? tcp_sizes[TUNABLE_USUAL] : SOCKET_BUFFER_DEFAULT);
}

static bool is_permitted(const struct task *task, int name, int number)
{
	if (cred_capable(task->cred, CAP_NET_ADMIN))
		return true;
	if (name == SO_MARK ||
	    (name == SO_PRIORITY && (unsigned)number > UNPRIVILEGED_PRIORITY_MAX))
		return cred_capable(task->cred, CAP_NET_RAW);
	return name != SO_SNDBUFFORCE && name != SO_RCVBUFFORCE && !(name == SO_DEBUG && number);
}

static int set_common(struct socket *socket, struct task *task, int name, struct reader value)
{
	struct socket_options *options = &socket->options;
	int number;

	if (name == SO_BINDTODEVICE)
		return set_device(socket, value);
	if (option_read_int(value, &number) < 0)
		return -EINVAL;
	if (!is_permitted(task, name, number))
		return name == SO_DEBUG ? -EACCES : -EPERM;

	switch (name) {
	case SO_SNDBUF:
	case SO_SNDBUFFORCE:
		options->send_buffer = buffer_size(number, SEND_BUFFER_MIN,
						   name == SO_SNDBUF ? tunables.send_buffer_max
								     : FORCED_BUFFER_MAX);
		socket_wake(socket, SOCKET_WRITABLE);
		return 0;
	case SO_RCVBUF:
	case SO_RCVBUFFORCE:
		options->receive_buffer = buffer_size(
			number, RECEIVE_BUFFER_MIN,
			name == SO_RCVBUF ? tunables.receive_buffer_max : FORCED_BUFFER_MAX);
		return 0;
	case SO_RCVLOWAT:
		options->receive_low_water = number < 0 ? INT32_MAX : MAX(number, 1);
		return 0;
	case SO_LINGER:
		return set_linger(socket, value);
	case SO_SNDTIMEO:
		return set_timeout(&options->send_timeout, value);
	case SO_RCVTIMEO:
		return set_timeout(&options->receive_timeout, value);
	default:
		return option_table_set(table, options, SOL_SOCKET, name, value);
	}
}

static int get_common(struct socket *socket, int name, struct buffer *value)
{
	const struct socket_options *options = &socket->options;

	switch (name) {
	case SO_TYPE:
		return option_answer_int(value, socket->type);
	case SO_DOMAIN:
		return option_answer_int(value, socket->family);
	case SO_PROTOCOL:
		return option_answer_int(value, socket->protocol);
	case SO_ERROR:
		return option_answer_int(value, -socket_take_error(socket));
	case SO_ACCEPTCONN:
		return option_answer_int(value, socket->listening);
	case SO_SNDBUF:
		return option_answer_int(value, buffer_shown(socket, options->send_buffer,
							     tunables.tcp_send_buffer));
	case SO_RCVBUF:
		return option_answer_int(value, buffer_shown(socket, options->receive_buffer,
							     tunables.tcp_receive_buffer));
	case SO_SNDLOWAT:
		return option_answer_int(value, 1);
	case SO_INCOMING_NAPI_ID:
		return option_answer_int(value, 0);
	case SO_LINGER:
		return option_answer(value, &options->linger, sizeof(options->linger));
	case SO_SNDTIMEO:
		return get_timeout(options->send_timeout, value);
	case SO_RCVTIMEO:
		return get_timeout(options->receive_timeout, value);
	case SO_BINDTODEVICE:
		return get_device(socket, value);
	case SO_COOKIE:
		return option_answer(value, &socket->file->anon.ino,
				     sizeof(socket->file->anon.ino));
	case SO_PEERCRED:
		return option_answer(value, &(struct ucred){ 0, CRED_ID_NONE, CRED_ID_NONE },
				     sizeof(struct ucred));
	default:
		return option_table_get(table, options, SOL_SOCKET, name, value);
	}
}

int socket_set_option(struct socket *socket, struct task *task, int level, int name,
		      struct reader value)
{
	int status = level == SOL_SOCKET
			     ? set_common(socket, task, name, value)
			     : socket->ops->set_option(socket, task, level, name, value);

	if (status == 0 && socket->ops->configure)
		socket->ops->configure(socket);
	if (status == -ENOPROTOOPT)
		audit_unsupported(task);
	return status;
}

int socket_get_option(struct socket *socket, struct task *task, int level, int name,
		      struct buffer *value)
{
	int status = socket->ops->get_option(socket, task, level, name, value);

	if (level == SOL_SOCKET && status == -ENOPROTOOPT)
		status = get_common(socket, name, value);
	if (status == -ENOPROTOOPT)
		audit_unsupported(task);
	return value->failed ? -ENOMEM : status;
}
