#include "sandbox/images.h"

#include <stdio.h>
#include <string.h>

#include "base/hostfile.h"
#include "images/draft.h"
#include "images/pin.h"
#include "oci/path.h"
#include "sandbox/parts.h"

int sandbox_image_get(const struct sandbox_host *host, const char *reference,
		      const struct pull_options *options, struct stored_image *image,
		      struct error *error)
{
	struct reference parsed;
	int result = reference_parse(&parsed, reference, error)
			     ?: pull_get(host->data_root, &parsed, options, image, error);

	return result < 0 ? error_wrap(error, result, "image %.200s", reference) : 0;
}

static int set_root(struct oci_config *config, const struct stored_image *image)
{
	char *root = oci_path_join(image->folder, CATALOG_ROOT);

	if (!root)
		return -ENOMEM;
	free(config->root);
	config->root = root;
	return 0;
}

/* As in Docker, an entry with no value sets nothing. */
static int set_variable(struct strv *environment, const char *text)
{
	const char *equals = strchr(text, '=');

	if (!equals || equals == text)
		return 0;

	AUTO(free) char *name = strndup(text, equals - text);
	return name ? strv_assign(environment, name, equals + 1) : -ENOMEM;
}

int sandbox_image_configure(const struct stored_image *image, struct oci_config *config,
			    struct image_command *command, struct error *error)
{
	struct oci_process *process = &config->process;
	int result = image_command_load(command, image->folder, error) ?: set_root(config, image);

	for (size_t i = 0; result == 0 && i < command->env.count; i++)
		result = set_variable(&process->env, command->env.items[i]);
	if (result < 0 || !command->workdir)
		return result;
	free(process->cwd);
	process->cwd = strdup(command->workdir);
	return process->cwd ? 0 : -ENOMEM;
}

int sandbox_image_rebind(const struct sandbox_host *host, struct oci_config *config,
			 struct error *error)
{
	char id[DIGEST_SIZE], store[PATH_MAX];
	struct stored_image image;

	if (!catalog_is_root(config->root, id))
		return 0;

	int result = catalog_locate(host->data_root, false, store, error)
			     ?: catalog_load(store, id, &image, error);

	if (result < 0 && error->kind == ERROR_NOT_FOUND)
		return error_raise(error, ERROR_NOT_FOUND,
				   "it needs the image %s, which is not in %s: pull that first", id,
				   store);
	return result ?: set_root(config, &image);
}

int sandbox_image_list(const struct sandbox_host *host, struct image_listing *listing,
		       struct error *error)
{
	struct strv ids = { 0 };
	char store[PATH_MAX];
	int result = catalog_locate(host->data_root, false, store, error)
			     ?: catalog_list(store, "", &ids);

	*listing = (struct image_listing){ calloc(ids.count + 1, sizeof(*listing->items)), 0 };
	result = result ?: listing->items ? 0 : -ENOMEM;
	for (size_t i = 0; result == 0 && i < ids.count; i++) {
		struct listed_image *item = &listing->items[listing->count];
		struct error damage = { 0 };

		if (catalog_load(store, ids.items[i], &item->image, &damage) < 0) {
			sandbox_warn(host, "image %s: %s", ids.items[i], damage.text);
			continue;
		}
		listing->count++;
		result = catalog_names_of(store, ids.items[i], &item->names);
	}
	strv_fini(&ids);
	return result;
}

void image_listing_fini(struct image_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		strv_fini(&listing->items[i].names);
	free(listing->items);
}

/* It leaves the store by one rename, under the lock that a new pin would need. */
static int discard(const char *store, const struct stored_image *image, const struct strv *names,
		   struct error *error)
{
	AUTO(draft_end) struct draft draft = DRAFT_INIT;
	char path[PATH_MAX];
	int result = draft_begin(&draft, store, image->id, true);
	AUTO(close) int lock = result ?: folder_lock(image->folder, true);

	if (lock == -ENOENT)
		return error_raise(error, ERROR_NOT_FOUND, "no such image is stored");
	result = lock < 0 ? lock : pins_refuse(image->folder, image->id, error);
	if (result == 0 && rename(image->folder, catalog_path(path, draft.path, "image")) < 0)
		result = -errno;
	result = result ?: hostfile_sync_parent(image->folder);
	for (size_t i = 0; result == 0 && i < names->count; i++)
		result = catalog_name_remove(store, names->items[i]);
	return result;
}

static int remove_from(const char *store, const struct reference *reference, struct error *error)
{
	struct stored_image image = { 0 };
	struct strv names = { 0 };
	int result = pull_find(store, reference, &image, error);

	/* One whose record is damaged can be removed all the same. */
	if (result < 0 && (!*image.folder || access(image.folder, F_OK) < 0))
		return result;
	*error = (struct error){ 0 };
	drafts_sweep(store);
	result = catalog_names_of(store, image.id, &names);
	if (result == 0 && reference->kind != REFERENCE_ID && names.count > 1)
		result = catalog_name_remove(store, reference->name);
	else if (result == 0)
		result = discard(store, &image, &names, error);
	strv_fini(&names);
	return result;
}

int sandbox_image_remove(const struct sandbox_host *host, const char *reference,
			 struct error *error)
{
	struct reference parsed;
	char store[PATH_MAX];
	int result = reference_parse(&parsed, reference, error)
		?: catalog_locate(host->data_root, false, store, error) ?: remove_from(store, &parsed, error);

	return result < 0 ? error_wrap(error, result, "image %.200s", reference) : 0;
}
