#include "launch/setup.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "host/home.h"
#include "launch/bequest.h"
#include "oci/path.h"
#include "store/store.h"

#define SETUP_VERSION 1
/* It holds a command line of up to 6 MiB, in hexadecimal. */
#define SETUP_SIZE_MAX (64 * MIB)

/* The limits that oci-run's flags can set over a bundle's. */
static const struct limit {
	const char *key;
	size_t offset;
} limits[] = {
	{ "memory", offsetof(struct oci_resources, memory_limit) },
	{ "swap", offsetof(struct oci_resources, memory_swap) },
	{ "pids", offsetof(struct oci_resources, pids_limit) },
	{ "cpuQuota", offsetof(struct oci_resources, cpu_quota) },
	{ "cpuPeriod", offsetof(struct oci_resources, cpu_period) },
};

static struct oci_number *limit_in(const struct oci_resources *resources, const struct limit *limit)
{
	return (struct oci_number *)((char *)resources + limit->offset);
}

/* As a snapshot has it. Its paths and arguments need not be UTF-8, which JSON's strings must. */
static void origin_write(struct json_writer *writer, const struct sandbox_request *request)
{
	AUTO(buffer_fini) struct buffer origin = { 0 };
	AUTO(buffer_fini) struct buffer text = { 0 };

	origin_pack(&origin, request);
	bequest_pack(&origin, request, NULL);
	for (size_t i = 0; i < origin.size; i++)
		buffer_printf(&text, "%02x", (unsigned char)origin.data[i]);
	writer->failed |= origin.failed || text.failed;
	json_put_string(writer, "origin", text.data);
}

static char *setup_text(const struct sandbox_request *request, const char *created)
{
	const struct sandbox_extras *extras = &request->extras;
	AUTO(free) char *settings = settings_to_json(request->settings);
	struct oci_resources given = request->config->resources;
	struct json_writer writer;

	/* A default is worked out again at each start. */
	given.memory_limit.set &= !request->settings->defaults.memory;
	given.memory_swap.set &= !request->settings->defaults.memory;
	given.pids_limit.set &= !request->settings->defaults.pids;
	json_writer_init(&writer, true);
	writer.failed |= !settings;
	json_begin_object(&writer, NULL);
	json_put_unsigned(&writer, "version", SETUP_VERSION);
	json_put_string(&writer, "created", created);
	json_put_string(&writer, "workFolder", strrchr(extras->work_folder, '/') + 1);
	json_put_string(&writer, "changes", extras->changes_path);
	json_put_boolean(&writer, "detached", extras->detached);
	json_put_string(&writer, "bundle", request->config->bundle);
	json_put_string(&writer, "settings", settings);
	json_put_unsigned(&writer, "guestPids",
			  request->settings->defaults.pids ? 0 : extras->guest_pids);
	for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits); limit++) {
		const struct oci_number *number = limit_in(&given, limit);

		if (number->set)
			json_put_signed(&writer, limit->key, number->value);
	}
	origin_write(&writer, request);
	json_end_object(&writer);
	return json_writer_finish(&writer);
}

int setup_save(const char *home, const struct sandbox_request *request, const char *created,
	       struct error *error)
{
	AUTO(free) char *path = oci_path_join(home, HOME_SETUP);
	AUTO(free) char *store = oci_path_join(request->extras.work_folder, STORE_TOP);
	AUTO(free) char *text = setup_text(request, created);
	int result = path && store && text ? 0 : -ENOMEM;

	if (result == 0 && request->extras.is_transient)
		result = hostfile_replace(path, text, S_IRUSR | S_IWUSR);
	else if (result == 0)
		result = hostfile_sync_parent(store) ?: hostfile_sync_parent(home) ?: hostfile_replace_for_good(path, text, S_IRUSR | S_IWUSR);
	return result < 0 ? error_wrap(error, result, "cannot save the settings in %s", home) : 0;
}

int setup_amend(const struct sandbox_request *request, struct error *error)
{
	AUTO(setup_fini) struct setup before = { 0 };
	const char *home = request->extras.home;

	if (!home)
		return 0;
	return setup_load(&before, home, NULL, error)
		       ?: setup_save(home, request, before.created, error);
}

static int origin_read(const struct json *node, struct oci_config *config, struct bequest *bequest,
		       struct origin_traits *traits, struct error *error)
{
	AUTO(buffer_fini) struct buffer origin = { 0 };
	const char *text = json_string(node) ?: "";

	for (; text[0] && text[1]; text += 2)
		buffer_add(&origin,
			   &(char){ (char)strtoul((char[]){ text[0], text[1], 0 }, NULL,
						  HEXADECIMAL) },
			   1);
	return origin.failed ? -ENOMEM : origin_unpack(&origin, config, traits, error) ?: bequest_unpack(&origin, bequest, error);
}

#define EXCHANGE(a, b)                 \
	do {                           \
		typeof(a) first = (a); \
		(a) = (b);             \
		(b) = first;           \
	} while (0)

/* A bundle has more to say than an origin records, such as its seccomp filter. So it is read again,
 * and given what the command line had changed in it. */
static int config_reread(struct oci_config *config, const char *bundle, struct error *error)
{
	struct oci_config recorded = *config;

	*config = (struct oci_config){ 0 };

	int result = oci_config_load(config, bundle, error);
	for (size_t i = 0; result == 0 && i < config->mount_count; i++) {
		if (i >= recorded.mount_count ||
		    strcmp(config->mounts[i].destination, recorded.mounts[i].destination) != 0)
			result = error_set(error, -ESTALE,
					   "the mounts of the bundle %s have changed", bundle);
		else
			EXCHANGE(config->mounts[i], recorded.mounts[i]);
	}
	EXCHANGE(config->mounts, recorded.mounts);
	EXCHANGE(config->mount_count, recorded.mount_count);
	EXCHANGE(config->process.args, recorded.process.args);
	EXCHANGE(config->process.env, recorded.process.env);
	EXCHANGE(config->process.cwd, recorded.process.cwd);
	EXCHANGE(config->process.groups, recorded.process.groups);
	EXCHANGE(config->process.group_count, recorded.process.group_count);
	config->process.uid = recorded.process.uid;
	config->process.gid = recorded.process.gid;
	config->process.capabilities = recorded.process.capabilities;
	config->process.terminal = recorded.process.terminal;
	oci_config_fini(&recorded);
	return result;
}

static int config_read(struct setup *setup, const struct json *root, struct settings *settings,
		       struct error *error)
{
	const char *bundle = json_string(json_get(root, "bundle"));
	AUTO(bequest_fini) struct bequest bequest = { 0 };
	struct origin_traits traits = { 0 };
	int result =
		origin_read(json_require(root, "origin"), &setup->config, &bequest, &traits, error);

	if (result == 0 && bundle)
		result = config_reread(&setup->config, bundle, error);
	for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits); limit++) {
		const struct json *value = json_get(root, limit->key);

		if (value)
			*limit_in(&setup->config.resources, limit) =
				(struct oci_number){ true,
						     json_signed(value, INT64_MIN, INT64_MAX) };
	}
	bequest_hand_over(&bequest, &setup->config, settings);
	settings->defaults.wanted = true;
	setup->extras.host_root = !setup->config.root;
	setup->extras.lineage = bequest.lineage;
	setup->extras.idle_init = traits.idle_init;
	setup->extras.mortal_init = traits.mortal_init;
	return result;
}

static int settings_read(const struct json *node, struct settings *settings, struct error *error)
{
	const char *text = json_string(node) ?: "";
	AUTO(json_free)
	struct json *policy = json_parse_own("its settings", text, strlen(text), error);

	return policy ? settings_read_policy(settings, policy) : -EBADMSG;
}

static int setup_read(struct setup *setup, const char *home, const struct json *root,
		      struct settings *settings, struct error *error)
{
	const struct json *version = json_require(root, "version");

	if (json_unsigned(version, UINT32_MAX) != SETUP_VERSION && version)
		json_fail(version, "this Picket reads version %d", SETUP_VERSION);
	setup->created = json_string_copy(json_get(root, "created"));
	setup->changes_path = json_string_copy(json_get(root, "changes"));
	setup->work_folder =
		oci_path_join(home, json_string(json_require(root, "workFolder")) ?: "");
	setup->extras = (struct sandbox_extras){
		.detached = json_boolean(json_get(root, "detached")),
		.report_refusals = true,
		.plain_files_only = true,
		.guest_pids = json_unsigned(json_get(root, "guestPids"), INT32_MAX),
		.changes_path = setup->changes_path,
		.work_folder = setup->work_folder,
	};

	int result = json_status(root) ?: setup->work_folder ? 0 : -ENOMEM;
	if (result < 0 || !settings)
		return result;
	return config_read(setup, root, settings, error) ?: settings_read(json_require(root, "settings"), settings, error) ?: json_status(root);
}

int setup_load(struct setup *setup, const char *home, struct settings *settings,
	       struct error *error)
{
	AUTO(free) char *path = oci_path_join(home, HOME_SETUP);
	AUTO(free) char *text = NULL;
	size_t size = 0;
	int result = path ? hostfile_read(path, SETUP_SIZE_MAX, &text, &size) : -ENOMEM;

	if (result < 0)
		return error_wrap(error, result, "%s/" HOME_SETUP, home);

	AUTO(json_free) struct json *root = json_parse_own(path, text, size, error);
	result = root ? setup_read(setup, home, root, settings, error) : -EBADMSG;
	setup->extras.setup_stamp = hash_stable_bytes(text, size, 0);
	return result == -ENOENT ? -ESTALE : result;
}

void setup_fini(struct setup *setup)
{
	oci_config_fini(&setup->config);
	free(setup->changes_path);
	free(setup->work_folder);
	free(setup->created);
	*setup = (struct setup){ 0 };
}
