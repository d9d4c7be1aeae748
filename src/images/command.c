#include "images/command.h"

#include <fnmatch.h>
#include <string.h>

#include "images/catalog.h"
#include "oci/path.h"

#define PROMPTS "@(?(a|ba|da|z)sh|python*([0-9.])|pypy?(3)|node|irb|jshell|julia|R)"

int image_command_load(struct image_command *command, const char *folder, struct error *error)
{
	char path[PATH_MAX];
	AUTO(json_free)
	struct json *root = json_load(catalog_path(path, folder, CATALOG_CONFIG), error);
	const struct json *config = json_get(root, "config");
	const char *workdir = json_string(json_get(config, "WorkingDir"));

	if (!root)
		return -EBADMSG;
	json_strings(json_get(config, "Entrypoint"), &command->entrypoint);
	json_strings(json_get(config, "Cmd"), &command->cmd);
	json_strings(json_get(config, "Env"), &command->env);
	command->user = json_string_copy(json_get(config, "User"));
	if (workdir && *workdir)
		json_allocated(root, (command->workdir = oci_path_join("/", workdir)));
	/* That is how a Dockerfile clears it. */
	if (command->entrypoint.count == 1 && !*command->entrypoint.items[0]) {
		strv_fini(&command->entrypoint);
		command->entrypoint = (struct strv){ 0 };
	}
	return json_status(root);
}

void image_command_fini(struct image_command *command)
{
	strv_fini(&command->entrypoint);
	strv_fini(&command->cmd);
	strv_fini(&command->env);
	free(command->user);
	free(command->workdir);
	*command = (struct image_command){ 0 };
}

bool image_command_is_prompt(const struct image_command *command)
{
	const struct strv *words = command->cmd.count ? &command->cmd : &command->entrypoint;

	return words->count == 0 ||
	       (words->count == 1 &&
		fnmatch(PROMPTS, basename(words->items[0]), FNM_EXTMATCH) == 0);
}
