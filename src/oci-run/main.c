/* oci-run: one command from nothing to a running sandbox. It writes the config that a bundle would
 * hold, and from there on is `picket run`. */
#include "base/auto.h"
#include "base/io.h"
#include "oci-run/recipe.h"
#include "picket/foreground.h"
#include "picket/report.h"
#include "protocol/status.h"

#include <signal.h>
#include <string.h>
#include <sys/random.h>

static int run(struct arguments *arguments, struct error *error)
{
	char made_up[NAME_MAX];
	uint32_t random = 0;
	struct recipe recipe;
	AUTO(free) char *default_root = arguments->state_root ? NULL : oci_state_default_root();
	struct sandbox_host host = { .root = arguments->state_root ?: default_root,
				     .warn = report_warning };
	struct create_request request = {
		.id = arguments->name ?: made_up,
		.config = &recipe.config,
		.settings = &arguments->settings,
		.io = { .fds = (const int[]){ STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO },
			.fd_count = arguments->detach ? 0 : STDIO_COUNT,
			.foreground = !arguments->detach },
	};

	if (!host.root)
		return -ENOMEM;
	if (getrandom(&random, sizeof(random), 0) < 0)
		return error_errno(error, "cannot make up a name");
	snprintf(made_up, sizeof(made_up), "run-%08x", random);

	int status = recipe_make(&recipe, arguments, error);

	request.extras = recipe.extras;
	request.extras.work_folder = getenv("PICKET_WORK_FOLDER");
	status = status ?: foreground_run(&host, &request, false, error);
	recipe_fini(&recipe);
	if (status == 0 && arguments->detach)
		puts(request.id);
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

	int status = arguments_parse(&arguments, argc, argv, &error);

	if (status > 0)
		status = run(&arguments, &error);
	if (status < 0)
		status = report_failure(status, &error);
	arguments_fini(&arguments);
	return status;
}
