#include "control/requests.h"

#include "base/loop.h"
#include "control/attachment.h"
#include "control/boot.h"
#include "control/guest_run.h"
#include "control/placement.h"
#include "control/saved_calls.h"
#include "control/users.h"
#include "fs/disk/disk.h"
#include "fs/overlay/changes.h"
#include "fs/tty/bridge.h"
#include "kernel/account.h"
#include "kernel/audit.h"
#include "net/egress/relay.h"
#include "net/netstack.h"
#include "platform/platform.h"
#include "process/checkpoint.h"
#include "protocol/message.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

struct exchange {
	struct message request, reply;
	struct reader body;
	struct guest_run *run; /* the one that the request names, until the handler suspends */
	struct error error;
};

static struct watch channel;

/* Kept after it has ended, so that its changes can still be exported. A pod may let go of it. */
static struct member *first_member;

static int not_running(struct exchange *exchange)
{
	return error_set(&exchange->error, -ESRCH, "container not running");
}

/* `number` is 0 for none. */
static bool find_tie(uint32_t number, const struct container **container)
{
	const struct guest_run *run = guest_run_find(number);

	*container = run && !run->exited ? run->member->container : NULL;
	return !number || *container;
}

static int handle_create(struct exchange *exchange)
{
	AUTO(codec_fini) struct codec codec = { .in = &exchange->body };
	struct container_spec container = { 0 };
	struct process_spec process = { 0 };
	struct strv more = { 0 };
	struct guest_run_request request = { .number = exchange->request.header.run,
					     .process = &process,
					     .more_environment = &more,
					     .container = &container,
					     .passed = &exchange->request.passed,
					     .omitted = &exchange->reply.body };

	codec_strings(&codec, &more);
	process_spec_code(&codec, &process);
	container_spec_code(&codec, &container);
	if (exchange->body.failed)
		return -EBADMSG;

	const struct container_numbers *numbers = &container.numbers;
	bool is_first = request.number == RUN_FIRST;
	struct member_ties ties;

	if (!find_tie(numbers->share_pids, &ties.pids) ||
	    !find_tie(numbers->share_ipc, &ties.ipc) || !find_tie(numbers->share_uts, &ties.uts))
		return not_running(exchange);

	int result = member_new(&container, &process, is_first ? NULL : &ties, &request.member,
				&exchange->error);
	if (result < 0)
		return result;
	if (is_first)
		first_member = member_get(request.member);
	result = guest_run_create(&request, &exchange->error);
	member_put(request.member);
	return result;
}

static int handle_pod(struct exchange *exchange)
{
	struct pod_spec spec;

	if (!reader_copy(&exchange->body, &spec, sizeof(spec)) || !first_member)
		return -EBADMSG;

	int result = placement_leave_first(&exchange->request.passed, spec.cgroup_fd_count,
					   &exchange->error);
	if (result < 0)
		return result;
	first_member->prepaid = account_held(first_member->container->account);
	account_observer = guest_run_report_held;
	if (!spec.keeps_first)
		member_put(TAKE(first_member));
	return 0;
}

static void take_terms(struct reader *body, struct guest_call_request *call)
{
	size_t size;

	call->has_terms = reader_copy(body, &call->terms, sizeof(call->terms));

	const void *note = reader_blob(body, &size);

	call->note = reader_of(note, size);
	body->failed |= size > CALL_NOTE_MAX || !call->spec.is_held;
}

/* The call has been made, so a client that cannot be attached only finds its socket closed. */
static void attach_first(struct message *request, const struct call_terms *terms)
{
	struct guest_run *run = guest_run_find(request->header.run);

	if (run && request->passed.count)
		attachment_start(run->call, request->passed.fds[--request->passed.count],
				 terms->attach_flags, &(struct error){ 0 });
}

static int handle_exec(struct exchange *exchange)
{
	AUTO(codec_fini) struct codec codec = { .in = &exchange->body };
	const struct guest_run *first = guest_run_find(exchange->request.header.value);
	struct process_spec process = { 0 };
	struct guest_call_request call = { 0 };
	struct strv more = { 0 };
	struct guest_run_request request = {
		.number = exchange->request.header.run,
		.process = &process,
		.more_environment = &more,
		.passed = &exchange->request.passed,
		.call = exchange->request.header.type == MESSAGE_CALL ? &call : NULL,
		.description = &exchange->reply.body,
	};

	codec_strings(&codec, &more);
	if (request.call)
		codec_plain(&codec, &call.spec, sizeof(call.spec));
	process_spec_code(&codec, &process);
	if (request.call && exchange->body.left)
		take_terms(&exchange->body, &call);
	if (exchange->body.failed)
		return -EBADMSG;
	if (!first || first->exited)
		return not_running(exchange);
	request.member = first->member;

	int result = guest_run_create(&request, &exchange->error);

	if (result == 0 && call.has_terms)
		attach_first(&exchange->request, &call.terms);
	return result;
}

static struct guest_call *named_call(struct exchange *exchange)
{
	return guest_call_find(exchange->run->member, reader_string(&exchange->body),
			       &exchange->error);
}

static int handle_call_signal(struct exchange *exchange)
{
	struct guest_call *call = named_call(exchange);

	if (!call)
		return -ENOENT;
	if (!call->run)
		return error_raise(&exchange->error, ERROR_WRONG_STATUS,
				   "%s has ended, and has left nothing running",
				   tally_name(call->tally));
	return guest_run_signal(call->run, exchange->request.header.value, true);
}

static int handle_call_attach(struct exchange *exchange)
{
	struct message *request = &exchange->request;
	struct guest_call *call = named_call(exchange);

	if (!call || request->passed.count != 1)
		return call ? -EBADMSG : -ENOENT;
	return attachment_start(call, fd_take(&request->passed.fds[0]), request->header.value,
				&exchange->error);
}

static int handle_call_list(struct exchange *exchange)
{
	return guest_calls_list(exchange->run->member, exchange->request.header.value,
				&exchange->reply.body, &exchange->error);
}

static int handle_call_limits(struct exchange *exchange)
{
	guest_calls_note_limits(exchange->run->member, reader_u32(&exchange->body),
				exchange->request.header.value);
	return 0;
}

static int handle_call_recover(struct exchange *exchange)
{
	struct guest_call *call;
	int result = calls_recover(exchange->run->member, exchange->request.header.value, &call);

	if (call)
		guest_call_describe(call, &exchange->reply.body);
	return result;
}

static int handle_user(struct exchange *exchange)
{
	return users_resolve(exchange->run->member->container->mounts,
			     reader_string(&exchange->body), exchange->request.header.value,
			     &exchange->reply.body, &exchange->error);
}

static int handle_account(struct exchange *exchange)
{
	return users_describe(exchange->run->member->container->mounts,
			      reader_string(&exchange->body), &exchange->reply.body,
			      &exchange->error);
}

static int handle_group_name(struct exchange *exchange)
{
	users_name_group(exchange->run->member->container->mounts, exchange->request.header.value,
			 &exchange->reply.body);
	return 0;
}

static int handle_start(struct exchange *exchange)
{
	return guest_run_start(exchange->run, &exchange->error);
}

static int handle_signal(struct exchange *exchange)
{
	const struct message_header *header = &exchange->request.header;

	return guest_run_signal(exchange->run, header->value, header->type == MESSAGE_SIGNAL_ALL);
}

static int handle_resize(struct exchange *exchange)
{
	struct winsize size;

	if (!reader_copy(&exchange->body, &size, sizeof(size)) || !exchange->run->terminal)
		return -ENOTTY;
	tty_bridge_resize(exchange->run->terminal, size.ws_row, size.ws_col);
	return 0;
}

static int handle_pause(struct exchange *exchange)
{
	struct member *member = member_get(exchange->run->member);
	int result = member_pause(member, &exchange->error);

	member_put(member);
	return result;
}

static int handle_resume(struct exchange *exchange)
{
	member_resume(exchange->run->member);
	return 0;
}

static int handle_update(struct exchange *exchange)
{
	struct limits_spec limits;

	if (!reader_copy(&exchange->body, &limits, sizeof(limits)))
		return -EBADMSG;
	member_set_limits(exchange->run->member, &limits);
	return 0;
}

static int handle_rules(struct exchange *exchange)
{
	AUTO(codec_fini) struct codec codec = { .in = &exchange->body };
	struct strv allow = { 0 };

	codec_strings(&codec, &allow);
	return relay_amend(exchange->run->member->scope, &allow, exchange->request.header.value,
			   &exchange->body);
}

static int handle_processes(struct exchange *exchange)
{
	member_list_processes(exchange->run->member, &exchange->reply.body);
	return exchange->reply.body.failed ? -ENOMEM : 0;
}

/* The first container's changes are asked for after it has ended, too. */
static int handle_changes(struct exchange *exchange)
{
	const struct message *request = &exchange->request;
	struct member *member = exchange->run ? exchange->run->member : NULL;

	if (request->header.run == RUN_FIRST && first_member)
		member = first_member;
	if (!member || request->passed.count != 1)
		return not_running(exchange);
	member_get(member);

	int result = overlay_write_changes(member->container->mounts, request->passed.fds[0],
					   request->header.value);
	member_put(member);
	return result;
}

static int handle_checkpoint(struct exchange *exchange)
{
	const struct channel_fds *passed = &exchange->request.passed;

	if (passed->count < 2)
		return -EBADMSG;

	struct checkpoint_files files = { passed->fds[0], passed->fds + 1, passed->count - 1 };
	struct member *member = member_get(exchange->run->member);
	struct checkpoint_spec saved;
	int result = member_save(member, &files, &saved, &exchange->error);

	member_put(member);
	if (result == 0)
		buffer_add(&exchange->reply.body, &saved, sizeof(saved));
	return result;
}

static int handle_adopt(struct exchange *exchange)
{
	return disk_adopt_sealed(&exchange->error);
}

static int handle_shutdown(struct exchange *exchange)
{
	uint64_t unsent = netstack_count_unsent();

	buffer_add(&exchange->reply.body, &unsent, sizeof(unsent));
	return 0;
}

static const struct handler {
	int (*handle)(struct exchange *exchange);
	bool needs_no_job;
} handlers[MESSAGE_TYPE_COUNT] = {
	[MESSAGE_CREATE] = { handle_create, true },
	[MESSAGE_POD] = { handle_pod, true },
	[MESSAGE_EXEC] = { handle_exec, true },
	[MESSAGE_CALL] = { handle_exec, true },
	[MESSAGE_CALL_SIGNAL] = { handle_call_signal },
	[MESSAGE_CALL_ATTACH] = { handle_call_attach },
	[MESSAGE_CALL_LIMITS] = { handle_call_limits },
	[MESSAGE_CALL_RECOVER] = { handle_call_recover },
	[MESSAGE_CALL_LIST] = { handle_call_list },
	[MESSAGE_USER] = { handle_user },
	[MESSAGE_ACCOUNT] = { handle_account },
	[MESSAGE_GROUP_NAME] = { handle_group_name },
	[MESSAGE_START] = { handle_start },
	[MESSAGE_SIGNAL] = { handle_signal },
	[MESSAGE_SIGNAL_ALL] = { handle_signal },
	[MESSAGE_RESIZE] = { handle_resize },
	[MESSAGE_PAUSE] = { handle_pause },
	[MESSAGE_RESUME] = { handle_resume },
	[MESSAGE_UPDATE] = { handle_update },
	[MESSAGE_RULES] = { handle_rules },
	[MESSAGE_PROCESSES] = { handle_processes },
	[MESSAGE_CHANGES] = { handle_changes, true },
	[MESSAGE_CHECKPOINT] = { handle_checkpoint },
	[MESSAGE_ADOPT] = { handle_adopt, true },
	[MESSAGE_SHUTDOWN] = { handle_shutdown, true },
};

static int dispatch(struct exchange *exchange)
{
	const struct handler *handler = &handlers[exchange->request.header.type];

	exchange->body = message_reader(&exchange->request);
	exchange->run = guest_run_find(exchange->request.header.run);
	if (!handler->handle)
		return -EBADMSG;
	/* What began now would be killed in a moment, with no warning. */
	if (boot_is_terminated() &&
	    (handler->handle == handle_create || handler->handle == handle_exec))
		return not_running(exchange);
	return exchange->run || handler->needs_no_job ? handler->handle(exchange)
						      : not_running(exchange);
}

static void answer(void *argument)
{
	struct exchange *exchange = argument;

	message_set_reply(&exchange->reply, &exchange->request, dispatch(exchange),
			  &exchange->error);
	message_release(&exchange->request);
	if (message_send(SENTRY_CHANNEL_FD, &exchange->reply, 0) < 0)
		_exit(EXIT_FAILURE);
	message_release(&exchange->reply);
	free(exchange);
}

/* A request that cannot be served might have been a kill, so the sandbox does not go on. */
static void channel_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct exchange *exchange = calloc(1, sizeof(*exchange));

	if (!exchange || message_receive(watch->fd, &exchange->request, 0) < 0 ||
	    !fiber_start(answer, exchange))
		_exit(EXIT_FAILURE);
}

static void host_process_lost(pid_t host_pid)
{
	if (host_pid == platform_zygote_pid())
		message_send_header(SENTRY_CHANNEL_FD,
				    (struct message_header){ .type = MESSAGE_ZYGOTE_LOST }, 0);
	else
		containers_note_death(host_pid);
}

int requests_start(void)
{
	platform_watch_losses(host_process_lost);
	return watch_add(&channel, SENTRY_CHANNEL_FD, EPOLLIN, channel_ready);
}
