#include "protocol/spec.h"

#include <stdlib.h>
#include <string.h>

struct codec_block {
	struct codec_block *next;
	max_align_t contents[];
};

void codec_fini(struct codec *codec)
{
	while (codec->blocks) {
		struct codec_block *block = codec->blocks;

		codec->blocks = block->next;
		free(block);
	}
}

static void *codec_allocate(struct codec *codec, size_t size)
{
	struct codec_block *block = calloc(1, sizeof(*block) + size);

	if (!block) {
		codec->in->failed = true;
		return NULL;
	}
	block->next = codec->blocks;
	codec->blocks = block;
	return block->contents;
}

void codec_plain(struct codec *codec, void *field, size_t size)
{
	if (codec->out)
		buffer_add(codec->out, field, size);
	else
		reader_copy(codec->in, field, size);
}

void codec_flag(struct codec *codec, bool *flag)
{
	if (codec->out)
		buffer_pack_u32(codec->out, *flag);
	else
		*flag = reader_u32(codec->in);
}

static void codec_string(struct codec *codec, const char **text)
{
	if (codec->out)
		buffer_pack_string(codec->out, *text);
	else
		*text = reader_string(codec->in);
}

static void codec_blob(struct codec *codec, struct blob *blob)
{
	if (codec->out) {
		buffer_pack_blob(codec->out, blob->bytes, blob->size);
		return;
	}

	size_t size = 0;
	const void *bytes = reader_blob(codec->in, &size);
	void *aligned = size ? codec_allocate(codec, size) : NULL;

	*blob = aligned ? (struct blob){ memcpy(aligned, bytes, size), size } : (struct blob){ 0 };
}

void *codec_array(struct codec *codec, void *items, size_t *count, size_t item_size)
{
	if (codec->out) {
		buffer_pack_u32(codec->out, *count);
		return items;
	}

	size_t claimed = reader_u32(codec->in);

	/* Every item takes at least a word, so a short message cannot ask for much memory. */
	if (claimed > codec->in->left / sizeof(uint32_t))
		codec->in->failed = true;
	items = codec->in->failed ? NULL : codec_allocate(codec, (claimed + 1) * item_size);
	*count = items ? claimed : 0;
	return items;
}

void codec_strings(struct codec *codec, struct strv *list)
{
	list->items = codec_array(codec, list->items, &list->count, sizeof(*list->items));
	for (size_t i = 0; i < list->count; i++)
		codec_string(codec, (const char **)&list->items[i]);
}

static void scope_spec_code(struct codec *codec, struct scope_spec *spec)
{
	codec_strings(codec, &spec->allow);
	codec_strings(codec, &spec->deny_path);
	codec_strings(codec, &spec->deny_exec);
	codec_strings(codec, &spec->deny_syscall);
	codec_flag(codec, &spec->no_network);
	codec_flag(codec, &spec->read_only);
}

void process_spec_code(struct codec *codec, struct process_spec *spec)
{
	codec_strings(codec, &spec->args);
	codec_strings(codec, &spec->env);
	codec_string(codec, &spec->cwd);
	codec_blob(codec, &spec->groups);
	scope_spec_code(codec, &spec->scope);
	codec_plain(codec, &spec->numbers, sizeof(spec->numbers));
}

static void mount_spec_code(struct codec *codec, struct mount_spec *spec)
{
	codec_string(codec, &spec->destination);
	codec_string(codec, &spec->type);
	codec_string(codec, &spec->data);
	codec_string(codec, &spec->source);
	codec_plain(codec, &spec->flags, sizeof(spec->flags));
	codec_plain(codec, &spec->id_mapping, sizeof(spec->id_mapping));
	codec_flag(codec, &spec->copy_up);
	codec_flag(codec, &spec->overlay);
}

static void device_spec_code(struct codec *codec, struct device_spec *spec)
{
	codec_string(codec, &spec->path);
	codec_plain(codec, &spec->numbers, sizeof(spec->numbers));
}

void container_spec_code(struct codec *codec, struct container_spec *spec)
{
	codec_string(codec, &spec->id);
	codec_string(codec, &spec->hostname);
	codec_string(codec, &spec->domainname);
	codec_string(codec, &spec->uid_map);
	codec_string(codec, &spec->gid_map);
	spec->mounts = codec_array(codec, spec->mounts, &spec->mount_count, sizeof(*spec->mounts));
	for (size_t i = 0; i < spec->mount_count; i++)
		mount_spec_code(codec, &spec->mounts[i]);
	spec->devices =
		codec_array(codec, spec->devices, &spec->device_count, sizeof(*spec->devices));
	for (size_t i = 0; i < spec->device_count; i++)
		device_spec_code(codec, &spec->devices[i]);
	codec_strings(codec, &spec->masked_paths);
	codec_strings(codec, &spec->readonly_paths);
	codec_strings(codec, &spec->sysctls);
	codec_blob(codec, &spec->seccomp);
	codec_plain(codec, &spec->numbers, sizeof(spec->numbers));
}

void run_spec_code(struct codec *codec, struct run_spec *spec)
{
	codec_strings(codec, &spec->cgroup_folders);
	codec_strings(codec, &spec->allow);
	codec_plain(codec, &spec->numbers, sizeof(spec->numbers));
}
