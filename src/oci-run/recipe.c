#include "oci-run/recipe.h"

#include "base/auto.h"
#include "images/catalog.h"
#include "oci-run/here.h"
#include "oci-run/image.h"
#include "oci-run/inherit.h"
#include "oci-run/mount.h"
#include "oci-run/resume.h"
#include "oci-run/user.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/* Docker's set, which package managers expect. They count only inside the sandbox. */
#define ROOT_CAPABILITIES                                                                         \
	(CAPABILITY(CHOWN) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(FOWNER) | CAPABILITY(FSETID) | \
	 CAPABILITY(KILL) | CAPABILITY(SETGID) | CAPABILITY(SETUID) | CAPABILITY(SETPCAP) |       \
	 CAPABILITY(NET_BIND_SERVICE) | CAPABILITY(NET_RAW) | CAPABILITY(SYS_CHROOT) |            \
	 CAPABILITY(MKNOD) | CAPABILITY(AUDIT_WRITE) | CAPABILITY(SETFCAP))

#define DESCRIPTORS_SOFT 65536
#define DESCRIPTORS_HARD 1048576

static int replace_text(char **field, const char *text)
{
	char *copy = strdup(text);

	if (!copy)
		return -ENOMEM;
	free(*field);
	*field = copy;
	return 0;
}

static int set_command(struct oci_process *process, const char *const *words)
{
	int result = 0;

	strv_fini(&process->args);
	for (process->args = (struct strv){ 0 }; *words && result == 0; words++)
		result = strv_add(&process->args, *words);
	return result;
}

static int resolve_root(const char *path, char **resolved, struct error *error)
{
	struct stat status;

	*resolved = realpath(path, NULL);
	if (!*resolved || stat(*resolved, &status) < 0)
		return error_errno(error, "--rootfs %s", path);
	return S_ISDIR(status.st_mode) ? 0 : error_wrap(error, -ENOTDIR, "--rootfs %s", path);
}

static int start_afresh(const struct arguments *arguments, struct oci_config *config,
			struct error *error)
{
	struct oci_process *process = &config->process;
	AUTO(free) char *root = NULL;
	int result = arguments->rootfs ? resolve_root(arguments->rootfs, &root, error) : 0;

	result = result ?: oci_config_default(config, root, error);
	if (result < 0)
		return result;
	config->root_readonly = false;
	memset(config->namespaces, 0, sizeof(config->namespaces));
	process->no_new_privileges = false;
	process->capabilities = (struct oci_capabilities){ .bounding = ROOT_CAPABILITIES,
							   .effective = ROOT_CAPABILITIES,
							   .permitted = ROOT_CAPABILITIES };
	process->rlimits[RLIMIT_NOFILE] =
		(struct oci_rlimit){ true, DESCRIPTORS_SOFT, DESCRIPTORS_HARD };
	/* The one name that resolves in every root, with no network. */
	return replace_text(&config->hostname, "localhost");
}

static int add_variable(struct strv *environment, const char *text, struct error *error)
{
	AUTO(free) char *name = strndup(text, strcspn(text, "="));
	const char *equals = strchr(text, '=');

	if (!name || !*name)
		return error_set(error, -EINVAL, "--env: expected NAME=VALUE or NAME");

	const char *value = equals ? equals + 1 : getenv(name);
	return value ? strv_assign(environment, name, value) : 0;
}

/* A job in the background, as under `timeout`, would be stopped for changing the modes. */
static bool has_terminal(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
	       (foreground <= 0 || foreground == getpgrp());
}

static int set_user(const char *user, struct oci_config *config, struct error *error)
{
	int result = catalog_is_root(config->root, NULL)
			     ? user_apply_in_image(user, config->root, &config->process, error)
			     : user_apply(user, config->root ?: "/", &config->process, error);

	return result < 0 ? error_wrap(error, result, "--user") : 0;
}

static int set_process(const struct arguments *arguments, struct oci_config *config,
		       struct error *error)
{
	struct oci_process *process = &config->process;
	int result = 0;

	process->terminal &= !arguments->detach && has_terminal();
	if (process->terminal && !arguments->bundle)
		result = add_variable(&process->env, "TERM", error);
	for (size_t i = 0; result == 0 && i < arguments->environment.count; i++)
		result = add_variable(&process->env, arguments->environment.items[i], error);
	/* In an image, the command has been put after the entry point. */
	if (result == 0 && arguments->command[0] && (!arguments->image || arguments->snapshot))
		result = set_command(process, (const char *const *)arguments->command);
	if (result == 0 && arguments->workdir)
		result = replace_text(&process->cwd, arguments->workdir);
	if (result == 0 && arguments->user)
		result = set_user(arguments->user, config, error);
	return result;
}

/* A setting only lowers a limit that the config has, but a flag takes its place. */
static void yield_to_flags(const struct settings *settings, struct recipe *recipe)
{
	struct oci_resources *resources = &recipe->config.resources;

	if (settings_has_flag(settings, "memory"))
		resources->memory_limit = resources->memory_swap = (struct oci_number){ 0 };
	if (settings_has_flag(settings, "cpus"))
		resources->cpu_quota = resources->cpu_period = (struct oci_number){ 0 };
	if (settings_has_flag(settings, "pids")) {
		resources->pids_limit = (struct oci_number){ 0 };
		recipe->extras.guest_pids = 0;
	}
}

static int warn_of_closed_network(const struct settings *settings, struct oci_config *config)
{
	const struct oci_namespace *network = &config->namespaces[OCI_NS_NETWORK];

	if (!network->listed || network->path || !settings->allow.count ||
	    config->hooks[OCI_HOOK_PRESTART].count || config->hooks[OCI_HOOK_CREATE_RUNTIME].count)
		return 0;
	return strv_add(&config->warnings, "linux.namespaces: a new network namespace has no way "
					   "out; remove it for --allow to take effect");
}

static int start_from_snapshot(struct recipe *recipe, struct arguments *arguments,
			       const struct sandbox_host *host, struct error *error)
{
	struct oci_config *config = &recipe->config;
	struct origin_traits traits = { 0 };
	int result = resume_load(arguments, &recipe->snapshot, config, &traits, error);

	result = result ?: inherit(recipe, arguments, &traits, error);
	recipe->extras.mortal_init = !arguments->detach;
	recipe->extras.snapshot = &recipe->snapshot;
	recipe->extras.files_only = arguments->files_only;
	if (result < 0 || !arguments->rootfs)
		return result ?: image_restore(arguments, &recipe->snapshot, host, config, error);
	free(TAKE(config->root));
	return resolve_root(arguments->rootfs, &config->root, error);
}

/* Until set_process() gives it the user's own, if there is one. */
static int set_default_command(struct recipe *recipe, const struct arguments *arguments)
{
	struct oci_process *process = &recipe->config.process;

	process->terminal = true;
	recipe->extras.idle_init = arguments->detach && !arguments->command[0];
	return set_command(process, recipe->extras.idle_init
					    ? (const char *[]){ "sleep", "infinity", NULL }
					    : (const char *[]){ "sh", NULL });
}

/* What the command line gives now goes over what the sandbox had. */
static int start_again(struct recipe *recipe, struct arguments *arguments,
		       const struct sandbox_host *host, struct error *error)
{
	struct sandbox_extras *extras = &recipe->extras;
	int result = sandbox_recall(host, arguments->resumed, &recipe->earlier,
				    &arguments->settings, error);

	if (result < 0)
		return result;
	if (arguments->settings.overlay != OVERLAY_DISK)
		return error_set(error, -EINVAL,
				 "--resume goes on with the disk overlay, and takes no other");
	recipe->config = recipe->earlier.config;
	recipe->earlier.config = (struct oci_config){ 0 };
	recipe->config.process.terminal |= !recipe->config.bundle;

	*extras = recipe->earlier.extras;
	extras->idle_init &= !arguments->command[0];
	arguments->detach |= extras->detached && !arguments->command[0];
	extras->restarts = true;
	extras->mortal_init = !arguments->detach;
	extras->changes_path = arguments->changes ?: extras->changes_path;
	return 0;
}

static int start(struct recipe *recipe, struct arguments *arguments,
		 const struct sandbox_host *host, struct error *error)
{
	if (arguments->bundle)
		return oci_config_load(&recipe->config, arguments->bundle, error);

	int result = arguments->snapshot ? start_from_snapshot(recipe, arguments, host, error)
					 : start_afresh(arguments, &recipe->config, error);

	if (result < 0 || (arguments->snapshot && !arguments->files_only))
		return result;
	if (arguments->image && !arguments->snapshot) {
		result = image_apply(arguments, host, &recipe->config, error);
		if (result < 0 || recipe->config.process.args.count > 0)
			return result;
	}
	return set_default_command(recipe, arguments);
}

int recipe_make(struct recipe *recipe, struct arguments *arguments, const struct sandbox_host *host,
		struct error *error)
{
	struct oci_config *config = &recipe->config;

	*recipe = (struct recipe){ .extras = { .mortal_init = !arguments->detach,
					       .report_refusals = true,

					       .changes_path = arguments->changes },
				   .snapshot = IMAGE_INIT };

	int result = arguments->resumed ? start_again(recipe, arguments, host, error)
					: start(recipe, arguments, host, error);
	size_t own_mounts = config->mount_count;

	recipe->extras.host_root = !config->root;
	recipe->extras.plain_files_only = true;
	recipe->extras.detached = arguments->detach;
	if (result == 0 && arguments->here)
		result = here_apply(config, error);
	for (size_t i = 0; result == 0 && i < arguments->mounts.count; i++)
		result = mount_apply(arguments->mounts.items[i], config, error);
	if (arguments->snapshot)
		result = result
				 ?: resume_settle(arguments, &recipe->snapshot, config, own_mounts,
						  error);
	arguments->settings.defaults.wanted = true;
	yield_to_flags(&arguments->settings, recipe);
	result = result ?: set_process(arguments, config, error);
	return result ?: warn_of_closed_network(&arguments->settings, config);
}

void recipe_fini(struct recipe *recipe)
{
	oci_config_fini(&recipe->config);
	image_fini(&recipe->snapshot);
	setup_fini(&recipe->earlier);
}
