/* picket-serve: E2B's API over src/sandbox. `picket serve` executes it, with its own arguments. */
#include "base/hostfile.h"
#include "picket/report.h"
#include "serve/core/housekeeper.h"
#include "serve/core/life.h"
#include "serve/core/reaper.h"
#include "serve/core/snapshots.h"
#include "serve/core/usage.h"
#include "serve/http/listener.h"
#include "serve/router.h"
#include "serve/setup.h"
#include "serve/template/template.h"
#include "snapshot/checksum.h"

#include <malloc.h>
#include <openssl/sha.h>
#include <signal.h>
#include <sys/resource.h>

static int pem_read(const char *path, char **text, struct error *error)
{
	int result = path ? hostfile_read(path, MIB, text, NULL) : 0;

	return result < 0 ? error_wrap(error, result, "%s", path) : 0;
}

static int listen_on(struct server *server, int socket, struct error *error)
{
	AUTO(free) char *certificate = NULL;
	AUTO(free) char *private_key = NULL;
	int result = pem_read(server->options.certificate, &certificate, error)
			     ?: pem_read(server->options.certificate_key, &private_key, error);

	return result
		       ?: listener_start(
				  &(struct listener_options){ socket, certificate, private_key,
							      server->options.connections_max,
							      router_handle, server },
				  error);
}

/* A key that the operator has named stays out of logs. */
static void announce(const struct server *server)
{
	printf("export E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%s\n", server->url, server->url);
	if (server->options.key_file)
		printf("# E2B_API_KEY is in %s\n", server->options.key_file);
	else
		printf("export E2B_API_KEY=%s\n", server->key);
	fflush(stdout);
}

/* Each sandbox and each connection takes a few. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static int serve(struct server *server, struct error *error)
{
	int socket = listener_bind(&server->endpoint, error);
	int result = socket < 0 ? socket : server_open(server, error);

	allow_many_descriptors();
	result = result ?: reaper_start(error) ?: templates_open(server, error);
	result = result ?: instances_recover(server, error) ?: usage_start(server, error);
	if (result == 0)
		snapshots_recover(server);
	result = result ?: listen_on(server, socket, error);
	if (result < 0)
		return result;
	announce(server);
	for (;;) {
		poll(NULL, 0, HOUSEKEEPING_INTERVAL_MS);
		housekeeper_round(server);
		listener_sweep();
	}
}

int main(int argc, char **argv)
{
	static struct server server;
	struct error error = { 0 };

	signal(SIGPIPE, SIG_IGN);
	/* Threads come and go with connections, and each arena would keep its own peak. */
	mallopt(M_ARENA_MAX, 1);
	checksum_use(SHA256);

	int result = server_configure(&server, argc, argv, &error);

	if (result > 0)
		result = serve(&server, &error);
	if (result < 0)
		report(REPORT_ERROR, "%s", error.text[0] ? error.text : strerror(-result));
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
