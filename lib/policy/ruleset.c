#include "policy/ruleset.h"

#include "base/buffer.h"
#include "base/embed.h"
#include "base/json.h"
#include "policy/rule.h"

#define SETS(ROW) ROW(apt) ROW(cargo) ROW(git) ROW(go) ROW(npm) ROW(pip)

#define AS_TEXT(name) EMBED_TEXT(ruleset_##name, "contrib/rules/" #name ".json");
#define AS_ROW(name) { #name, ruleset_##name },
#define AS_NAME(name) " @" #name

SETS(AS_TEXT)

static const struct ruleset {
	const char *name, *policy;
} sets[] = { SETS(AS_ROW) };

static int rule_add(const char *text, bool denies, struct strv *rules, struct error *error)
{
	struct rule_problem problem;
	struct rule rule;

	if ((denies ? rule_parse_denial : rule_parse)(text, &rule, &problem) < 0)
		return error_set(error, -EINVAL, "%s", problem.text);
	return strv_add(rules, text);
}

/* Puts `place` where the rule has its host. */
static void rule_move(const char *rule, const char *place, struct buffer *out)
{
	const char *host = strchrnul(rule, ' ') + 1;
	const char *at = strrchr(place, '@');
	struct ip_address address;
	const char *range = at && ip_address_parse(at + 1, strcspn(at + 1, "/"), &address)
				    ? at
				    : strchr(place, '\0');
	int length = (int)(range - place) - (range > place && range[-1] == '/');

	buffer_printf(out, "%.*s%.*s%s%s", (int)(host - rule), rule, length, place,
		      strchrnul(host, '/'), range);
}

static int set_add(const struct ruleset *set, const char *place, bool denies, struct strv *rules,
		   struct error *error)
{
	AUTO(json_free)
	struct json *policy = json_parse(set->name, set->policy, strlen(set->policy), error);
	int result = policy ? 0 : -EINVAL;

	json_for_each(rule, json_get(policy, "allow"), JSON_ARRAY)
	{
		AUTO(buffer_fini) struct buffer text = { 0 };

		if (place)
			rule_move(rule->text, place, &text);
		else
			buffer_add_text(&text, rule->text);
		if (result == 0 && (text.failed || !strv_contains(rules, text.data)))
			result = text.failed ? -ENOMEM : rule_add(text.data, denies, rules, error);
	}
	return result;
}

int ruleset_expand(const char *text, bool denies, struct strv *rules, struct error *error)
{
	if (*text != '@')
		return rule_add(text, denies, rules, error);

	const char *name = text + 1;
	size_t length = strcspn(name, "=");

	for (const struct ruleset *set = sets; set < sets + ARRAY_SIZE(sets); set++)
		if (strlen(set->name) == length && strncmp(set->name, name, length) == 0)
			return set_add(set, name[length] ? name + length + 1 : NULL, denies, rules,
				       error);
	return error_set(error, -EINVAL,
			 "\"%.200s\": column 2: the rule sets are" SETS(
				 AS_NAME) " (for example, @pip or @git=code.example.org/org)",
			 text);
}
