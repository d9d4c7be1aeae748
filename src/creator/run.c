#include "creator/run.h"

#include "base/auto.h"
#include "base/hostfile.h"
#include "base/visible.h"
#include "creator/caller.h"
#include "creator/console.h"
#include "creator/facade.h"
#include "creator/stand_in.h"
#include "creator/title.h"
#include "host/address.h"
#include "host/child.h"
#include "launch/grant.h"
#include "launch/idmap.h"
#include "oci/cgroup.h"
#include "policy/rule.h"
#include "policy/settings.h"
#include "protocol/call.h"
#include "sandbox/control.h"
#include "snapshot/image.h"
#include "warden/warden.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#define PID_FILE_MODE 0644

/* A request for a run, as it is put together. */
struct run_request {
	struct message message;
	struct run_spec spec; /* it owns `allow` */
	struct call_spec call; /* has no name unless it is one */
	struct process_setting setting;
	uint32_t tied_runs[POD_TIE_COUNT];
	const struct oci_process *process;
	struct stand_in_request stand_in;
	struct stand_in started;
};

static void run_request_fini_auto(struct run_request *run)
{
	message_release(&run->message);
	fd_close(&run->stand_in.connection);
	fd_close(&run->stand_in.terminal);
	strv_fini(&run->spec.allow);
}

/* The warden and the sentry get the same egress rules. `settings` may be NULL. */
static int request_set_rules(struct run_request *run, const struct settings *settings,
			     struct error *error)
{
	int result =
		settings ? rules_encode(&settings->allow, &settings->deny, &run->spec.allow) : 0;

	run->setting.scope.allow = run->spec.allow;
	return result < 0 ? error_wrap(error, result, "the egress rules") : 0;
}

/* The sentry moves the new process by writing its pid here, and can name no pid but its own. It
 * knows the way to the first container's cgroup already. */
static int add_cgroup(struct run_request *run, struct error *error)
{
	int count = cgroup_open_entrances(run->stand_in.cgroup, &run->message.passed, error);

	run->setting.cgroup_fd_count = MAX(count, 0);
	return MIN(count, 0);
}

static int add_network(struct run_request *run, const struct oci_config *config,
		       struct error *error)
{
	char path[NAME_MAX];

	if (!config->namespaces[OCI_NS_NETWORK].listed)
		return 0;
	if (!idmap_is_privileged()) {
		run->spec.numbers.network = RUN_NETWORK_NONE;
		return 0;
	}
	run->spec.numbers.network = RUN_NETWORK_NAMESPACE;
	snprintf(path, sizeof(path), "/proc/%d/ns/net", run->started.pid);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? error_errno(error, "%s", path) : message_add_fd(&run->message, fd);
}

static int request_open(struct run_request *run, struct error *error)
{
	return console_open(run->stand_in.io, run->process, &run->message, &run->setting,
			    &run->stand_in.terminal, error)
		       ?: stand_in_start(&run->started, &run->stand_in, error);
}

static void request_describe(struct run_request *run)
{
	run_spec_code(&(struct codec){ .out = &run->message.body }, &run->spec);
	if (run->call.name[0])
		buffer_add(&run->message.body, &run->call, sizeof(run->call));
	describe_process(&run->message.body, run->process, &run->setting);
}

/* The word that goes with it is runc's, and tells a container from an exec. */
static int send_pidfd(const struct run_request *run, struct error *error)
{
	const char *path = run->stand_in.io->pidfd_socket;
	const char *kind = run->stand_in.container ? "standard" : "setns";

	if (!path)
		return 0;

	AUTO(close) int pidfd = pidfd_open(run->started.pid, 0);
	AUTO(close) int socket = pidfd < 0 ? -errno : address_connect(path, SOCK_STREAM);
	int result = socket < 0 ? socket : channel_send(socket, kind, strlen(kind), &pidfd, 1, 0);

	return result < 0 ? error_wrap(error, result, "--pidfd-socket %s", path) : 0;
}

static int request_close(struct run_request *run, int result, struct error *error)
{
	result = result ?: stand_in_release(&run->started, error);
	if (result < 0)
		stand_in_abandon(&run->started);
	return result;
}

static int start_warden(const struct sandbox_request *request, int *connection, pid_t *warden,
			struct error *error)
{
	AUTO(close) int listener = control_listen(&request->ref, error);
	AUTO(close) int theirs = -1;
	int result = listener < 0 ? listener : child_socket_pair(connection, &theirs, error);

	if (result < 0)
		return result;

	pid_t pid = cgroup_clone(&(struct cgroup){ 0 }, CLONE_PARENT, &(int){ 0 }, error);

	if (pid < 0)
		return error_wrap(error, pid, "the warden");
	if (pid == 0) {
		title_set("picket-warden", request->ref.id);
		warden_main(request, listener, theirs, caller_pidfd());
	}
	*warden = pid;
	return caller_hand_over(CHILD_WARDEN, pid, error);
}

static int join_sandbox(const struct sandbox_request *request, struct run_request *run,
			struct error *error)
{
	AUTO(message_release)
	struct message reserve = control_request(&request->ref, MESSAGE_RESERVE, 0);
	AUTO(message_release) struct message reply = { 0 };
	int connection = control_connect(&request->ref, error);

	run->stand_in.connection = connection;
	for (size_t tie = 0; tie < POD_TIE_COUNT; tie++)
		buffer_pack_string(&reserve.body, request->ties[tie]);

	int result = connection < 0
			     ? connection
			     : control_call(&request->ref, connection, &reserve, &reply, error);
	if (result < 0)
		return error_wrap(error, result, "cannot join the pod's sandbox");

	struct reader body = message_reader(&reply);

	run->spec.numbers.slot = reader_u32(&body);
	/* The warden of Picket 0.1 gives no numbers, and shares only the first container's. */
	for (size_t tie = 0; tie < POD_TIE_COUNT; tie++)
		run->tied_runs[tie] = body.left		   ? reader_u32(&body)
				      : request->ties[tie] ? RUN_FIRST
							   : 0;
	if (body.failed || reply.passed.count != 1)
		return -EBADMSG;
	return grants_add(reply.passed.fds[0], request, run->spec.numbers.slot, error);
}

/* The sentry's reply names the files of a snapshot that it could not load. */
static void warn_of_omitted(const struct message *reply)
{
	struct reader paths = message_reader(reply);

	while (paths.left && !paths.failed) {
		AUTO(buffer_fini) struct buffer text = { 0 };

		visible_add_text(&text, reader_string(&paths));
		buffer_add_text(&text,
				" is left out: its contents are gone from the host, or damaged");
		if (!text.failed)
			caller_warn(NULL, text.data);
	}
}

static int request_container(const struct sandbox_request *request, struct run_request *run,
			     struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	int result = request_set_rules(run, request->settings, error) ?: request_open(run, error);

	if (result < 0)
		return result;
	if (request->ref.joins)
		result = add_cgroup(run, error);
	if (request->extras.snapshot)
		result = result ?: image_pass(request->extras.snapshot, &run->message);
	if (!request->ref.joins)
		result = result ?: add_network(run, request->config, error);
	request_describe(run);
	describe_container(&run->message.body, request, run->spec.numbers.slot, run->tied_runs);
	result = result
			 ?: control_call(&request->ref, run->stand_in.connection, &run->message,
					 &reply, error);
	if (result == 0)
		warn_of_omitted(&reply);
	result = result ?: send_pidfd(run, error);
	result = request_close(run, result, error);
	if (result < 0 || !facade_is_whole(request) || !idmap_is_needed(request->config))
		return result;
	/* Only someone outside a user namespace can give it more than one id. */
	result = idmap_write(run->started.pid, request->config, error);
	if (result < 0)
		stand_in_abandon(&run->started);
	return result;
}

int run_make_first(const struct sandbox_request *request, struct run_pids *pids,
		   struct error *error)
{
	struct limits_spec limits = describe_limits(&request->config->resources);
	AUTO(run_request_fini)
	struct run_request run = {
		.message = control_request(&request->ref, MESSAGE_CREATE, 0),
		.spec = { .cgroup_folders = request->cgroup->folders,
			  .numbers = { .timeout = request->settings->timeout,
				       .relies_on = request_features(request) } },
		.setting.scope = describe_scope(request->settings),
		.process = &request->config->process,
		.stand_in = { request->ref.id, request->cgroup, request, &request->io, -1, -1 },
	};

	limit_update(&run.spec.numbers.memory_limit, limits.memory);
	if (!request->ref.joins && limits.pids && limits.pids <= SANDBOX_OWN_PIDS_MIN)
		return error_set(error, -EINVAL, "pids limit: the sandbox itself needs %d",
				 SANDBOX_OWN_PIDS_MIN);

	int result = request->ref.joins ? join_sandbox(request, &run, error)
					: start_warden(request, &run.stand_in.connection,
						       &pids->warden, error);

	result = result ?: request_container(request, &run, error);
	pids->stand_in = run.started.pid;
	return result;
}

static int ask_for_exec(const struct sandbox_ref *ref, const struct exec_request *request,
			struct run_request *run, struct error *error)
{
	int result = ref->joins || request->cgroups.count ? add_cgroup(run, error) : 0;

	request_describe(run);
	return result
		       ?: (request->call ? control_call_recent : control_call)(
				  ref, run->stand_in.connection, &run->message, NULL, error);
}

static int request_exec(const struct sandbox_ref *ref, const struct exec_request *request,
			struct run_request *run, struct error *error)
{
	AUTO(message_release) struct message start = control_request(ref, MESSAGE_START, 0);
	int connection = run->stand_in.connection;

	if (connection < 0)
		return connection;
	if (request->is_held) {
		run->setting.terminal = request->process->terminal ? (1U << STDIO_COUNT) - 1 : 0;
		return ask_for_exec(ref, request, run, error);
	}

	int result = request_open(run, error);

	if (result < 0)
		return result;
	result = ask_for_exec(ref, request, run, error);
	result = result ?: send_pidfd(run, error);
	/* The stand-in will read this answer, which the process's exit might overtake. */
	result = result ?: control_send(connection, &start, error);
	return request_close(run, result, error);
}

int run_make_exec(const struct sandbox_ref *ref, const struct cgroup *cgroup,
		  const struct exec_request *request, pid_t *stand_in, struct error *error)
{
	uint64_t timeout = request->narrowing ? request->narrowing->timeout : 0;
	AUTO(run_request_fini)
	struct run_request run = {
		.message = control_request(ref, request->call ? MESSAGE_CALL : MESSAGE_EXEC, 0),
		.call.is_held = request->is_held,
		.spec.numbers.timeout = timeout,
		.setting = { .scope = describe_scope(request->narrowing), .timeout = timeout },
		.process = request->process,
		.stand_in = { ref->id, cgroup, NULL, &request->io, control_connect(ref, error),
			      -1 },
	};

	snprintf(run.call.name, sizeof(run.call.name), "%s", request->call ?: "");
	run.setting.scope.no_network = request->no_network;
	run.setting.scope.read_only = request->read_only;

	int result = request_set_rules(&run, request->narrowing, error)
			     ?: request_exec(ref, request, &run, error);

	*stand_in = run.started.pid;
	return result;
}

int run_write_pid(const char *path, pid_t pid, struct error *error)
{
	char text[sizeof("-2147483648")];

	if (!path || !*path)
		return 0;
	snprintf(text, sizeof(text), "%d", pid);

	int result = hostfile_replace(path, text, PID_FILE_MODE);

	return result < 0 ? error_wrap(error, result, "--pid-file %s", path) : 0;
}
