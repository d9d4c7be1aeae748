/* The `hooks` object. src/picket/hooks.c runs them. */
#include <string.h>

#include "oci/config_parts.h"
#include "oci/names.h"

const char *const oci_hook_stage_names[OCI_HOOK_STAGE_COUNT] = {
	[OCI_HOOK_PRESTART] = "prestart",
	[OCI_HOOK_CREATE_RUNTIME] = "createRuntime",
	[OCI_HOOK_CREATE_CONTAINER] = "createContainer",
	[OCI_HOOK_START_CONTAINER] = "startContainer",
	[OCI_HOOK_POSTSTART] = "poststart",
	[OCI_HOOK_POSTSTOP] = "poststop",
};

static void stage_read(struct oci_hooks *hooks, const struct json *list)
{
	hooks->items = json_room(list, JSON_ARRAY, sizeof(*hooks->items));
	if (!hooks->items)
		return;
	json_for_each(node, list, JSON_ARRAY)
	{
		struct oci_hook *hook = &hooks->items[hooks->count++];

		hook->path = oci_path_read(json_require(node, "path"));
		json_strings(json_get(node, "args"), &hook->args);
		json_strings(json_get(node, "env"), &hook->env);
		hook->timeout = oci_number_read(json_get(node, "timeout"), 1, INT32_MAX);
	}
}

void oci_hooks_read(struct oci_hooks hooks[OCI_HOOK_STAGE_COUNT], const struct json *node)
{
	for (size_t stage = 0; stage < OCI_HOOK_STAGE_COUNT; stage++)
		stage_read(&hooks[stage], json_get(node, oci_hook_stage_names[stage]));
}

static void hook_write(const struct oci_hook *hook, struct json_writer *writer)
{
	json_begin_object(writer, NULL);
	json_put_string(writer, "path", hook->path);
	json_put_strings(writer, "args", &hook->args);
	json_put_strings(writer, "env", &hook->env);
	if (hook->timeout.set)
		json_put_signed(writer, "timeout", hook->timeout.value);
	json_end_object(writer);
}

void oci_hooks_write(const struct oci_hooks hooks[OCI_HOOK_STAGE_COUNT], struct json_writer *writer)
{
	json_begin_object(writer, "hooks");
	for (size_t stage = 0; stage < OCI_HOOK_STAGE_COUNT; stage++) {
		if (hooks[stage].count == 0)
			continue;
		json_begin_array(writer, oci_hook_stage_names[stage]);
		for (size_t i = 0; i < hooks[stage].count; i++)
			hook_write(&hooks[stage].items[i], writer);
		json_end_array(writer);
	}
	json_end_object(writer);
}

int oci_hooks_copy(struct oci_hooks *copy, const struct oci_hooks *hooks)
{
	copy->items = calloc(hooks->count + 1, sizeof(*copy->items));
	if (!copy->items)
		return -ENOMEM;
	while (copy->count < hooks->count) {
		const struct oci_hook *from = &hooks->items[copy->count];
		struct oci_hook *to = &copy->items[copy->count++];

		to->timeout = from->timeout;
		to->path = strdup(from->path);
		if (!to->path || strv_extend(&to->args, &from->args) < 0 ||
		    strv_extend(&to->env, &from->env) < 0)
			return -ENOMEM;
	}
	return 0;
}

void oci_hooks_fini(struct oci_hooks *hooks)
{
	for (size_t i = 0; i < hooks->count; i++) {
		free(hooks->items[i].path);
		strv_fini(&hooks->items[i].args);
		strv_fini(&hooks->items[i].env);
	}
	free(hooks->items);
	*hooks = (struct oci_hooks){ 0 };
}
