/* oci-run: one command from nothing to a running sandbox. It writes the config that a bundle would
 * hold, and from there on is `picket run`. */
#include "base/auto.h"
#include "base/io.h"
#include "host/home.h"
#include "oci-run/fork.h"
#include "oci-run/recipe.h"
#include "picket/foreground.h"
#include "picket/report.h"
#include "protocol/status.h"

#include <signal.h>
#include <string.h>
#include <sys/random.h>

static const struct arguments_help help = {
	.usage =
		"Usage: oci-run [OPTIONS] [--image REF | --rootfs DIR | --bundle DIR | --from SNAPSHOT]\n"
		"               [--] [COMMAND...]\n\n"
		"Runs a command in a new sandbox. With no root given, it sees the host's system folders,\n"
		"its writes stay inside, and it has no network.",
	.examples =
		"  oci-run -- python3 -c 'print(6 * 7)'\n"
		"  oci-run --image debian -- id\n"
		"  oci-run --here -- make test\n"
		"  oci-run --allow api.example.org -- curl https://api.example.org\n"
		"  oci-run --mount .:/work:overlay --workdir /work --changes out.tar -- make test\n"
		"  oci-run --name agent --detach && picket exec agent uname -a\n\n"
		"Exit status: the command's; 128+N for signal N; 124 at the deadline; 125 if oci-run\n"
		"fails; 126 if the command cannot be run; 127 if it is not found.",
};

static int launch(const struct sandbox_host *host, const char *id, const struct recipe *recipe,
		  const struct arguments *arguments, struct error *error)
{
	struct create_request request = {
		.id = id,
		.config = &recipe->config,
		.settings = &arguments->settings,
		.io = { .fds = (const int[]){ STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO },
			.fd_count = arguments->detach ? 0 : STDIO_COUNT,
			.foreground = !arguments->detach },
		.extras = recipe->extras,
	};
	AUTO(fork_guard_fini)
	struct fork_guard guard = {
		.host = host, .recipe = recipe, .id = id, .consents = arguments->fork
	};
	struct foreground_starter guarded = { fork_guard_start, &guard };
	bool resumes = extras_restoration(&recipe->extras) == RESTORE_ALL;
	int status = resumes ? fork_guard_prepare(&guard, error) : 0;

	status = status
			 ?: foreground_run_by(host, &request, resumes ? &guarded : NULL, false,
					      error);

	if (status == 0 && arguments->detach)
		puts(id);
	return status;
}

static int run(struct arguments *arguments, struct error *error)
{
	char made_up[NAME_MAX];
	uint32_t random = 0;
	struct recipe recipe;
	AUTO(free) char *default_root = oci_state_default_root();
	AUTO(free) char *default_data_root = home_default_root(arguments->state_root);
	struct sandbox_host host = { .root = arguments->state_root ?: default_root,
				     .data_root = arguments->data_root ?: default_data_root,
				     .warn = report_warning };

	if (!host.root || !host.data_root)
		return -ENOMEM;
	if (getrandom(&random, sizeof(random), 0) < 0)
		return error_errno(error, "cannot make up a name");
	snprintf(made_up, sizeof(made_up), "run-%08x", random);

	int status = recipe_make(&recipe, arguments, &host, error)
		?: launch(&host, arguments->resumed ?: arguments->name ?: made_up, &recipe, arguments, error);

	recipe_fini(&recipe);
	return status;
}

/* Returns the exit status. */
static int report_failure(int result, const struct error *error)
{
	report(REPORT_ERROR, "%s", error->text[0] ? error->text : strerror(-result));
	if (error->kind == ERROR_COMMAND_MISSING)
		return STATUS_NOT_FOUND;
	return error->kind == ERROR_COMMAND_UNRUNNABLE ? STATUS_CANNOT_RUN : STATUS_OWN_FAILURE;
}

int main(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	struct error error = { 0 };

	if (io_fill_standard() < 0)
		return STATUS_OWN_FAILURE;
	/* If it were ignored, no child's status could be collected. */
	signal(SIGCHLD, SIG_DFL);

	int status = arguments_parse(&arguments, &help, argc, argv, &error);

	if (status > 0)
		status = run(&arguments, &error);
	if (status < 0)
		status = report_failure(status, &error);
	arguments_fini(&arguments);
	return status;
}
