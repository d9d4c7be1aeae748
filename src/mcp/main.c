/* picket-mcp, which is `picket mcp`: one sandbox, as tools for a model. See docs/mcp.md. */
#include "base/auto.h"
#include "base/io.h"
#include "mcp/server.h"
#include "picket/report.h"
#include "protocol/status.h"

#include <signal.h>
#include <sys/signalfd.h>

static const struct arguments_help help = {
	.usage =
		"Usage: picket mcp [OPTIONS] [--image REF | --rootfs DIR | --from SNAPSHOT]\n\n"
		"Serves one sandbox as the tools of an MCP server, on standard input and output. It takes\n"
		"oci-run's options. The sandbox ends when the client leaves, unless you give --detach.",
	.examples =
		"  picket mcp --image python:3-slim --allow pypi.org --allow files.pythonhosted.org\n"
		"  picket mcp --here --changes /tmp/work.tar --audit /tmp/work.jsonl",
};

/* A client that has gone shows in poll(), and needs no SIGPIPE. */
static int watch_signals(struct error *error)
{
	sigset_t set;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_BLOCK, &set, NULL);

	int signals = signalfd(-1, &set, SFD_CLOEXEC);

	return signals < 0 ? error_errno(error, "signalfd") : signals;
}

static int serve(struct session *session, struct error *error)
{
	int result = session_prepare(session, error);
	AUTO(close) int signals = result ?: watch_signals(error);

	return signals < 0 ? signals : server_run(session, signals, error);
}

int main(int argc, char **argv)
{
	struct session session = { 0 };
	struct error error = { 0 };

	if (io_fill_standard() < 0)
		return STATUS_OWN_FAILURE;
	/* If it were ignored, no child's status could be collected. */
	signal(SIGCHLD, SIG_DFL);

	int result = arguments_parse(&session.arguments, &help, argc, argv, &error);

	if (result > 0)
		result = serve(&session, &error);
	if (result < 0)
		report(REPORT_ERROR, "%s", *error.text ? error.text : strerror(-result));
	return session_end(&session) && result == 0 ? EXIT_SUCCESS : STATUS_OWN_FAILURE;
}
