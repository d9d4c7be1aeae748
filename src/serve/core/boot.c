#include "serve/core/boot.h"

#include "oci-run/recipe.h"
#include "serve/core/reaper.h"

/* The result borrows all of its strings. */
static struct settings settings_for(const struct server *server, const struct boot_request *request,
				    struct settings settings)
{
	settings.allow = request->allow ? *request->allow : server->settings.allow;
	settings.deny = request->deny ? *request->deny : server->settings.deny;
	settings.secret = request->secrets ? *request->secrets : server->settings.secret;
	settings.timeout = request->timeout;
	if (request->is_unaudited)
		settings.audit = settings.audit_key = NULL;
	return settings;
}

struct allowance boot_allowance(const struct server *server, const struct profile *profile)
{
	const struct settings *settings = &server->settings;

	if (!server->has_cgroups)
		return (struct allowance){ settings->memory, settings->cpus };
	return (struct allowance){ MIN(profile->memory ?: LIMIT_LIFTED, settings->memory),
				   MIN(profile->cpus ?: LIMIT_LIFTED,
				       settings->cpus ?: LIMIT_LIFTED) };
}

static int start(const struct server *server, const char *id, const struct recipe *recipe,
		 const struct settings *settings, struct oci_pid *stand_in, struct error *error)
{
	struct create_request request = { id, &recipe->config, settings, .extras = recipe->extras };
	struct sandbox_run run = { 0 };

	/* The sentry counts processes itself, but --pids asks for a cgroup too. */
	if (!settings->pids)
		request.extras.guest_pids = SERVER_PIDS_DEFAULT;

	int result = sandbox_create(&server->host, &request, &run, error);

	if (result < 0)
		return result;
	result = sandbox_start(&server->host, id, error);
	if (result < 0 && !request.extras.restarts)
		sandbox_discard(&server->host, id, &run, &(struct error){ 0 });
	if (result == 0 && stand_in)
		*stand_in = run.identity;
	reaper_adopt(&run);
	return result;
}

/* An image's own command would end the sandbox by exiting, and its USER is the profile's. */
static int boot_blueprint(const struct server *server, const struct boot_request *request,
			  struct oci_pid *stand_in, struct error *error)
{
	const struct blueprint *blueprint = request->blueprint;
	struct arguments arguments = { .settings = settings_for(server, request, server->settings),
				       .snapshot = blueprint->snapshot,
				       .image = blueprint->image,
				       .rootfs = blueprint->rootfs,
				       .entrypoint = blueprint->image ? "" : NULL,
				       .user = blueprint->image ? "0:0" : NULL,
				       .files_only = blueprint->files_only,
				       .no_inherit = true,
				       .detach = true,
				       .command = (char *[]){ NULL } };
	struct allowance allowance = boot_allowance(server, &blueprint->profile);
	struct recipe recipe;

	arguments.settings.memory = allowance.memory;
	arguments.settings.cpus = allowance.cpus;

	int result = recipe_make(&recipe, &arguments, &server->host, error);

	recipe.extras.is_transient = request->is_transient;
	result =
		result ?: start(server, request->id, &recipe, &arguments.settings, stand_in, error);
	recipe_fini(&recipe);
	return result;
}

static int boot_again(const struct server *server, const struct boot_request *request,
		      struct oci_pid *stand_in, struct error *error)
{
	struct arguments arguments = { .resumed = (char *)request->id,
				       .detach = true,
				       .command = (char *[]){ NULL } };
	struct recipe recipe;
	int result = recipe_make(&recipe, &arguments, &server->host, error);
	struct settings settings = settings_for(server, request, arguments.settings);

	result = result ?: start(server, request->id, &recipe, &settings, stand_in, error);
	recipe_fini(&recipe);
	settings_fini(&arguments.settings);
	return result;
}

int boot(const struct server *server, const struct boot_request *request, struct oci_pid *stand_in,
	 struct error *error)
{
	return (request->blueprint ? boot_blueprint : boot_again)(server, request, stand_in, error);
}
