/* The notify lane: one seccomp listener for all guests.
 *
 * Every operation on a listener walks its unanswered notifications. So only a few calls may wait
 * on it; beyond that, the oldest is parked in a ptrace stop, where it costs nothing. */
#include "platform/lanes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* Linux 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum {
	HELD_MAX = 16
};

static struct list held = LIST_INIT(held); /* the oldest first */
static unsigned held_count;
static bool is_synchronous;

void notify_set_synchronous(bool synchronous)
{
	if (synchronous == is_synchronous)
		return;
	is_synchronous = synchronous;
	/* An older kernel refuses, and is only slower for it. */
	ioctl(lanes.listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
	      synchronous ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0);
}

void notify_init(void)
{
	notify_set_synchronous(true);
}

/* ENOENT, for a thread that has been killed, is no fault. */
static void send_reply(uint64_t id, long result)
{
	struct seccomp_notif_resp reply = { .id = id, .val = result };

	ioctl(lanes.listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

void notify_forget(struct thread *thread)
{
	if (!thread->has_notification)
		return;
	thread->has_notification = false;
	list_remove(&thread->held_link);
	held_count--;
}

void notify_reply(struct thread *thread, long result)
{
	notify_forget(thread);
	send_reply(thread->notification, result);
}

static void hold(struct thread *thread, uint64_t id)
{
	if (held_count >= HELD_MAX)
		trace_send_interrupt(list_first(&held, struct thread, held_link));
	thread->has_notification = true;
	thread->notification = id;
	list_append(&held, &thread->held_link);
	held_count++;
}

static void lend(const struct thread *thread, uint64_t id, uint64_t slot)
{
	if (!thread->loans || slot >= HOST_SLOTS || thread->loans[slot].fd < 0) {
		send_reply(id, -EBADF);
		return;
	}

	struct seccomp_notif_addfd loan = {
		.id = id,
		.flags = SECCOMP_ADDFD_FLAG_SETFD | SECCOMP_ADDFD_FLAG_SEND,
		.srcfd = thread->loans[slot].fd,
		.newfd = thread->loan_fds[slot],
		.newfd_flags = thread->loan_fds[slot] < HOST_SLOTS ? O_CLOEXEC : 0,
	};
	if (ioctl(lanes.listener, SECCOMP_IOCTL_NOTIF_ADDFD, &loan) < 0)
		send_reply(id, -errno);
	else
		thread->process->loans[loan.newfd] = thread->loans[slot].name;
}

static void serve_script(struct thread *thread, const struct seccomp_notif *request)
{
	switch (request->data.nr) {
	case STUB_BORROW:
		lend(thread, request->id, request->data.args[0]);
		break;
	case STUB_RING: /* to report, or because it had stopped spinning when the script was ordered
			 */
		if (thread->mailbox && mailbox_take(thread))
			hold(thread, request->id);
		else
			send_reply(request->id, 0);
		break;
	case STUB_REPORT:
		hold(thread, request->id);
		thread->scripting = false;
		thread_wake_owner(thread);
		break;
	default:
		thread_kill(thread);
	}
}

/* The answer is in the mailbox. The thread did not spin, or gave up: before its call was taken,
 * while it was served, or too soon to see the answer. */
static void serve_ring(struct thread *thread, uint64_t id)
{
	hold(thread, id);
	spin_take_posted();
	if (!thread->in_call && !mailbox_take(thread))
		steer_reply(thread, 0);
	spin_note_ring();
}

static void take_call(struct thread *thread, const struct seccomp_notif *request)
{
	const struct seccomp_data *data = &request->data;

	thread->call = (struct call){
		.number = data->nr & ~STUB_CARRIED,
		.args = { data->args[0], data->args[1], data->args[2], data->args[3], data->args[4],
			  data->args[5] },
		.ip = data->instruction_pointer,
		.arch = data->arch,
	};
	hold(thread, request->id);
	thread_take_call(thread, data->instruction_pointer == stub_address(stub_plain_called));
}

void notify_receive(void)
{
	struct seccomp_notif request = { 0 };

	if (ioctl(lanes.listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
		return;

	struct thread *thread = thread_find((pid_t)request.pid);
	if (!thread || thread->interrupt_sent)
		send_reply(request.id, -HOST_ERESTARTSYS);
	else if (thread->scripting)
		serve_script(thread, &request);
	else if (request.data.nr == STUB_RING && thread->mailbox && !thread->has_notification)
		serve_ring(thread, request.id);
	else if (thread->running)
		take_call(thread, &request);
	else
		thread_kill(thread); /* The stub would not have called now, so it is not ours. */
}
