/*
 * picket-broker: stands between a sandbox and the hosts of its secrets and request rules. See
 * protocol/broker.h.
 *
 * It reads what a guest and a server send, so it holds as little as it can: once it has the secrets
 * and the trust store, it can make no socket and start no program. The warden connects for it.
 */
#include <fcntl.h>
#include <openssl/err.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/channel.h"
#include "base/io.h"
#include "broker/authority.h"
#include "broker/exchange.h"
#include "broker/trust.h"
#include "protocol/relay.h"

/* Files are opened only to read: a trust store that is a folder is searched when needed. */
static const char *const allowed_calls[] = {
	"read",	       "write",		  "recvmsg",	   "sendmsg", "close",	    "epoll_ctl",
	"epoll_wait",  "ppoll",		  "brk",	   "mmap",    "munmap",	    "mremap",
	"mprotect",    "madvise",	  "getrandom",	   "getpid",  "futex",	    "newfstatat",
	"fstat",       "lseek",		  "clock_gettime", "time",    "exit_group", "rt_sigreturn",
	"sigaltstack", "restart_syscall", "shutdown",
};

static struct broker broker;
static struct vault staged;

static SSL_CTX *context_new(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		return NULL;
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	/* HTTP's own framing shows a message that was cut short. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	return context;
}

static int contexts_create(const struct broker_seed *seed, struct buffer *authority,
			   struct error *error)
{
	broker.for_guests = context_new(TLS_server_method());
	broker.for_servers = context_new(TLS_client_method());
	if (!broker.for_guests || !broker.for_servers ||
	    !authority_init(&broker.authority, seed, authority))
		return error_set(error, -EIO, "broker: OpenSSL: %s",
				 ERR_reason_error_string(ERR_get_error()) ?: "failed");
	exchange_prepare(broker.for_guests);
	SSL_CTX_set_verify(broker.for_servers, SSL_VERIFY_PEER, NULL);
	return trust_add_host(broker.for_servers, error);
}

static int calls_restrict(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int result = filter ? 0 : -ENOMEM;

	for (size_t i = 0; !result && i < ARRAY_SIZE(allowed_calls); i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
					  seccomp_syscall_resolve_name(allowed_calls[i]), 0);
	if (!result)
		result = seccomp_rule_add(
			filter, SCMP_ACT_ALLOW, SCMP_SYS(openat), 1,
			SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY));
	if (!result)
		result = seccomp_load(filter);
	seccomp_release(filter);
	return result;
}

static int confine(struct error *error)
{
	cap_t none = cap_init();
	int result = none && cap_set_proc(none) == 0 ? calls_restrict() : -errno;

	cap_free(none);
	return result < 0 ? error_wrap(error, result, "confining the broker") : 0;
}

/* `file` goes with the answer, unless it is -1. */
static int answer(int socket, int result, const char *text, int file)
{
	AUTO(buffer_fini) struct buffer message = { 0 };

	buffer_pack_u32(&message, (uint32_t)-result);
	buffer_pack_string(&message, text);
	return channel_send(socket, message.data, message.size, &file, file >= 0, 0);
}

static int secrets_change(const struct broker_request *request, const struct channel_fds *passed,
			  struct error *error)
{
	if (request->verb == BROKER_COMMIT)
		return vault_merge(&broker.vault, &staged);
	if (request->verb == BROKER_DISCARD) {
		vault_fini(&staged);
		return 0;
	}
	if (passed->count != BROKER_STAGE_FDS ||
	    lseek(passed->fds[BROKER_FD_VALUE], 0, SEEK_SET) < 0)
		return -EBADF;
	return vault_read(&staged, &request->secret, passed->fds[BROKER_FD_VALUE], error);
}

static void request_ready(UNUSED struct watch *watch, UNUSED uint32_t events)
{
	AUTO(channel_fds_close) struct channel_fds passed = { .count = 0 };
	struct broker_request request;
	struct error error = { 0 };
	ssize_t size =
		channel_receive(STDIN_FILENO, &request, sizeof(request), &passed, MSG_DONTWAIT);

	if (size == -EAGAIN || size == -EMSGSIZE)
		return;
	if (size != sizeof(request) || !passed.count) {
		loop_stop();
	} else if (request.verb != BROKER_CONNECT) {
		answer(passed.fds[BROKER_FD_ANSWER], secrets_change(&request, &passed, &error),
		       error.text, -1);
	} else if (passed.count == BROKER_CONNECT_FDS) {
		exchange_start(&broker, &request.target, passed.fds);
		passed.count = 0;
	}
}

/* The broker must hold none of the caller's pipes open. */
static void descriptors_drop(void)
{
	closefrom(STDOUT_FILENO);
	if (open("/dev/null", O_WRONLY) == STDOUT_FILENO)
		dup2(STDOUT_FILENO, STDERR_FILENO);
}

/* Reads the files that follow BROKER_CA_WORD. Leaves their certificates in a memory file. */
static int authorities_add(char **words, int *file, struct error *error)
{
	AUTO(buffer_fini) struct buffer pem = { .limit = RELAY_CERTIFICATES_MAX };
	int result = 0;

	for (; !result && words[0] && words[1]; words += 2)
		result = trust_add_file(broker.for_servers, words[1], &pem, error);
	if (result < 0 || !pem.size)
		return result;
	*file = memfd_create("certificates", MFD_CLOEXEC);
	result = *file < 0 ? -errno : io_write_all(*file, pem.data, pem.size);
	return result < 0 ? error_wrap(error, result, "--ca") : 0;
}

static int start(char **words, struct buffer *authority, int *others, struct error *error)
{
	static struct watch requests;
	struct broker_seed seed;
	int result = 0;

	if (channel_receive(STDIN_FILENO, &seed, sizeof(seed), NULL, 0) != sizeof(seed))
		return error_set(error, -EBADMSG, "the broker was given no seed");
	for (; !result && words[0] && words[1] && strcmp(words[0], BROKER_CA_WORD) != 0; words += 2)
		result = vault_load(&broker.vault, words[0], (int)strtol(words[1], NULL, DECIMAL),
				    error);
	descriptors_drop();
	if (!result)
		result = contexts_create(&seed, authority, error)
				 ?: authorities_add(words, others, error);
	if (result < 0)
		return result;
	result = loop_init() ?: watch_add(&requests, STDIN_FILENO, EPOLLIN, request_ready);
	return result < 0 ? error_wrap(error, result, "broker") : confine(error);
}

int main(int argc, char **argv)
{
	AUTO(buffer_fini) struct buffer authority = { 0 };
	AUTO(close) int others = -1;
	struct error error = { 0 };

	if (argc < 2) {
		fputs("picket-broker: this is a part of picket, which starts it when needed\n",
		      stderr);
		return EXIT_FAILURE;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTERM, SIG_IGN); /* it ends with the warden, which ends in order */
	prctl(PR_SET_DUMPABLE, 0);

	int result = start(argv + 2, &authority, &others, &error);
	if (answer(STDIN_FILENO, result, result < 0 ? error.text : authority.data, others) < 0 ||
	    result < 0)
		return EXIT_FAILURE;
	loop_run();
	return EXIT_SUCCESS;
}
