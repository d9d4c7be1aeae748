/*
 * The warden's side of the credential broker. The broker is a program of its own, so that OpenSSL
 * and the secrets stay out of the warden, and out of the sentry that the warden starts.
 */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/io.h"
#include "base/part.h"
#include "policy/settings.h"
#include "protocol/broker.h"
#include "relay/relay.h"
#include "relay/relay_core.h"
#include "relay/source.h"

#define BROKER_PROGRAM "picket-broker"
#define BROKER_PATIENCE (20 * NS_PER_SECOND)

/* Between them, these reach OpenSSL, curl, git, Go, Python, pip, Node, Cargo, gRPC and the AWS
 * tools. */
static const char *const trust_variables[] = {
	"SSL_CERT_FILE",       "CURL_CA_BUNDLE",
	"REQUESTS_CA_BUNDLE",  "GIT_SSL_CAINFO",
	"NODE_EXTRA_CA_CERTS", "PIP_CERT",
	"CARGO_HTTP_CAINFO",   "AWS_CA_BUNDLE",
	"NPM_CONFIG_CAFILE",   "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

static struct secret *secrets, *staged; /* RELAY_SECRETS_MAX of each, once there are any */
static size_t secret_count, staged_count;
static struct source sources[RELAY_SECRETS_MAX]; /* of `secrets` */
static uint32_t staged_lent;
static int (*seed_make)(struct broker_seed *seed);
static struct buffer authority;
static int broker_channel = -1;
static int certificates = -1; /* those of --ca, until the sentry has them */
static struct watch complaints;
static pid_t broker_pid;
static bool broker_is_on_trial; /* it was started for secrets that are only staged */

void relay_set_seed(int (*make)(struct broker_seed *seed))
{
	seed_make = make;
}

static int secrets_parse(const struct strv *texts, bool to_stage, struct error *error)
{
	if (texts->count > RELAY_SECRETS_MAX)
		return error_set(error, -E2BIG, "secret: more than %d", RELAY_SECRETS_MAX);
	if (!texts->count)
		return 0;
	secrets = secrets ?: calloc((size_t)2 * RELAY_SECRETS_MAX, sizeof(*secrets));
	if (!secrets)
		return error_wrap(error, -ENOMEM, "secret");
	staged = secrets + RELAY_SECRETS_MAX;

	struct secret *parsed = to_stage ? staged : secrets;
	for (size_t i = 0; i < texts->count; i++) {
		struct rule_problem problem;

		if (secret_parse(texts->items[i], &parsed[i], &problem) < 0)
			return error_set(error, -EINVAL, "secret: %s", problem.text);
	}
	return 0;
}

static int broker_spawn(char *path, const struct settings *settings, const int *fds,
			char **environment, int channel)
{
	char number[sizeof("-2147483648")];
	posix_spawn_file_actions_t actions;
	struct strv words = { 0 };

	int failure = posix_spawn_file_actions_init(&actions);
	if (failure)
		return -failure;
	failure = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO)
			  ?: -(strv_add(&words, path) ?: strv_add(&words, "serve"));
	for (size_t i = 0; i < settings->secret.count && !failure; i++) {
		snprintf(number, sizeof(number), "%d", fds[i] ?: -1);
		failure =
			-(strv_add(&words, settings->secret.items[i]) ?: strv_add(&words, number));
		if (fds[i] && !failure)
			failure = posix_spawn_file_actions_adddup2(&actions, fds[i], fds[i]);
	}
	for (size_t i = 0; i < settings->ca.count && !failure; i++)
		failure = -(strv_add(&words, BROKER_CA_WORD)
				    ?: strv_add(&words, settings->ca.items[i]));
	if (!failure)
		failure = posix_spawn(&broker_pid, path, &actions, NULL, words.items, environment);
	strv_fini(&words);
	posix_spawn_file_actions_destroy(&actions);
	return -failure;
}

static int answer_receive(int socket, int64_t deadline, struct buffer *text,
			  struct channel_fds *passed, struct error *error)
{
	char bytes[BROKER_ANSWER_MAX];
	ssize_t size = io_await_input(socket, deadline)
			       ?: channel_receive(socket, bytes, sizeof(bytes), passed, 0);
	struct reader answer = reader_of(bytes, (size_t)MAX(size, 0));
	int failure = (int)reader_u32(&answer);
	const char *words = reader_string(&answer);

	if (answer.failed)
		return error_set(error, -EIO, BROKER_PROGRAM " does not answer");
	if (failure)
		return error_set(error, -EINVAL, "%s", *words ? words : strerror(failure));
	buffer_add_text(text, words);
	return text->failed ? error_wrap(error, -ENOMEM, "secret") : 0;
}

/* The loop waits meanwhile, so that no connection sees half of a change. `value` may be -1. */
static int broker_ask(const struct broker_request *request, int value, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, "secret");

	AUTO(close) int ours = pair[0];
	const int fds[] = { [BROKER_FD_ANSWER] = pair[1], [BROKER_FD_VALUE] = value };
	int result = channel_send(broker_channel, request, sizeof(*request), fds,
				  BROKER_STAGE_FDS - (value < 0), 0);

	close(pair[1]);
	if (result < 0)
		return error_wrap(error, result, BROKER_PROGRAM);
	return answer_receive(ours, clock_now() + BROKER_PATIENCE, &text, NULL, error);
}

static void complaint_ready(struct watch *watch, UNUSED uint32_t events)
{
	char line[BROKER_COMPLAINT_MAX + 1] = "";
	ssize_t size =
		channel_receive(broker_channel, line, BROKER_COMPLAINT_MAX, NULL, MSG_DONTWAIT);

	if (size > 0 && relay.on_failure)
		relay.on_failure(line);
	if (size <= 0 && size != -EAGAIN)
		watch_remove(watch);
}

/* A secret's pipe may wait for a person, so the first answer has no deadline. */
static int broker_start(const struct settings *settings, const int *fds, char **environment,
			struct error *error)
{
	struct broker_seed seed = { 0 };
	char path[PATH_MAX];
	int pair[2];
	int result = part_path(BROKER_PROGRAM, path, error);

	if (result < 0)
		return result;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, "secret");
	broker_channel = pair[0];
	result = seed_make(&seed) ?: channel_send(broker_channel, &seed, sizeof(seed), NULL, 0, 0);
	explicit_bzero(&seed, sizeof(seed));
	result = result ?: broker_spawn(path, settings, fds, environment, pair[1]);
	close(pair[1]);
	if (result < 0)
		return error_wrap(error, result, "%s", path);

	AUTO(channel_fds_close) struct channel_fds passed = { .count = 0 };
	result = answer_receive(broker_channel, NO_DEADLINE, &authority, &passed, error);
	if (passed.count)
		certificates = fd_take(&passed.fds[0]);
	return result ?: watch_add(&complaints, broker_channel, EPOLLIN, complaint_ready);
}

int relay_announce_authority(void)
{
	return relay_has_broker()
		       ? relay_tell(&(struct relay_header){ .kind = RELAY_AUTHORITY },
				    authority.data, authority.size, fd_take(&certificates))
		       : 0;
}

int relay_secrets_open(const struct settings *settings, const int *fds, struct error *error)
{
	int result = secrets_parse(&settings->secret, false, error);

	if (result < 0 ||
	    (!settings->secret.count && !settings->ca.count && !relay.began_with_request_rules))
		return result;
	secret_count = settings->secret.count;
	for (size_t i = 0; i < secret_count; i++)
		source_init(&sources[i], fds[i] ? NULL : secrets[i].path);
	return broker_start(settings, fds, environ, error);
}

/* The first of two entries for a name is the one that counts. */
static int broker_start_empty(const struct strv *overrides, struct error *error)
{
	struct strv environment = { 0 };
	int result = strv_extend(&environment, overrides);

	for (char **entry = environ; result == 0 && *entry; entry++)
		result = strv_add(&environment, *entry);
	result = result
			 ?: broker_start(&(struct settings){ 0 }, NULL,
					 environment.items ?: environ, error);
	strv_fini(&environment);
	return result;
}

bool relay_has_broker(void)
{
	return authority.size;
}

static int broker_provide(const struct strv *environment, struct error *error)
{
	if (relay_has_broker())
		return 0;

	int result = broker_start_empty(environment ?: &(struct strv){ 0 }, error);
	if (result < 0)
		relay_secrets_close();
	return result ?: relay_announce_authority();
}

int relay_provide_broker(const struct strv *rules, const struct strv *environment,
			 struct error *error)
{
	return rules_judge_requests(rules) ? broker_provide(environment, error) : 0;
}

int relay_secrets_stage(const struct strv *texts, const int *values, uint32_t lent,
			const struct strv *environment, struct error *error)
{
	int result = secrets_parse(texts, true, error);

	if (result < 0 || !texts->count)
		return result;
	staged_count = texts->count;
	staged_lent = lent;
	broker_is_on_trial = broker_channel < 0;
	if (broker_is_on_trial)
		result = broker_start_empty(environment, error);
	for (size_t i = 0; result == 0 && i < staged_count; i++)
		result = broker_ask(&(struct broker_request){ BROKER_STAGE, .secret = staged[i] },
				    values[i], error);
	return result;
}

void relay_secrets_discard(void)
{
	if (broker_is_on_trial)
		relay_secrets_close();
	else if (staged_count)
		broker_ask(&(struct broker_request){ .verb = BROKER_DISCARD }, -1,
			   &(struct error){ 0 });
	staged_count = 0;
}

static void secret_put(const struct secret *secret, bool is_lent)
{
	size_t place = 0;

	while (place < secret_count && !secret_same_use(&secrets[place], secret))
		place++;
	if (place == RELAY_SECRETS_MAX)
		return;
	secrets[place] = *secret;
	source_fini(&sources[place]);
	source_init(&sources[place], is_lent ? NULL : secret->path);
	secret_count = MAX(secret_count, place + 1);
}

int relay_secrets_commit(struct error *error)
{
	if (!staged_count)
		return 0;
	for (size_t i = 0; i < staged_count; i++)
		secret_put(&staged[i], staged_lent >> i & 1);
	broker_is_on_trial = false;
	staged_count = 0;
	return broker_ask(&(struct broker_request){ .verb = BROKER_COMMIT }, -1, error);
}

void relay_secrets_close(void)
{
	watch_remove(&complaints);
	fd_close(&broker_channel);
	/* If someone else has reaped it, the number may be another's by now. */
	if (broker_pid > 0 && waitpid(broker_pid, NULL, WNOHANG) == 0) {
		kill(broker_pid, SIGKILL);
		waitpid(broker_pid, NULL, 0);
	}
	broker_pid = 0;
	broker_is_on_trial = false;
	buffer_fini(&authority);
}

int relay_add_environment(struct strv *environment)
{
	int result = 0;

	for (size_t i = 0; !result && i < secret_count; i++) {
		const struct secret *secret = &secrets[i];
		char placeholder[sizeof(BROKER_PLACEHOLDER_FORMAT) + SECRET_NAME_SIZE];

		if (strcmp(secret->name, SECRET_OF_HEADERS) == 0)
			continue;
		snprintf(placeholder, sizeof(placeholder), BROKER_PLACEHOLDER_FORMAT, secret->name);
		result = strv_assign(environment, secret->name, placeholder);
	}
	for (size_t i = 0; !result && relay_has_broker() && i < ARRAY_SIZE(trust_variables); i++)
		result = strv_assign(environment, trust_variables[i], RELAY_TRUST_PATH);
	return result;
}

const struct buffer *relay_secrets_describe(struct relay_setup *setup)
{
	for (size_t i = 0; i < secret_count; i++)
		setup->secret_ports[i] = secrets[i].port;
	return &authority;
}

bool relay_secret_applies(const char *name, uint16_t port)
{
	for (size_t i = 0; i < secret_count; i++)
		if (name ? secret_fit(&secrets[i], name, port) > 0
			 : !port || secrets[i].port == port)
			return true;
	return false;
}

static int secret_replace(const struct secret *secret, int file, struct error *error)
{
	int result = broker_ask(&(struct broker_request){ BROKER_STAGE, .secret = *secret }, file,
				error);

	broker_ask(&(struct broker_request){ .verb = result < 0 ? BROKER_DISCARD : BROKER_COMMIT },
		   -1, &(struct error){ 0 });
	return result;
}

/* A file that cannot be used leaves the last value in force. */
static void secret_renew(const struct secret *secret, struct source *source)
{
	AUTO(buffer_fini) struct buffer line = { 0 };
	AUTO(close) int file = -1;
	struct error error = { 0 };
	int result = source_open_changed(source, secret->path, &file, &error);

	if (result == 0 && file < 0)
		return;
	result = result < 0
			 ? error_wrap(&error, result, "secret %s: %s", secret->name, secret->path)
			 : secret_replace(secret, file, &error);
	buffer_printf(&line, "%s; its last value stays in use", error.text);
	if (result < 0 && !source->has_failed && relay.on_failure && !line.failed)
		relay.on_failure(line.data);
	source->has_failed = result < 0;
}

void relay_secrets_renew(const char *name, uint16_t port)
{
	for (size_t i = 0; i < secret_count; i++)
		if (secret_fit(&secrets[i], name, port))
			secret_renew(&secrets[i], &sources[i]);
}

/* A snapshot may bring an exec whose request rules the warden has never heard of. */
int relay_secret_intercept(int server, int docket, const struct broker_target *target)
{
	const struct broker_request request = { BROKER_CONNECT, .target = *target };
	int pair[2];

	if (broker_provide(NULL, &(struct error){ 0 }) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -ENOBUFS;

	const int fds[] = { [BROKER_FD_GUEST] = pair[1],
			    [BROKER_FD_SERVER] = server,
			    [BROKER_FD_DOCKET] = docket };
	/* This may wait, but only for a process that the warden trusts and that never blocks. */
	int result =
		channel_send(broker_channel, &request, sizeof(request), fds, BROKER_CONNECT_FDS, 0);
	close(pair[1]);
	if (result < 0)
		close(pair[0]);
	return result < 0 ? -ECONNRESET : pair[0];
}
