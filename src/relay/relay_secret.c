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
#include "base/part.h"
#include "policy/settings.h"
#include "protocol/broker.h"
#include "relay/relay.h"
#include "relay/relay_core.h"

#define BROKER_PROGRAM "picket-broker"

/* Between them, these reach OpenSSL, curl, git, Go, Python, pip, Node, Cargo and the AWS tools. */
static const char *const trust_variables[] = {
	"SSL_CERT_FILE",       "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",
	"NODE_EXTRA_CA_CERTS", "PIP_CERT",	 "CARGO_HTTP_CAINFO",  "AWS_CA_BUNDLE",
};

static struct secret *secrets;
static size_t secret_count;
static struct buffer authority;
static int broker_channel = -1;
static struct watch complaints;
static pid_t broker_pid;

static int secrets_parse(const struct strv *texts, struct error *error)
{
	if (texts->count > RELAY_SECRETS_MAX)
		return error_set(error, -E2BIG, "secret: more than %d", RELAY_SECRETS_MAX);
	secrets = calloc(texts->count, sizeof(*secrets));
	if (!secrets)
		return error_wrap(error, -ENOMEM, "secret");
	for (; secret_count < texts->count; secret_count++) {
		struct rule_problem problem;

		if (secret_parse(texts->items[secret_count], &secrets[secret_count], &problem) < 0)
			return error_set(error, -EINVAL, "secret: %s", problem.text);
	}
	return 0;
}

static int broker_spawn(char *path, const struct strv *texts, const int *fds, int channel)
{
	char *arguments[1 + 2 * RELAY_SECRETS_MAX + 1] = { path };
	char numbers[RELAY_SECRETS_MAX][sizeof("-2147483648")];
	posix_spawn_file_actions_t actions;

	int failure = posix_spawn_file_actions_init(&actions);
	if (failure)
		return -failure;
	failure = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
	for (size_t i = 0; i < texts->count && !failure; i++) {
		snprintf(numbers[i], sizeof(numbers[i]), "%d", fds[i] ?: -1);
		arguments[1 + 2 * i] = texts->items[i];
		arguments[2 + 2 * i] = numbers[i];
		if (fds[i])
			failure = posix_spawn_file_actions_adddup2(&actions, fds[i], fds[i]);
	}
	if (!failure)
		failure = posix_spawn(&broker_pid, path, &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return -failure;
}

static int greeting_receive(struct error *error)
{
	char bytes[BROKER_GREETING_MAX];
	ssize_t size = channel_receive(broker_channel, bytes, sizeof(bytes), NULL, 0);
	struct reader greeting = reader_of(bytes, (size_t)MAX(size, 0));
	int failure = (int)reader_u32(&greeting);
	const char *text = reader_string(&greeting);

	if (greeting.failed)
		return error_set(error, -EIO, BROKER_PROGRAM " did not start");
	if (failure)
		return error_set(error, -EINVAL, "%s", text);
	buffer_add_text(&authority, text);
	return authority.failed ? error_wrap(error, -ENOMEM, "secret") : 0;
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

int relay_secrets_open(const struct settings *settings, const int *fds, struct error *error)
{
	char path[PATH_MAX];
	int pair[2];

	if (!settings->secret.count)
		return 0;

	int result = secrets_parse(&settings->secret, error);
	if (!result)
		result = part_path(BROKER_PROGRAM, path, error);
	if (result < 0)
		return result;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, "secret");
	broker_channel = pair[0];
	result = broker_spawn(path, &settings->secret, fds, pair[1]);
	close(pair[1]);
	if (result < 0)
		return error_wrap(error, result, "%s", path);
	return greeting_receive(error)
		       ?: watch_add(&complaints, broker_channel, EPOLLIN, complaint_ready);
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
}

int relay_add_environment(struct strv *environment)
{
	int result = 0;

	for (size_t i = 0; !result && i < secret_count; i++) {
		char placeholder[sizeof(BROKER_PLACEHOLDER_FORMAT) + SECRET_NAME_SIZE];

		snprintf(placeholder, sizeof(placeholder), BROKER_PLACEHOLDER_FORMAT,
			 secrets[i].name);
		result = strv_assign(environment, secrets[i].name, placeholder);
	}
	for (size_t i = 0; !result && secret_count && i < ARRAY_SIZE(trust_variables); i++)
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
		if ((!port || secrets[i].port == port) &&
		    (!name || strcmp(secrets[i].host, name) == 0))
			return true;
	return false;
}

int relay_secret_intercept(int server, const char *name, uint16_t port)
{
	struct broker_target target = { .port = port };
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -ENOBUFS;

	const int fds[] = { [BROKER_FD_GUEST] = pair[1], [BROKER_FD_SERVER] = server };
	snprintf(target.host, sizeof(target.host), "%s", name);
	/* This may wait, but only for a process that the warden trusts and that never blocks. */
	int result = channel_send(broker_channel, &target, sizeof(target), fds, BROKER_FD_COUNT, 0);
	close(pair[1]);
	if (result < 0)
		close(pair[0]);
	return result < 0 ? -ECONNRESET : pair[0];
}
