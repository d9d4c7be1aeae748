#include "oci-run/here.h"

#include "base/auto.h"
#include "base/option.h"
#include "launch/hostroot.h"
#include "oci-run/mount.h"

#include <pwd.h>
#include <string.h>

/* These say where things are, and hold no secret. With them, a tool needs only its --mount. */
static const char *const tool_variables[] = {
	"PATH",	  "LANG",   "LC_ALL",	 "TZ",		 "NVM_DIR",	"CARGO_HOME", "RUSTUP_HOME",
	"GOPATH", "GOROOT", "JAVA_HOME", "CONDA_PREFIX", "VIRTUAL_ENV", "PYENV_ROOT",
};

/* Under sudo, the caller is the user who typed it. */
static uint32_t callers_id(const char *variable, uint32_t id)
{
	const char *text = getuid() == 0 ? getenv(variable) : NULL;

	if (text)
		id_parse(text, &id, &(struct error){ 0 });
	return id;
}

static int refuse_homes(struct error *error)
{
	AUTO(free) char *here = getcwd(NULL, 0);
	struct strv homes = { 0 };
	int result = here ? hostroot_list_homes(&homes) : error_errno(error, "the current folder");

	for (size_t i = 0; here && result == 0 && i < homes.count; i++) {
		size_t length = strlen(here);

		if (length == 1 || (strncmp(homes.items[i], here, length) == 0 &&
				    strchr("/", homes.items[i][length])))
			result = error_set(
				error, -EINVAL,
				"it would show all of %s, keys included; run it in a project's folder",
				homes.items[i]);
	}
	strv_fini(&homes);
	return result;
}

static int pass_variables(struct oci_config *config)
{
	struct oci_process *process = &config->process;
	const struct passwd *user = getpwuid(process->uid);
	const char *home = process->uid == getuid() ? getenv("HOME") : NULL;
	int result = 0;

	home = home ?: user ? user->pw_dir : NULL;
	if (home)
		result = strv_assign(&process->env, "HOME", home);
	if (result == 0 && user)
		result = strv_assign(&process->env, "USER", user->pw_name)
				 ?: strv_assign(&process->env, "LOGNAME", user->pw_name);

	/* Another root has tools of its own. */
	for (size_t i = 0; result == 0 && !config->root && i < ARRAY_SIZE(tool_variables); i++) {
		const char *value = getenv(tool_variables[i]);

		result = value ? strv_assign(&process->env, tool_variables[i], value) : 0;
	}
	return result;
}

int here_apply(struct oci_config *config, struct error *error)
{
	struct oci_process *process = &config->process;
	int result = refuse_homes(error) ?: mount_apply(".:overlay", config, error);

	if (result < 0)
		return error_wrap(error, result, "--here");
	process->uid = callers_id("SUDO_UID", getuid());
	process->gid = callers_id("SUDO_GID", getgid());
	process->group_count = 0;
	free(process->cwd);
	process->cwd = strdup(config->mounts[config->mount_count - 1].destination);
	return process->cwd ? pass_variables(config) : -ENOMEM;
}
