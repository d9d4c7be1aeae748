/* The policy file; and annotations, which are taken from its "annotations" key if it has one. */
#include <string.h>

#include "base/json.h"
#include "policy/settings.h"

/* Whatever was accepted must be read back the same from its own text. */
static void round_trip(const struct settings *settings)
{
	struct error error = { 0 };
	struct settings again = { 0 };
	AUTO(free) char *text = settings_to_json(settings);
	AUTO(json_free) struct json *root = json_parse("again", text, strlen(text), &error);

	if (!root || settings_read_policy(&again, root) < 0)
		abort();

	AUTO(free) char *second = settings_to_json(&again);

	if (strcmp(text, second) != 0)
		abort();
	settings_fini(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error error = { 0 };
	struct settings settings = { 0 };
	AUTO(json_free) struct json *root = json_parse("policy", (const char *)data, size, &error);

	if (!root)
		return 0;
	if (settings_read_policy(&settings, root) == 0)
		round_trip(&settings);
	json_for_each(member, json_get(root, "annotations"), JSON_OBJECT)
		settings_annotate(&settings, member->key, member->text, &error);
	settings_fini(&settings);
	return 0;
}
