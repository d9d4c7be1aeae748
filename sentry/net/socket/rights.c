/* Descriptors in flight.
 *
 * A socket can be sent through itself, or round a ring, and then keeps itself open. So after
 * a close we look among the sockets in flight for those whose every reference is explained by the
 * queues of others like them, and empty their queues. */
#include "net/socket/rights.h"

#include <sys/resource.h>

#include "base/timer.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "net/socket/control.h"
#include "net/socket/parcel.h"
#include "vfs/anon_inode.h"
#include "vfs/fdtable.h"
#include "vfs/file_snapshot.h"

#define COLLECT_DELAY (10 * NS_PER_MS)

static struct list flying = LIST_INIT(flying); /* sockets, by `flight_link` */
static struct list dying = LIST_INIT(dying);
static size_t files_in_flight;
static struct timer collector;

static void take_off(struct file *file)
{
	struct socket *socket = socket_of(file);

	if (socket && socket->in_flight++ == 0)
		list_append(&flying, &socket->flight_link);
	files_in_flight++;
}

int rights_add(struct rights **rights, struct task *task, int fd)
{
	AUTO(file_put) struct file *file = fdtable_get_any(task->fds, fd);

	if (!file)
		return -EBADF;

	/* An O_PATH file can hold a socket, by a reference that the collector could not follow. */
	struct file *held = file->inode ? anon_inode_file(file->inode) : NULL;
	if (held && socket_of(held))
		return -EOPNOTSUPP;
	if (files_in_flight > task_rlimit(task, RLIMIT_NOFILE) + RIGHTS_MAX &&
	    !cred_capable(task->cred, CAP_SYS_RESOURCE))
		return -ETOOMANYREFS;
	if (!*rights)
		*rights = charged_alloc(sizeof(**rights));
	if (!*rights)
		return -ENOMEM;
	if ((*rights)->count == RIGHTS_MAX)
		return -EINVAL;

	take_off(file);
	(*rights)->files[(*rights)->count++] = TAKE(file);
	return 0;
}

static void land(struct file *file)
{
	struct socket *socket = socket_of(file);

	if (socket && --socket->in_flight == 0)
		list_remove(&socket->flight_link);
	files_in_flight--;
	file_put(file);
}

void rights_free(struct rights *rights)
{
	for (size_t i = 0; rights && i < rights->count; i++)
		land(rights->files[i]);
	charged_free(rights);
}

void rights_install(const struct rights *rights, struct message *message)
{
	size_t room = control_room(message) / sizeof(int);
	int fds[RIGHTS_MAX];
	size_t count = 0;

	for (; count < MIN(rights->count, room); count++) {
		fds[count] = fd_install(message->task, rights->files[count],
					message->flags & MSG_CMSG_CLOEXEC);
		if (fds[count] < 0)
			break;
	}
	if (count > 0)
		control_put(message, SOL_SOCKET, SCM_RIGHTS, fds, count * sizeof(int));
	if (count < rights->count)
		message->result_flags |= MSG_CTRUNC;
}

static void visit_queue(struct socket *socket, void (*visit)(struct parcel *))
{
	list_for_each(struct parcel, parcel, &socket->parcels, member)
		if (parcel->rights)
			visit(parcel);
}

/* Visits each parcel with rights that whoever holds this socket could come to read. */
static void visit_parcels(struct socket *socket, void (*visit)(struct parcel *))
{
	visit_queue(socket, visit);
	list_for_each(struct socket, arrival, &socket->arrivals, arrival_link)
		visit_queue(arrival, visit);
}

static void explain(struct parcel *parcel)
{
	for (size_t i = 0; i < parcel->rights->count; i++) {
		struct socket *socket = socket_of(parcel->rights->files[i]);

		if (socket)
			socket->unexplained--;
	}
}

static void keep(struct socket *socket)
{
	socket->unexplained = 1;
	list_remove(&socket->flight_link);
	list_append(&flying, &socket->flight_link);
}

static void keep_contents(struct parcel *parcel)
{
	for (size_t i = 0; i < parcel->rights->count; i++) {
		struct socket *socket = socket_of(parcel->rights->files[i]);

		if (socket && socket->unexplained == 0)
			keep(socket);
	}
}

static void condemn(struct parcel *parcel)
{
	list_append(&dying, &TAKE(parcel->rights)->member);
}

static void collect(struct timer *timer UNUSED)
{
	struct list suspects = LIST_INIT(suspects);

	list_splice(&suspects, &flying);
	list_for_each(struct socket, socket, &suspects, flight_link)
		socket->unexplained = socket->file->references;
	list_for_each(struct socket, socket, &suspects, flight_link)
		visit_parcels(socket, explain);
	list_for_each_safe(struct socket, socket, &suspects, flight_link)
		if (socket->unexplained > 0)
			keep(socket);

	/* The list grows at its end as we walk it. */
	list_for_each(struct socket, socket, &flying, flight_link)
		visit_parcels(socket, keep_contents);
	list_for_each(struct socket, socket, &suspects, flight_link)
		visit_parcels(socket, condemn);
	list_splice(&flying, &suspects);
	list_for_each_safe(struct rights, rights, &dying, member)
		rights_free(rights);
	list_init(&dying);
}

void rights_collect_soon(void)
{
	if (!list_is_empty(&flying) && !collector.armed)
		timer_arm(&collector, clock_now() + COLLECT_DELAY, collect);
}

static void take_off_again(struct snapshot *snapshot UNUSED, void *file)
{
	take_off(file);
}

void rights_snapshot(struct snapshot *snapshot, struct rights **rights)
{
	size_t count = snapshot_count(snapshot, *rights ? (*rights)->count : 0, RIGHTS_MAX);

	if (count == 0)
		return;
	if (!*rights)
		*rights = charged_alloc(sizeof(**rights));
	if (!snapshot_check_memory(snapshot, *rights))
		return;
	(*rights)->count = count;
	for (size_t i = 0; i < count; i++) {
		snapshot_file(snapshot, &(*rights)->files[i]);
		snapshot_check(snapshot, (*rights)->files[i], "descriptor in flight");
		snapshot_later(snapshot, SNAPSHOT_CONNECT, take_off_again, (*rights)->files[i]);
	}
}
