#include "oci-run/image.h"

#include "oci-run/user.h"
#include "picket/progress.h"

static int get(const struct arguments *arguments, const struct sandbox_host *host,
	       struct stored_image *image, struct error *error)
{
	return progress_get_image(host, arguments->image,
				  (struct pull_options){ .disk = arguments->settings.disk }, image,
				  error);
}

/* Docker's rules: a command replaces CMD, and another entry point drops it. */
static int compose(const struct arguments *arguments, const struct image_command *command,
		   struct strv *args)
{
	const char *entrypoint = arguments->entrypoint;
	bool is_images_own = !entrypoint && !arguments->command[0];

	strv_fini(args);
	*args = (struct strv){ 0 };
	if (is_images_own && arguments->detach && image_command_is_prompt(command))
		return 0;

	int result = !entrypoint   ? strv_extend(args, &command->entrypoint)
		     : *entrypoint ? strv_add(args, entrypoint)
				   : 0;

	for (char **word = arguments->command; result == 0 && *word; word++)
		result = strv_add(args, *word);
	return result == 0 && is_images_own ? strv_extend(args, &command->cmd) : result;
}

int image_apply(const struct arguments *arguments, const struct sandbox_host *host,
		struct oci_config *config, struct error *error)
{
	AUTO(image_command_fini) struct image_command command = { 0 };
	struct stored_image image;
	int result = get(arguments, host, &image, error) ?: sandbox_image_configure(&image, config, &command, error)
		?: compose(arguments, &command, &config->process.args);

	if (result < 0 || arguments->user || arguments->here)
		return result;
	result = user_apply_in_image(command.user ?: "0", config->root, &config->process, error);
	return result < 0 ? error_wrap(error, result, "the image's USER") : 0;
}

int image_restore(const struct arguments *arguments, const struct image *snapshot,
		  const struct sandbox_host *host, struct oci_config *config, struct error *error)
{
	char id[DIGEST_SIZE];
	struct stored_image image;

	if (!catalog_is_root(config->root, id))
		return arguments->image
			       ? error_raise(error, ERROR_INVALID,
					     "--image: the snapshot was not started from an image")
			       : 0;

	int result = arguments->image ? get(arguments, host, &image, error) : 0;

	if (result < 0)
		return result;
	if (arguments->image && strcmp(image.id, id) != 0)
		return error_raise(error, ERROR_INVALID,
				   "the snapshot needs the image %s, and --image %s is %s", id,
				   arguments->image, image.id);
	result = sandbox_image_rebind(host, config, error);
	/* The user's own may go on with the image of another data root. */
	if (result < 0 && image_is_own(snapshot) && access(config->root, F_OK) == 0) {
		*error = (struct error){ 0 };
		return 0;
	}
	return result < 0 ? error_wrap(error, result, "snapshot %s", arguments->snapshot) : 0;
}
