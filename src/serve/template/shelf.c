#include "serve/template/shelf.h"

#include "base/hostfile.h"
#include "images/catalog.h"
#include "serve/core/record.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#define FOLDER "templates"
#define DESCRIPTION "template.json"
#define DEFAULT_TAG ":default"

static pthread_mutex_t change_lock = PTHREAD_MUTEX_INITIALIZER;

void built_template_fini(struct built_template *built)
{
	blueprint_fini(&built->blueprint);
	free(built->start_command);
	free(built->ready_command);
}

bool template_name_parse(const char *text, char name[static TEMPLATE_NAME_SIZE])
{
	const char *tag = strrchr(text, ':');
	size_t length = tag && strcmp(tag, DEFAULT_TAG) == 0 ? (size_t)(tag - text) : strlen(text);

	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)text[i]) && (i == 0 || !strchr("._:-", text[i])))
			return false;
	snprintf(name, TEMPLATE_NAME_SIZE, "%.*s", (int)MIN(length, TEMPLATE_NAME_SIZE), text);
	return length > 0 && length < TEMPLATE_NAME_SIZE;
}

int template_not_found(const char *text, struct error *error)
{
	return error_raise(error, ERROR_NOT_FOUND, "template '%.*s' not found", TEMPLATE_NAME_SIZE,
			   text);
}

int shelf_load(const struct server *server, const char *name, struct built_template *built,
	       struct error *error)
{
	AUTO(free) char *path = server_path(server, FOLDER "/%s/" DESCRIPTION, name);

	if (!path)
		return -ENOMEM;
	if (access(path, F_OK) < 0 && errno == ENOENT)
		return template_not_found(name, error);

	AUTO(json_free) struct json *root = json_load(path, error);

	if (!root)
		return -EBADMSG;

	const char *build = json_string(json_require(root, "build")) ?: "";

	stored_format_check(root);
	if (!token_is_well_formed(build, ID_SIZE))
		json_fail(root, "\"build\" is not an id");
	snprintf(built->build, sizeof(built->build), "%s", build);
	profile_read(&built->blueprint.profile, json_require(root, "profile"));
	built->start_command = json_string_copy(json_get(root, "start_command"));
	built->ready_command = json_string_copy(json_get(root, "ready_command"));
	built->blueprint.files_only = !built->start_command;
	built->blueprint.snapshot = server_path(server, FOLDER "/%s/%s", name, built->build);
	json_allocated(root, built->blueprint.snapshot);
	return json_status(root);
}

static int describe(const char *folder, const struct built_template *built)
{
	char path[PATH_MAX];
	struct json_writer writer;

	json_writer_init(&writer, true);
	json_begin_object(&writer, NULL);
	stored_format_write(&writer);
	json_put_string(&writer, "build", built->build);
	profile_write(&built->blueprint.profile, &writer, "profile");
	json_put_string(&writer, "start_command", built->start_command);
	json_put_string(&writer, "ready_command", built->ready_command);
	json_end_object(&writer);

	AUTO(free) char *text = json_writer_finish(&writer);

	if (!text || strlen(text) > JSON_SIZE_MAX)
		return text ? -EFBIG : -ENOMEM;
	return hostfile_replace_for_good(catalog_path(path, folder, DESCRIPTION), text,
					 S_IRUSR | S_IWUSR);
}

/* The snapshot that is being replaced stays until the next time, as a sandbox may be starting from
 * it. */
static void remove_older(const struct server *server, const char *name, const char *folder)
{
	AUTO(built_template_fini) struct built_template current = { 0 };
	struct strv entries = { 0 };
	char path[PATH_MAX];

	shelf_load(server, name, &current, &(struct error){ 0 });
	catalog_read_folder(folder, &entries);
	for (size_t i = 0; i < entries.count; i++)
		if (token_is_well_formed(entries.items[i], ID_SIZE) &&
		    strcmp(entries.items[i], current.build) != 0)
			hostfile_remove_tree(catalog_path(path, folder, entries.items[i]));
	strv_fini(&entries);
}

int shelf_put(const struct server *server, const char *name, const struct built_template *built,
	      struct error *error)
{
	AUTO(free) char *folder = server_path(server, FOLDER "/%s", name);
	char path[PATH_MAX];

	if (!folder)
		return -ENOMEM;
	pthread_mutex_lock(&change_lock);
	remove_older(server, name, folder);

	int result = hostfile_make_folders(folder, S_IRWXU) ?: hostfile_sync_parent(folder);

	if (result == 0 &&
	    rename(built->blueprint.snapshot, catalog_path(path, folder, built->build)) < 0)
		result = -errno;
	result = result ?: describe(folder, built);
	pthread_mutex_unlock(&change_lock);
	return result < 0 ? error_wrap(error, result, "cannot store the template") : 0;
}

int shelf_remove(const struct server *server, const char *name, struct error *error)
{
	AUTO(free) char *folder = server_path(server, FOLDER "/%s", name);
	char path[PATH_MAX];

	if (!folder)
		return -ENOMEM;
	pthread_mutex_lock(&change_lock);

	int result = unlink(catalog_path(path, folder, DESCRIPTION)) < 0 ? -errno : 0;

	if (result == 0 || result == -ENOENT)
		result = hostfile_remove_tree(folder) ?: result;
	pthread_mutex_unlock(&change_lock);
	if (result == -ENOENT)
		return template_not_found(name, error);
	return result < 0 ? error_wrap(error, result, "cannot remove the template") : 0;
}

bool shelf_has_room(const struct server *server, const char *name)
{
	AUTO(free) char *folder = server_path(server, FOLDER);
	struct strv names = { 0 };
	bool has_room =
		folder && catalog_read_folder(folder, &names) == 0 &&
		(names.count < server->options.snapshots_max || strv_contains(&names, name));

	strv_fini(&names);
	return has_room;
}
