/* Steering a container that runs: its limits, rules, secrets, deadline and ports. */
#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/tilde.h"
#include "launch/describe.h"
#include "oci/path.h"
#include "protocol/amendment.h"
#include "protocol/broker.h"
#include "protocol/relay.h"
#include "sandbox/control.h"
#include "sandbox/loans.h"
#include "sandbox/parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* The guests read their limits in the sentry's /proc and /sys. */
static int tell_sandbox(const struct sandbox_ref *ref, const struct oci_resources *resources,
			struct error *error)
{
	AUTO(message_release) struct message request = control_request(ref, MESSAGE_UPDATE, 0);
	AUTO(close) int connection = control_connect(ref, error);
	struct limits_spec limits = describe_limits(resources);

	buffer_add(&request.body, &limits, sizeof(limits));
	if (resources->memory_swap.set)
		buffer_pack_u64(&request.body, (uint64_t)MAX(resources->memory_swap.value, 0));
	return connection < 0 ? connection : control_call(ref, connection, &request, NULL, error);
}

static int lock_live(const struct sandbox_host *host, const char *id, struct oci_state *state,
		     struct error *error)
{
	int result = sandbox_lock(host, id, state, error);

	return result == 0 && state->status == OCI_STOPPED ? control_not_running(error) : result;
}

static int limits_update(const struct sandbox_ref *ref, struct oci_state *state,
			 const struct oci_resources *resources, struct error *error)
{
	if (state->cgroup.folders.count == 0 && oci_resources_any(resources))
		return error_raise(
			error, ERROR_INVALID,
			"container %s has no cgroup to change; create it with a limit, such as "
			"oci-run --pids",
			state->id);
	return cgroup_update(&state->cgroup, resources, error)
		       ?: tell_sandbox(ref, resources, error);
}

int sandbox_update(const struct sandbox_host *host, const char *id,
		   const struct oci_resources *resources, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = lock_live(host, id, &state, error);

	if (result < 0)
		return result;

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	return limits_update(&ref, &state, resources, error);
}

/* The warden of an earlier Picket hangs up on a request that it does not know. */
static int steer(const struct sandbox_ref *ref, const struct message *request,
		 struct message *reply, struct error *error)
{
	AUTO(close) int connection = control_connect(ref, error);
	int result =
		connection < 0 ? connection : control_call(ref, connection, request, reply, error);

	if (result < 0 && error->kind == ERROR_NOT_RUNNING && !reply->body.size &&
	    control_ask(ref, CONTROL_NEW, MESSAGE_PROCESSES, 0, NULL, &(struct error){ 0 }) == 0)
		return error_raise(
			error, ERROR_WRONG_STATUS,
			"%s was started by an earlier Picket, which cannot change this; start it again",
			ref->id);
	return result;
}

struct amendment {
	struct amendment_spec spec; /* owns its secrets and its environment */
	struct message message; /* has the secrets' values */
};

static void amendment_fini_auto(struct amendment *amendment)
{
	strv_fini(&amendment->spec.secrets);
	strv_fini(&amendment->spec.environment);
	message_release(&amendment->message);
}

/* The warden has another working folder, and so will a restart. */
static int path_anchor(const char *path, char **whole, struct error *error)
{
	AUTO(free) char *here = path[0] == '/' || path[0] == '~' ? strdup("/") : getcwd(NULL, 0);

	if (!here)
		return error_errno(error, "the current folder");
	if (path[0] == '~')
		return tilde_expand(path, whole, error);
	*whole = path[0] == '/' ? strdup(path) : oci_path_join(here, path);
	return *whole ? 0 : -ENOMEM;
}

/* Returns a memory file with all that `fd` has, so that the broker need never wait for a pipe. */
static int value_copy(int fd)
{
	AUTO(buffer_fini) struct buffer value = { .limit = BROKER_SECRET_MAX };
	AUTO(close) int copy = memfd_create("secret", MFD_CLOEXEC);
	int result;

	if (copy < 0)
		return -errno;
	while ((result = io_read_all(fd, &value)) == -EAGAIN)
		io_await_input(fd, NO_DEADLINE);
	result = result ?: io_write_all(copy, value.data, value.size);
	if (value.size)
		explicit_bzero(value.data, value.size);
	return result ?: fd_take(&copy);
}

/* A pipe can be read only once, however many hosts its secret is for. */
static int value_open(const struct amendment *amendment, const char *path, int lent)
{
	const struct strv *earlier = &amendment->spec.secrets;
	struct rule_problem problem;
	struct secret secret;

	for (size_t i = 0; i < earlier->count; i++) {
		if (secret_parse(earlier->items[i], &secret, &problem) < 0 ||
		    strcmp(secret.path, path) != 0)
			continue;

		int copy = fcntl(amendment->message.passed.fds[i], F_DUPFD_CLOEXEC, 0);
		return copy < 0 ? -errno : copy;
	}
	if (lent)
		return value_copy(lent);

	AUTO(close) int file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	return file < 0 ? -errno : value_copy(file);
}

static int secret_add(struct amendment *amendment, const char *text, int lent, struct error *error)
{
	AUTO(buffer_fini) struct buffer respelled = { 0 };
	AUTO(free) char *path = NULL;
	struct rule_problem problem;
	struct secret secret;

	if (secret_parse(text, &secret, &problem) < 0)
		return error_raise(error, ERROR_INVALID, "--secret: %s", problem.text);

	path = secret_variable(secret.path) ? strdup(secret.path) : NULL;

	int result = path ? 0 : path_anchor(secret.path, &path, error);
	if (result < 0)
		return result;
	result = message_add_fd(&amendment->message, value_open(amendment, path, lent));
	if (result < 0)
		return error_wrap(error, result, "secret %s: %s", secret.name, path);
	amendment->spec.numbers.lent_secrets |= (uint32_t)(lent != 0)
						<< amendment->spec.secrets.count;
	buffer_printf(&respelled, "%s=%s%s", secret.name, path, strrchr(text, '@'));
	return respelled.failed ? -ENOMEM : strv_add(&amendment->spec.secrets, respelled.data);
}

static int secrets_add(struct amendment *amendment, const struct amend_request *request,
		       struct error *error)
{
	AUTO(loans_fini) struct loans loans = { 0 };
	AUTO(free) char *store = NULL;

	if (request->secrets.count > RELAY_SECRETS_MAX)
		return error_raise(error, ERROR_INVALID, "secret: more than %d", RELAY_SECRETS_MAX);

	int result =
		loans_open_secrets(&loans, &request->secrets, &(struct sandbox_io){ 0 }, error);
	for (size_t i = 0; result == 0 && i < loans.secrets.count; i++)
		result = secret_add(amendment, loans.secrets.items[i], loans.fds[LENT_SECRETS + i],
				    error);
	if (result < 0 || !request->trust_store || !*request->trust_store)
		return result;
	return path_anchor(request->trust_store, &store, error)
		       ?: strv_assign(&amendment->spec.environment, "SSL_CERT_FILE", store);
}

static int amendment_send(const struct sandbox_host *host, const struct sandbox_ref *ref,
			  struct amendment *amendment, bool is_trial, struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	struct buffer *body = &amendment->message.body;

	amendment->spec.numbers.is_trial = is_trial;
	buffer_clear(body);
	buffer_pack_string(body, ref->id);
	amendment_spec_code(&(struct codec){ .out = body }, &amendment->spec);

	int result = steer(ref, &amendment->message, &reply, error);
	for (struct reader warnings = message_reader(&reply);
	     result == 0 && warnings.left && !warnings.failed;)
		sandbox_warn(host, "%s", reader_string(&warnings));
	return result;
}

/* The secrets are read before the lock is taken, since a pipe may wait for a person. */
int sandbox_amend(const struct sandbox_host *host, const struct amend_request *request,
		  struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(amendment_fini)
	struct amendment amendment = {
		.spec = { .allow = request->allow,
			  .revoke = request->revoke,
			  .numbers = { .timeout = request->timeout,
				       .sets_timeout = request->sets_timeout } },
		.message.header.type = MESSAGE_AMEND,
	};
	int result = secrets_add(&amendment, request, error)
			     ?: lock_live(host, request->id, &state, error);

	if (result < 0)
		return result;

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	/* Only the host can tell whether it takes the limits, so the rest is tried out first. */
	if (request->resources)
		result = amendment_send(host, &ref, &amendment, true, error)
				 ?: limits_update(&ref, &state, request->resources, error);
	return result ?: amendment_send(host, &ref, &amendment, false, error);
}

/* With `wanted` NULL it only lists them. */
static int ports_ask(const struct sandbox_host *host, const char *id, const struct publish *wanted,
		     struct message *reply, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = lock_live(host, id, &state, error);

	if (result < 0)
		return result;

	struct sandbox_ref ref = sandbox_ref_of(host, &state);
	AUTO(message_release) struct message request = control_request(&ref, MESSAGE_PUBLISH, 0);

	if (wanted)
		buffer_add(&request.body, wanted, sizeof(*wanted));
	return steer(&ref, &request, reply, error);
}

int sandbox_publish(const struct sandbox_host *host, const char *id, struct publish *port,
		    struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	int result = ports_ask(host, id, port, &reply, error);

	if (result < 0 || reply.body.size != sizeof(*port))
		return result ?: error_set(error, -EBADMSG, "the sandbox gave a malformed answer");
	memcpy(port, reply.body.data, sizeof(*port));
	return 0;
}

int sandbox_ports(const struct sandbox_host *host, const char *id, struct publish **ports,
		  size_t *count, struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	int result = ports_ask(host, id, NULL, &reply, error);

	if (result < 0)
		return result;
	*count = reply.body.size / sizeof(**ports);
	*ports = (void *)TAKE(reply.body.data);
	return 0;
}

int sandbox_dial(const struct sandbox_host *host, const char *id, uint16_t port,
		 struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(host, id, &state, error);
	int pair[2];

	if (result < 0)
		return result;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, "cannot make a socket");

	struct sandbox_ref ref = sandbox_ref_of(host, &state);
	AUTO(message_release) struct message request = control_request(&ref, MESSAGE_PUBLISH, port);
	AUTO(message_release) struct message reply = { 0 };
	AUTO(close) int ours = pair[0];

	result = message_add_fd(&request, pair[1]) ?: steer(&ref, &request, &reply, error);
	return result ?: fd_take(&ours);
}
