/* The top level of config.json, and the small readers that its parts share. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/spelling.h"
#include "oci/config_parts.h"

/* A uts name is shorter than this. */
#define HOSTNAME_LIMIT 65

struct oci_number oci_number_read(const struct json *node, int64_t minimum, int64_t maximum)
{
	return (struct oci_number){ node != NULL, json_signed(node, minimum, maximum) };
}

char *oci_path_read(const struct json *node)
{
	const char *path = json_string(node);

	if (path && path[0] != '/')
		json_fail(node, "\"%s\" is not an absolute path", path);
	return json_string_copy(node);
}

char *oci_path_join(const char *base, const char *path)
{
	char *whole;

	if (path[0] == '/')
		return strdup(path);
	return asprintf(&whole, "%s/%s", strcmp(base, "/") ? base : "", path) < 0 ? NULL : whole;
}

int oci_name_read(const struct json *node, const char *const *names, size_t count)
{
	struct spelling guess = { .typed = json_string(node) };

	if (!guess.typed)
		return -1;
	for (size_t i = 0; i < count; i++) {
		if (names[i] && strcmp(names[i], guess.typed) == 0)
			return (int)i;
	}
	for (size_t i = 0; i < count; i++) {
		if (names[i])
			spelling_consider(&guess, names[i]);
	}
	json_fail(node, "\"%s\" is not supported%s", guess.typed, spelling_hint(&guess));
	return -1;
}

void oci_warn(struct strv *warnings, const struct json *node, const char *reason)
{
	struct error warning;

	if (!node || !warnings)
		return;
	error_set(&warning, 0, "ignoring %s: %s", node->key ? node->key : node->text, reason);
	json_allocated(node, strv_add(warnings, warning.text) == 0);
}

const char *oci_pairs_get(const struct oci_pairs *pairs, const char *key)
{
	for (size_t i = pairs->count; i-- > 0;) {
		if (strcmp(pairs->items[i].key, key) == 0)
			return pairs->items[i].value;
	}
	return NULL;
}

int oci_pairs_add(struct oci_pairs *pairs, const char *key, const char *value)
{
	AUTO(free) char *key_copy = strdup(key);
	AUTO(free) char *value_copy = strdup(value);
	struct oci_pair *items = reallocarray(pairs->items, pairs->count + 1, sizeof(*items));

	if (items)
		pairs->items = items;
	if (!items || !key_copy || !value_copy)
		return -ENOMEM;
	items[pairs->count++] = (struct oci_pair){ TAKE(key_copy), TAKE(value_copy) };
	return 0;
}

void oci_pairs_read(struct oci_pairs *pairs, const struct json *node)
{
	json_for_each(member, node, JSON_OBJECT)
	{
		const char *value = json_string(member);

		if (value)
			json_allocated(member, oci_pairs_add(pairs, member->key, value) == 0);
	}
}

void oci_pairs_fini(struct oci_pairs *pairs)
{
	for (size_t i = 0; i < pairs->count; i++) {
		free(pairs->items[i].key);
		free(pairs->items[i].value);
	}
	free(pairs->items);
	*pairs = (struct oci_pairs){ 0 };
}

static void version_check(const struct json *node)
{
	const char *version = json_string(node);

	if (version && *version && strncmp(version, "1.", 2) != 0 && strncmp(version, "0.", 2) != 0)
		json_fail(node, "\"%s\" is not supported; Picket reads 1.x", version);
}

static void root_read(struct oci_config *config, const struct json *node)
{
	const struct json *path = json_require(node, "path");
	const char *text = json_string(path);

	config->root_readonly = json_boolean(json_get(node, "readonly"));
	if (!text)
		return;
	config->root = oci_path_join(config->bundle, text);
	json_allocated(path, config->root != NULL);
}

static char *uts_name_read(const struct json *node)
{
	if (json_string(node) && node->length >= HOSTNAME_LIMIT)
		json_fail(node, "longer than %d bytes", HOSTNAME_LIMIT - 1);
	return json_string_copy(node);
}

static void other_platforms_note(struct strv *warnings, const struct json *root)
{
	static const char *const platforms[] = { "freebsd", "solaris", "vm", "windows", "zos" };

	for (size_t i = 0; i < ARRAY_SIZE(platforms); i++)
		oci_warn(warnings, json_get(root, platforms[i]), "it is for another platform");
}

static int config_read(struct oci_config *config, const char *bundle, const struct json *root)
{
	config->bundle = strdup(bundle);
	if (!json_allocated(root, config->bundle != NULL))
		return json_status(root);
	version_check(json_get(root, "ociVersion"));
	root_read(config, json_require(root, "root"));
	oci_process_read(&config->process, json_get(root, "process"), &config->warnings);
	config->hostname = uts_name_read(json_get(root, "hostname"));
	config->domainname = uts_name_read(json_get(root, "domainname"));
	oci_hooks_read(config->hooks, json_get(root, "hooks"));
	oci_pairs_read(&config->annotations, json_get(root, "annotations"));
	oci_linux_read(config, json_get(root, "linux"));
	oci_mounts_read(config, json_get(root, "mounts"));
	other_platforms_note(&config->warnings, root);
	return json_status(root);
}

int oci_config_parse(struct oci_config *config, const char *bundle, const char *text, size_t size,
		     struct error *error)
{
	AUTO(json_free) struct json *root = json_parse("config.json", text, size, error);

	return root ? config_read(config, bundle, root) : -EINVAL;
}

static int root_resolve(struct oci_config *config, const char *file, struct error *error)
{
	char *resolved = realpath(config->root, NULL);
	struct stat status;

	if (!resolved)
		return error_errno(error, "%s: root.path: %s", file, config->root);
	free(config->root);
	config->root = resolved;
	if (stat(resolved, &status) < 0 || !S_ISDIR(status.st_mode))
		return error_set(error, -ENOTDIR, "%s: root.path: %s is not a folder", file,
				 resolved);
	return 0;
}

int oci_config_load(struct oci_config *config, const char *bundle, struct error *error)
{
	AUTO(free) char *folder = realpath(bundle, NULL);
	AUTO(free) char *file = folder ? oci_path_join(folder, "config.json") : NULL;

	if (!file)
		return error_errno(error, "bundle %s", bundle);

	AUTO(json_free) struct json *root = json_load(file, error);
	int status = root ? config_read(config, folder, root) : -EINVAL;

	return status < 0 ? status : root_resolve(config, file, error);
}

const char *oci_config_pod(const struct oci_config *config)
{
	static const struct {
		const char *role, *sandbox;
	} dialects[] = {
		{ "io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id" },
		{ "io.kubernetes.cri-o.ContainerType", "io.kubernetes.cri-o.SandboxID" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(dialects); i++) {
		const char *role = oci_pairs_get(&config->annotations, dialects[i].role);

		if (role && strcmp(role, "container") == 0)
			return oci_pairs_get(&config->annotations, dialects[i].sandbox);
	}
	return NULL;
}

void oci_config_fini(struct oci_config *config)
{
	for (size_t i = 0; i < config->mount_count; i++) {
		free(config->mounts[i].destination);
		free(config->mounts[i].type);
		free(config->mounts[i].source);
		free(config->mounts[i].data);
		free(config->mounts[i].uid_map.ranges);
		free(config->mounts[i].gid_map.ranges);
	}
	for (size_t i = 0; i < config->device_count; i++)
		free(config->devices[i].path);
	for (size_t i = 0; i < OCI_NS_COUNT; i++)
		free(config->namespaces[i].path);
	for (size_t i = 0; i < OCI_HOOK_STAGE_COUNT; i++)
		oci_hooks_fini(&config->hooks[i]);
	oci_process_fini(&config->process);
	oci_resources_fini(&config->resources);
	oci_pairs_fini(&config->sysctls);
	oci_pairs_fini(&config->annotations);
	strv_fini(&config->masked_paths);
	strv_fini(&config->readonly_paths);
	strv_fini(&config->warnings);
	free(config->bundle);
	free(config->root);
	free(config->hostname);
	free(config->domainname);
	free(config->mounts);
	free(config->devices);
	free(config->uid_map.ranges);
	free(config->gid_map.ranges);
	free(config->cgroups_path);
	free(config->mount_label);
	free(config->seccomp);
	*config = (struct oci_config){ 0 };
}
