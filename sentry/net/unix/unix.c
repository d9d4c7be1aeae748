/* UNIX sockets: names and connections.
 *
 * A path names a socket through its inode, and an abstract name through a table. Both exist only
 * in this sandbox: a socket file of the host's, in a mounted folder, refuses connections. Those
 * that --socket opens are mounts of a type of their own. */
#include "net/unix/unix.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "net/entropy.h"
#include "net/link/link.h"
#include "net/socket/option.h"
#include "net/socket/parcel.h"
#include "net/socket/socket_snapshot.h"
#include "policy/host_socket.h"
#include "vfs/context.h"
#include "vfs/inode.h"
#include "vfs/mount.h"
#include "vfs/name.h"
#include "vfs/snapshot.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

/* A name that we choose is five hex digits. */
#define AUTOMATIC_NAMES (1U << 20)
#define AUTOMATIC_DIGITS 5

static const struct socket_ops unix_ops;
static struct hash abstract_names;
static struct list stalled_on_several = LIST_INIT(stalled_on_several);

static struct unix_socket *unix_new(int type)
{
	struct unix_socket *self = socket_new(sizeof(*self), &unix_ops, AF_UNIX, type, 0);

	if (self)
		list_init(&self->stalled);
	return self;
}

static bool is_type(int type)
{
	return type == SOCK_STREAM || type == SOCK_DGRAM || type == SOCK_SEQPACKET;
}

int unix_create(int type, int protocol, struct socket **socket)
{
	if (protocol != 0 && protocol != PF_UNIX)
		return -EPROTONOSUPPORT;
	if (type == SOCK_RAW)
		type = SOCK_DGRAM;
	if (!is_type(type))
		return -ESOCKTNOSUPPORT;

	struct unix_socket *self = unix_new(type);
	if (!self)
		return -ENOBUFS;
	*socket = &self->socket;
	return 0;
}

/* Checks an address, and makes a path end at its terminator. */
static int parse_name(const struct socket_address *address, struct socket_address *name)
{
	if (address->size <= PATH_OFFSET || address->size > sizeof(struct sockaddr_un) ||
	    address->family != AF_UNIX)
		return -EINVAL;
	*name = (struct socket_address){ .size = address->size };
	memcpy(name->bytes, address->bytes, address->size);
	if (name->local.sun_path[0])
		name->size = PATH_OFFSET + strlen(name->bytes + PATH_OFFSET) + 1;
	return 0;
}

static uint64_t hash_of(const struct socket_address *name, int type)
{
	return hash_bytes(name->bytes, name->size, type);
}

static struct unix_socket *find_abstract(const struct socket_address *name, int type)
{
	hash_for_each_match(struct unix_socket, other, &abstract_names, link, hash_of(name, type))
		if (other->socket.type == type && other->name.size == name->size &&
		    memcmp(other->name.bytes, name->bytes, name->size) == 0)
			return other;
	return NULL;
}

int unix_find(struct unix_socket *self, struct task *task, const struct socket_address *address,
	      struct unix_socket **found)
{
	AUTO(path_put) struct path path = { 0 };
	struct socket_address name;
	int status = parse_name(address, &name);

	if (status < 0)
		return status;
	if (!name.local.sun_path[0]) {
		*found = find_abstract(&name, self->socket.type);
		return *found ? 0 : -ECONNREFUSED;
	}

	status = path_lookup(task, AT_FDCWD, name.bytes + PATH_OFFSET, LOOKUP_FOLLOW, &path);
	if (status == 0)
		status = path_permits(task, &path, PERMIT_WRITE);
	if (status < 0)
		return status;
	*found = S_ISSOCK(path_inode(&path)->attr.mode) ? path_inode(&path)->endpoint : NULL;
	if (!*found)
		return -ECONNREFUSED;
	return (*found)->socket.type == self->socket.type ? 0 : -EPROTOTYPE;
}

static int bind_abstract(struct unix_socket *self, const struct socket_address *name)
{
	if (find_abstract(name, self->socket.type))
		return -EADDRINUSE;
	self->name = *name;
	hash_add(&abstract_names, &self->link, hash_of(name, self->socket.type));
	return 0;
}

static int bind_automatic(struct unix_socket *self)
{
	struct socket_address name = { PATH_OFFSET + 1 + AUTOMATIC_DIGITS, .family = AF_UNIX };
	uint32_t start = entropy_u32();

	if (self->name.size > 0)
		return 0;
	for (uint32_t i = 0; i < AUTOMATIC_NAMES; i++) {
		snprintf(name.local.sun_path + 1, AUTOMATIC_DIGITS + 1, "%05x",
			 (start + i) % AUTOMATIC_NAMES);
		if (bind_abstract(self, &name) == 0)
			return 0;
	}
	return -ENOSPC;
}

int unix_name_if_needed(struct unix_socket *self)
{
	return self->socket.options.pass_credentials ? bind_automatic(self) : 0;
}

static int bind_path(struct unix_socket *self, struct task *task, const struct socket_address *name)
{
	/* Here the umask holds even in a folder that has a default list. */
	struct inode_spec spec = { .mode = self->socket.file->anon.mode & ~task->fs->umask };
	struct name_at at = { AT_FDCWD, name->bytes + PATH_OFFSET };
	AUTO(path_put) struct path path = { 0 };

	if (self->name.size > 0)
		return path_lookup(task, at.dirfd, at.name, 0, &path) == 0 ? -EADDRINUSE : -EINVAL;

	int status = name_create(task, at, &spec, &path);
	if (status < 0)
		return status == -EEXIST ? -EADDRINUSE : status;
	self->path = path_get(&path);
	path_inode(&path)->endpoint = self;
	self->name = *name;
	return 0;
}

static int unix_bind(struct socket *socket, struct task *task, const struct socket_address *address)
{
	struct unix_socket *self = unix_of(socket);
	struct socket_address name;

	if (address->size == PATH_OFFSET && address->family == AF_UNIX)
		return bind_automatic(self);
	if (parse_name(address, &name) < 0)
		return -EINVAL;
	if (name.local.sun_path[0])
		return bind_path(self, task, &name);
	return self->name.size > 0 ? -EINVAL : bind_abstract(self, &name);
}

static void set_peer_identity(struct unix_socket *self, struct pid *pid, const struct cred *cred)
{
	pid_put(self->peer_pid);
	cred_put(self->peer_cred);
	self->peer_pid = pid_get(pid);
	self->peer_cred = cred ? cred_get(cred) : NULL;
}

void unix_set_peer(struct unix_socket *self, struct unix_socket *peer)
{
	if (peer)
		socket_get(&peer->socket);
	if (self->peer)
		socket_put(&self->peer->socket);
	self->peer = peer;
}

void unix_stall(struct unix_socket *self, struct unix_socket *full)
{
	/* Two threads may wait on one socket for different receivers, and it has only one link.
	 * Then it goes on the list that every receiver wakes. */
	bool torn = list_is_linked(&self->stalled_link) && self->stalled_on != full;

	list_remove(&self->stalled_link);
	self->stalled_on = torn ? NULL : full;
	list_append(torn ? &stalled_on_several : &full->stalled, &self->stalled_link);
}

void unix_wake_stalled(struct unix_socket *self)
{
	struct list woken = LIST_INIT(woken);
	struct unix_socket *other;

	list_splice(&woken, &self->stalled);
	list_splice(&woken, &stalled_on_several);
	while ((other = list_first(&woken, struct unix_socket, stalled_link))) {
		list_remove(&other->stalled_link);
		socket_wake(&other->socket, SOCKET_WRITABLE);
	}
}

static int unix_pair(struct socket *first, struct socket *second, struct task *task)
{
	unix_set_peer(unix_of(first), unix_of(second));
	unix_set_peer(unix_of(second), unix_of(first));
	set_peer_identity(unix_of(first), task->process->pid, task->cred);
	set_peer_identity(unix_of(second), task->process->pid, task->cred);
	return 0;
}

static int connect_datagram(struct unix_socket *self, struct task *task,
			    const struct socket_address *address)
{
	struct unix_socket *peer = NULL;

	if (address->size < sizeof(address->family) || address->family != AF_UNSPEC) {
		int status = unix_find(self, task, address, &peer);

		if (status < 0)
			return status;
		if (peer->peer && peer->peer != self)
			return -EPERM;
	}

	/* Take the new peer first: our queue may hold its last descriptor. */
	bool changes = self->peer && self->peer != peer;
	unix_set_peer(self, peer);
	if (changes)
		parcels_discard(&self->socket);
	unix_wake_stalled(self);
	socket_wake(&self->socket, SOCKET_WRITABLE);
	return 0;
}

static int try_connect(struct unix_socket *self, struct task *task,
		       const struct socket_address *address)
{
	struct unix_socket *listener;
	int status = unix_find(self, task, address, &listener);

	if (status < 0)
		return status;
	if (!listener->socket.listening || (listener->socket.shut & SOCKET_SHUT_RECEIVE))
		return -ECONNREFUSED;
	if (socket_backlog_is_full(&listener->socket)) {
		unix_stall(self, listener);
		return -EAGAIN;
	}
	if (self->peer || self->socket.listening)
		return self->peer ? -EISCONN : -EINVAL;

	struct unix_socket *server = unix_new(self->socket.type);
	if (!server)
		return -ENOBUFS;
	unix_pair(&self->socket, &server->socket, task);
	set_peer_identity(self, listener->peer_pid, listener->peer_cred);
	server->name = listener->name;
	server->socket.options.pass_credentials = listener->socket.options.pass_credentials;
	socket_arrive(&listener->socket, &server->socket);
	socket_wake(&self->socket, SOCKET_WRITABLE);
	return 0;
}

static int connect_to_host(struct unix_socket *self, struct task *task, const char *path,
			   const struct socket_address *address)
{
	if (self->socket.type != SOCK_STREAM)
		return -EPROTOTYPE;

	AUTO(close) int fd = gate_open_socket(task, path);
	if (fd < 0)
		return fd;
	if (self->peer || self->socket.listening)
		return self->peer ? -EISCONN : -EINVAL;

	struct unix_socket *end = unix_new(SOCK_STREAM);
	if (!end)
		return -ENOBUFS;
	if (unix_bridge(end, fd) < 0) {
		socket_close(&end->socket);
		return -ENOBUFS;
	}
	fd_take(&fd);
	unix_pair(&self->socket, &end->socket, task);
	/* A client may check that its server is its own user, and cannot see the process. */
	set_peer_identity(self, NULL, task->cred);
	parse_name(address, &end->name);
	socket_wake(&self->socket, SOCKET_WRITABLE);
	return 0;
}

/* For an address at which no guest listens. */
static int connect_beyond(struct unix_socket *self, struct task *task,
			  const struct socket_address *address)
{
	AUTO(path_put) struct path path = { 0 };
	struct socket_address name;
	char text[PATH_MAX];

	if (parse_name(address, &name) < 0 || !name.local.sun_path[0] ||
	    path_lookup(task, AT_FDCWD, name.bytes + PATH_OFFSET, LOOKUP_FOLLOW, &path) < 0 ||
	    !S_ISSOCK(path_inode(&path)->attr.mode) || path_inode(&path)->endpoint)
		return -ECONNREFUSED;
	if (strcmp(path.dentry->sb->type, HOST_SOCKET_MOUNT) == 0)
		return connect_to_host(self, task, path.mount->source, address);
	/* Only a file system that has the host beneath it needs to catch up. */
	if (path.dentry->sb->catch_up &&
	    path_format(&path, &task->fs->root, text, sizeof(text)) >= 0)
		gate_socket_refused(task, text);
	return -ECONNREFUSED;
}

static int unix_connect(struct socket *socket, struct task *task,
			const struct socket_address *address, bool nonblock)
{
	int status = unix_name_if_needed(unix_of(socket));

	if (status == 0 && socket->type == SOCK_DGRAM)
		return connect_datagram(unix_of(socket), task, address);
	while (status == 0) {
		status = try_connect(unix_of(socket), task, address);
		if (status != -EAGAIN || nonblock)
			break;
		status = socket_wait(socket, task, POLLOUT);
	}
	return status == -ECONNREFUSED ? connect_beyond(unix_of(socket), task, address) : status;
}

static int unix_listen(struct socket *socket, struct task *task)
{
	struct unix_socket *self = unix_of(socket);

	if (socket->type == SOCK_DGRAM)
		return -EOPNOTSUPP;
	if (self->name.size == 0 || self->peer)
		return -EINVAL;
	set_peer_identity(self, task->process->pid, task->cred);
	return 0;
}

static void unix_accepted(struct socket *listener)
{
	unix_wake_stalled(unix_of(listener));
}

static int unix_name(struct socket *socket, bool peer, struct socket_address *address)
{
	const struct unix_socket *named = peer ? unix_of(socket)->peer : unix_of(socket);

	if (!named)
		return -ENOTCONN;
	*address = named->name;
	address->family = AF_UNIX;
	address->size = MAX(address->size, PATH_OFFSET);
	return 0;
}

static int unix_shutdown(struct socket *socket, enum socket_shut how)
{
	struct unix_socket *peer = unix_of(socket)->peer;

	socket->shut |= how;
	socket_wake(socket, WAIT_ANY);
	unix_wake_stalled(unix_of(socket));
	if (peer && socket->type != SOCK_DGRAM) {
		peer->socket.shut |= (how & SOCKET_SHUT_SEND ? SOCKET_SHUT_RECEIVE : 0) |
				     (how & SOCKET_SHUT_RECEIVE ? SOCKET_SHUT_SEND : 0);
		socket_wake(&peer->socket, WAIT_ANY);
	}
	return 0;
}

static void unix_close(struct socket *socket)
{
	struct unix_socket *self = unix_of(socket);

	if (self->peer && socket->type != SOCK_DGRAM && (socket->parcel_count > 0 || !socket->file))
		self->peer->socket.error = -ECONNRESET;
	unix_shutdown(socket, SOCKET_SHUT_BOTH);
	unix_set_peer(self, NULL);
	set_peer_identity(self, NULL, NULL);
	list_remove(&self->stalled_link);
	hash_remove(&abstract_names, &self->link);
	if (self->path.dentry)
		path_inode(&self->path)->endpoint = NULL;
	path_put(&self->path);
}

static void unix_summarize(struct socket *socket, struct socket_summary *summary)
{
	const struct unix_socket *peer = unix_of(socket)->peer;

	summary->state = peer ? TCP_ESTABLISHED : TCP_CLOSE;
	summary->unsent = socket->sent_cost;
	summary->peer_inode = peer ? socket_inode(&peer->socket) : 0;
	list_for_each(struct parcel, parcel, &socket->parcels, member) {
		summary->unread += parcel->size - parcel->taken;
		if (socket->type == SOCK_DGRAM)
			break;
	}
}

static int unix_set_option(struct socket *socket UNUSED, struct task *task UNUSED, int level UNUSED,
			   int name UNUSED, struct reader value UNUSED)
{
	return -EOPNOTSUPP;
}

static int unix_get_option(struct socket *socket, struct task *task, int level, int name,
			   struct buffer *value)
{
	const struct unix_socket *self = unix_of(socket);
	const struct cred *cred = self->peer_cred;

	if (level != SOL_SOCKET)
		return -EOPNOTSUPP;
	if (name == SO_PEERCRED && cred) {
		struct ucred peer = { pid_number(self->peer_pid, task), cred->euid, cred->egid };

		return option_answer(value, &peer, sizeof(peer));
	}
	if (name == SO_PEERGROUPS)
		return cred ? option_answer(value, cred->groups->ids,
					    cred->groups->count * sizeof(gid_t))
			    : -ENODATA;
	return -ENOPROTOOPT;
}

static void claim_path(struct snapshot *snapshot, void *object)
{
	struct unix_socket *self = object;
	struct inode *inode = path_inode(&self->path);

	if (snapshot_check(snapshot, inode && S_ISSOCK(inode->attr.mode) && !inode->endpoint,
			   "socket path"))
		inode->endpoint = self;
}

static void visit_name(struct unix_socket *self, struct snapshot *snapshot)
{
	bool abstract =
		self->name.size > 0 && find_abstract(&self->name, self->socket.type) == self;

	snapshot_address(snapshot, &self->name);
	snapshot_bool(snapshot, &abstract);
	snapshot_path(snapshot, &self->path);
	if (!snapshot_is_loading(snapshot) ||
	    !snapshot_check(snapshot, self->name.size == 0 || self->name.size > PATH_OFFSET,
			    "socket name"))
		return;
	if (abstract && bind_abstract(self, &self->name) < 0)
		snapshot_fail(snapshot, -EADDRINUSE, "an abstract socket's name is in use");
	if (self->path.dentry)
		snapshot_later(snapshot, SNAPSHOT_CONNECT, claim_path, self);
}

static void unix_visit(struct socket *socket, struct snapshot *snapshot)
{
	struct unix_socket *self = unix_of(socket);
	struct socket *peer = self->peer ? &self->peer->socket : NULL;

	visit_name(self, snapshot);
	snapshot_pid(snapshot, &self->peer_pid);
	snapshot_cred(snapshot, &self->peer_cred);
	snapshot_socket(snapshot, &peer, true);
	if (snapshot_check(snapshot, is_type(socket->type) && (!peer || peer->ops == &unix_ops),
			   "UNIX socket"))
		self->peer = peer ? unix_of(peer) : NULL;
}

static const struct socket_ops unix_ops = {
	.bind = unix_bind,
	.connect = unix_connect,
	.pair = unix_pair,
	.listen = unix_listen,
	.accepted = unix_accepted,
	.name = unix_name,
	.shutdown = unix_shutdown,
	.send = unix_send,
	.receive = unix_receive,
	.poll = unix_poll,
	.summarize = unix_summarize,
	.set_option = unix_set_option,
	.get_option = unix_get_option,
	.visit = unix_visit,
	.close = unix_close,
};
