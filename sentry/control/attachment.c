#include "control/attachment.h"

#include "base/loop.h"
#include "control/guest_run.h"
#include "kernel/scope.h"
#include "kernel/task.h"
#include "protocol/message.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

/* A call is idle when it has looked so twice, this far apart, and has written nothing between. */
#define IDLE_INTERVAL (20 * NS_PER_MS)

struct attachment {
	struct guest_call *call;
	unsigned flags;
	struct watch socket;
	struct follower follower;
	uint64_t goal; /* without ATTACH_FOLLOW: how many bytes there were at the start */
	struct message input; /* what the call has not yet taken of the latest */
	bool has_input, is_input_done;
	bool has_lost_input, has_told_of_loss;
	bool is_gone; /* the client has closed its socket, but may have left input in it */
	bool is_over;
	int64_t idle_since; /* or 0 */
};

static void socket_changed(struct watch *watch, uint32_t events)
{
	struct attachment *attachment = container_of(watch, struct attachment, socket);

	attachment->is_gone |= !!(events & (EPOLLHUP | EPOLLERR));
	waitq_wake(&attachment->call->held.changed, WAIT_ANY);
}

/* Returns 0 once all of it is taken, a positive count for a part, or -EAGAIN. */
static long give_input(struct attachment *attachment)
{
	struct held *held = &attachment->call->held;
	struct buffer *body = &attachment->input.body;
	struct reader reader = message_reader(&attachment->input);
	struct winsize size;
	long count = 0;

	switch (attachment->input.header.value) {
	case CALL_INPUT_BYTES:
		count = body->size ? held_write(held, body->data, body->size) : 0;
		attachment->has_lost_input |= count == -EPIPE;
		if (count == -EPIPE || (size_t)count == body->size)
			return 0;
		buffer_consume(body, MAX(count, 0));
		return count;
	case CALL_INPUT_RESIZE:
		if (reader_copy(&reader, &size, sizeof(size)))
			held_resize(held, &size);
		return 0;
	case CALL_INPUT_CLOSE:
		return held_close_input(held);
	case CALL_INPUT_SIGNAL:
		if (held->is_still)
			return -EAGAIN;
		guest_call_signal(attachment->call, (int)reader_u32(&reader));
		return 0;
	default:
		attachment->is_input_done = true;
		return 0;
	}
}

/* Both of these say whether anything moved. */
static bool pass_input(struct attachment *attachment)
{
	if (!attachment->has_input && (attachment->flags & (ATTACH_INTERACT | ATTACH_CONTROL))) {
		int result;

		message_release(&attachment->input);
		/* A client that leaves output unread resets the socket, ahead of its last input. */
		result = message_receive(attachment->socket.fd, &attachment->input, MSG_DONTWAIT);
		if (result == -ECONNRESET)
			result = message_receive(attachment->socket.fd, &attachment->input,
						 MSG_DONTWAIT);
		attachment->has_input = result == 0;
		attachment->is_gone |= result < 0 && result != -EAGAIN;
	}
	if (!attachment->has_input)
		return false;

	long result = give_input(attachment);

	attachment->has_input = result != 0;
	return result >= 0;
}

static bool send_output(struct attachment *attachment, enum call_output kind,
			struct message *message)
{
	message->header = (struct message_header){ .type = MESSAGE_CALL_OUTPUT, .value = kind };

	int result = message_send(attachment->socket.fd, message, MSG_DONTWAIT);

	attachment->is_gone |= result < 0 && result != -EAGAIN;
	return result == 0;
}

static bool has_had_all(const struct attachment *attachment)
{
	const struct guest_call *call = attachment->call;
	const struct transcript_place *place = &attachment->follower.place;
	bool follows = attachment->flags & (ATTACH_FOLLOW | ATTACH_LISTEN);
	bool is_level = place->offset == call->held.transcript.end.offset &&
			!held_count_pending(&call->held);

	if (attachment->flags & ATTACH_CONTROL)
		return attachment->is_input_done;
	if (follows && tally_is_open(call->tally))
		return false;
	if ((attachment->flags & ATTACH_LISTEN) && guest_call_drains(call))
		return is_level && guest_call_has_finished(call);
	return is_level || place->bytes >= (follows ? call->final_output : attachment->goal);
}

static bool looks_idle(const struct guest_call *call)
{
	const struct container *container = call->run ? call->run->member->container : NULL;

	if (!container || container->freeze_count || held_count_pending(&call->held) ||
	    !held_is_awaited(&call->held))
		return false;
	list_for_each(struct process, process, &container->processes, container_link)
		list_for_each(struct task, task, &process->tasks, sibling)
			if (process->scope == call->run->scope && task->state == TASK_RUNNING)
				return false;
	return true;
}

static bool is_idle(struct attachment *attachment)
{
	if (!attachment->is_input_done || !looks_idle(attachment->call))
		attachment->idle_since = 0;
	else if (!attachment->idle_since)
		attachment->idle_since = clock_now();
	return attachment->idle_since && clock_now() >= attachment->idle_since + IDLE_INTERVAL;
}

static bool pass_output(struct attachment *attachment)
{
	AUTO(message_release) struct message message = { 0 };
	struct held *held = &attachment->call->held;
	struct transcript_place place = attachment->follower.place;
	bool has_all = has_had_all(attachment);

	if (attachment->has_lost_input && !attachment->has_told_of_loss) {
		attachment->has_told_of_loss =
			send_output(attachment, CALL_OUTPUT_UNREAD, &message);
		return attachment->has_told_of_loss;
	}
	if (has_all) {
		buffer_add(&message.body, guest_call_facts(attachment->call),
			   sizeof(struct call_facts));
		attachment->is_over = send_output(attachment, CALL_OUTPUT_END, &message);
		return attachment->is_over;
	}
	if (attachment->flags & ATTACH_CONTROL)
		return false;
	if (place.offset == held->transcript.end.offset) {
		attachment->is_over =
			is_idle(attachment) && send_output(attachment, CALL_OUTPUT_IDLE, &message);
		return attachment->is_over;
	}
	if (!send_output(attachment, transcript_read(&held->transcript, &place, &message.body),
			 &message))
		return false;
	attachment->follower.place = place;
	attachment->idle_since = 0;
	if ((attachment->flags & ATTACH_INTERACT) && place.offset > held->delivered.offset)
		held->delivered = place;
	held_kick(held);
	return true;
}

static void attachment_free(struct attachment *attachment)
{
	list_remove(&attachment->follower.link);
	held_kick(&attachment->call->held);
	watch_remove(&attachment->socket);
	close(attachment->socket.fd);
	message_release(&attachment->input);
	guest_call_put(attachment->call);
	free(attachment);
}

static void serve(void *argument)
{
	struct attachment *attachment = argument;

	while (!attachment->is_over) {
		bool moved = pass_input(attachment);

		if (!attachment->is_gone)
			moved |= pass_output(attachment);
		if (moved)
			fiber_yield();
		else if (attachment->is_gone)
			break;
		else
			waitq_wait(&attachment->call->held.changed, WAIT_ANY,
				   attachment->is_input_done ? clock_now() + IDLE_INTERVAL
							     : NO_DEADLINE);
	}
	attachment_free(attachment);
}

int attachment_start(struct guest_call *call, int socket, unsigned flags, struct error *error)
{
	AUTO(close) int owned = socket;
	struct held *held = &call->held;

	if (!(guest_call_facts(call)->flags & CALL_HELD))
		return error_raise(
			error, ERROR_WRONG_STATUS,
			"%s has its caller's own streams; the sandbox holds only those of a call with --detach",
			tally_name(call->tally));

	struct attachment *attachment = calloc(1, sizeof(*attachment));
	if (!attachment)
		return -ENOMEM;
	call->references++;
	attachment->call = call;
	attachment->flags = flags;
	attachment->goal = held->transcript.end.bytes + held_count_pending(held);
	if (flags & ATTACH_INTERACT)
		attachment->follower.place = held->delivered;
	if (flags & ATTACH_LISTEN)
		attachment->follower.place = held->transcript.end;
	if (flags != ATTACH_FOLLOW && !(flags & ATTACH_CONTROL))
		list_append(&held->followers, &attachment->follower.link);
	attachment->socket.fd = fd_take(&owned);

	int result = watch_add(&attachment->socket, socket, EPOLLIN | EPOLLOUT | EPOLLET,
			       socket_changed);

	if (result == 0 && fiber_start(serve, attachment))
		return 0;
	attachment_free(attachment);
	return result ?: -ENOMEM;
}
