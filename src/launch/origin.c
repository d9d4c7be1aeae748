#include "launch/origin.h"

#include "base/auto.h"
#include "policy/settings.h"
#include "protocol/spec.h"

#include <string.h>

_Static_assert(OVERLAY_NONE == 0 && OVERLAY_MEMORY == 1 && OVERLAY_DISK == 2,
	       "snapshots hold these");

/* These code fields that the config owns, where those of protocol/spec.h borrow. */

static void code_text(struct codec *codec, char **field)
{
	if (codec->out) {
		buffer_pack_string(codec->out, *field);
		return;
	}

	const char *text = reader_string(codec->in);

	*field = *text ? strdup(text) : NULL;
	codec->in->failed |= *text && !*field;
}

static void code_list(struct codec *codec, struct strv *field)
{
	struct strv borrowed = *field;

	codec_strings(codec, &borrowed);
	if (codec->in && strv_extend(field, &borrowed) < 0)
		codec->in->failed = true;
}

/* Returns the array; one that is unpacked is zeroed, and its items are still to be coded. */
static void *code_array(struct codec *codec, void *items, size_t *count, size_t item_size)
{
	void *borrowed = codec_array(codec, items, count, item_size);

	if (codec->out)
		return borrowed;
	items = calloc(*count + 1, item_size);
	codec->in->failed |= !items;
	*count = items ? *count : 0;
	return items;
}

#define CODE_PLAIN(codec, field) codec_plain(codec, &(field), sizeof(field))

static void code_mount(struct codec *codec, struct oci_mount *mount)
{
	code_text(codec, &mount->destination);
	code_text(codec, &mount->type);
	code_text(codec, &mount->source);
	code_text(codec, &mount->data);
	CODE_PLAIN(codec, mount->flags);
	codec_flag(codec, &mount->copy_up);
	codec_flag(codec, &mount->overlay);
	if (codec->in && (!mount->destination || !mount->type ||
			  (strcmp(mount->type, "bind") == 0 && !mount->source)))
		codec->in->failed = true;
}

/* What an exec starts from. */
static void code_process(struct codec *codec, struct oci_process *process)
{
	code_list(codec, &process->args);
	code_list(codec, &process->env);
	code_text(codec, &process->cwd);
	CODE_PLAIN(codec, process->uid);
	CODE_PLAIN(codec, process->gid);
	process->groups =
		code_array(codec, process->groups, &process->group_count, sizeof(uint32_t));
	for (size_t i = 0; i < process->group_count; i++)
		CODE_PLAIN(codec, process->groups[i]);
	codec_flag(codec, &process->has_capabilities);
	CODE_PLAIN(codec, process->capabilities);
	for (size_t i = 0; i < ARRAY_SIZE(process->rlimits); i++) {
		codec_flag(codec, &process->rlimits[i].set);
		CODE_PLAIN(codec, process->rlimits[i].soft);
		CODE_PLAIN(codec, process->rlimits[i].hard);
	}
	codec_flag(codec, &process->no_new_privileges);
	codec_flag(codec, &process->terminal);
}

static void code_origin(struct codec *codec, struct oci_config *config,
			struct origin_traits *traits)
{
	CODE_PLAIN(codec, *traits);
	code_text(codec, &config->root);
	codec_flag(codec, &config->root_readonly);
	code_text(codec, &config->hostname);
	code_text(codec, &config->domainname);
	config->mounts =
		code_array(codec, config->mounts, &config->mount_count, sizeof(*config->mounts));
	for (size_t i = 0; i < config->mount_count; i++)
		code_mount(codec, &config->mounts[i]);
	code_list(codec, &config->masked_paths);
	code_list(codec, &config->readonly_paths);
	code_process(codec, &config->process);

	/* The origins of Picket 0.1 end here. */
	if (codec->in && codec->in->left == 0)
		config->wide_host_root = !config->root;
	else
		codec_flag(codec, &config->wide_host_root);
}

void origin_pack(struct buffer *out, const struct sandbox_request *request)
{
	struct oci_config config = *request->config;
	struct origin_traits traits = { request->settings->overlay, request->extras.idle_init,
					request->extras.mortal_init };

	code_origin(&(struct codec){ .out = out }, &config, &traits);
}

int origin_unpack(const struct buffer *in, struct oci_config *config, struct origin_traits *traits,
		  struct error *error)
{
	struct reader reader = reader_of(in->data, in->size);
	AUTO(codec_fini) struct codec codec = { .in = &reader };

	code_origin(&codec, config, traits);
	if (reader.failed || !config->process.cwd)
		return error_set(error, -EINVAL, "the snapshot's manifest is malformed");
	return 0;
}

struct reader origin_rest(const struct buffer *in)
{
	struct reader reader = reader_of(in->data, in->size);
	AUTO(codec_fini) struct codec codec = { .in = &reader };
	struct oci_config config = { 0 };

	code_origin(&codec, &config, &(struct origin_traits){ 0 });
	oci_config_fini(&config);
	return reader;
}

int origin_repeat(const struct origin_traits *traits, struct settings *settings,
		  struct sandbox_extras *extras, struct error *error)
{
	enum overlay_kind kind =
		traits->root_overlay == OVERLAY_DISK ? OVERLAY_DISK : OVERLAY_MEMORY;
	/* Without one for its root, it has those of its mounts in memory, and can be given one. */
	bool fits = settings->overlay == kind || settings->overlay == OVERLAY_AUTO ||
		    (settings->overlay == OVERLAY_NONE && !traits->root_overlay);

	extras->idle_init = traits->idle_init;
	extras->mortal_init = traits->mortal_init;
	if (!fits && settings_has_flag(settings, "overlay"))
		return error_raise(
			error, ERROR_INVALID,
			"--overlay %s: the snapshot keeps its files %s, and a restore cannot move them; leave the flag out",
			strv_lookup(&settings->flags, "overlay"),
			kind == OVERLAY_DISK ? "on disk" : "in memory");
	if (traits->root_overlay || !fits)
		settings->overlay = kind;
	return 0;
}
