/* oci-run: one command from nothing to a running sandbox. It writes the config that a bundle would
 * hold, and from there on is `picket run`. */
#include "base/auto.h"
#include "base/io.h"
#include "oci-run/recipe.h"
#include "picket/lifecycle.h"
#include "picket/report.h"
#include "protocol/status.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/random.h>

static int run(struct arguments *arguments, struct error *error)
{
	char made_up[NAME_MAX];
	uint32_t random = 0;
	struct recipe recipe;
	struct lifecycle_request request = {
		.root = arguments->state_root,
		.id = arguments->name ?: made_up,
		.config = &recipe.config,
		.settings = &arguments->settings,
		.io = { .silent = arguments->detach, .foreground = !arguments->detach },
	};

	if (getrandom(&random, sizeof(random), 0) < 0)
		return error_errno(error, "cannot make up a name");
	snprintf(made_up, sizeof(made_up), "run-%08x", random);

	int status = recipe_make(&recipe, arguments, error);

	request.extras = recipe.extras;
	status = status ?: lifecycle_run(&request, false, error);
	recipe_fini(&recipe);
	if (status == 0 && arguments->detach)
		puts(request.id);
	return status;
}

/* Tells by how the sentry's words begin. */
static bool is_commands_fault(const char *text)
{
	return fnmatch("exec[: ]*", text, 0) == 0;
}

/* Returns the exit status. */
static int report_failure(int result, const struct error *error)
{
	report(REPORT_ERROR, "%s", error->text[0] ? error->text : strerror(-result));
	if (!is_commands_fault(error->text))
		return STATUS_OWN_FAILURE;
	return result == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

int main(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	struct error error = { 0 };

	if (io_fill_standard() < 0)
		return STATUS_OWN_FAILURE;

	int status = arguments_parse(&arguments, argc, argv, &error);

	if (status > 0)
		status = run(&arguments, &error);
	if (status < 0)
		status = report_failure(status, &error);
	arguments_fini(&arguments);
	return status;
}
