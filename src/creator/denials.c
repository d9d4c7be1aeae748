#include "creator/denials.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/auto.h"
#include "base/tilde.h"
#include "launch/grant.h"
#include "oci/config.h"
#include "policy/pattern.h"
#include "policy/settings.h"

/* A snapshot holds no longer list. */
#define PATTERNS_MAX 4096

struct denials {
	const struct oci_config *config;
	const char *home, *here; /* the caller's; either may be NULL */
	struct strv *list;
	size_t room;
	const char *reading; /* the one at hand */
};

static int denials_add(struct denials *denials, const char *pattern)
{
	if (strv_contains(denials->list, pattern))
		return 0;
	return denials->list->count < denials->room ? strv_add(denials->list, pattern) : -E2BIG;
}

/* Sets `pattern` to the literal folder, and then the pattern `rest`. */
static int join(struct buffer *pattern, const char *folder, const char *rest)
{
	rest += strspn(rest, "/");
	buffer_clear(pattern);
	pattern_add_literal(pattern, folder);
	buffer_printf(pattern, "%s%s", *rest && strcmp(folder, "/") != 0 ? "/" : "", rest);
	return pattern->failed ? -ENOMEM : 0;
}

/* Moves the first component of *path to `name`. False if there is none. */
static bool take_component(const char **path, char name[PATH_MAX])
{
	const char *start = *path + strspn(*path, "/");
	size_t length = strcspn(start, "/");

	*stpncpy(name, start, MIN(length, (size_t)PATH_MAX - 1)) = '\0';
	*path = start + length + strspn(start + length, "/");
	return length > 0;
}

/* Returns what a pattern of host paths has left to match below `source`, which is "" if it matches
 * all of it; or NULL. With `from_above`, a folder above the source counts too, but for one at the
 * top: /tmp and /home are the guest's own, wherever its mounts come from. */
static const char *rest_below(const char *pattern, const char *source, bool from_above)
{
	char part[PATH_MAX] = "*";
	char name[PATH_MAX];
	unsigned depth = 0;
	bool is_above = false;

	for (const char *before = pattern; take_component(&source, name);
	     before = pattern, depth++) {
		is_above = !*pattern;
		if (is_above)
			break;
		take_component(&pattern, part);
		if (strcmp(part, "**") == 0)
			return from_above && *pattern ? before : NULL;
		if (fnmatch(part, name, 0) != 0)
			return NULL;
	}
	if (*pattern)
		return pattern;
	return part[strspn(part, "*")] && (!is_above || (from_above && depth > 1)) ? pattern : NULL;
}

/* A pattern with no leading slash matches at any depth already. */
static bool is_covered(const struct denials *denials, const struct buffer *pattern)
{
	size_t length = strlen(denials->reading);

	return denials->reading[0] != '/' && pattern->size > length &&
	       pattern->data[pattern->size - length - 1] == '/' &&
	       strcmp(pattern->data + pattern->size - length, denials->reading) == 0;
}

static int add_within(struct denials *denials, const char *destination, const char *rest)
{
	AUTO(buffer_fini) struct buffer pattern = { 0 };

	if (!rest || (!*rest && strcmp(destination, "/") == 0))
		return 0;
	return join(&pattern, destination, rest)
		       ?: is_covered(denials, &pattern) ? 0
							: denials_add(denials, pattern.data);
}

/* An engine keeps its volumes in folders that no user means, and a project is often in the home. */
static int add_mounted(struct denials *denials, const char *pattern)
{
	const struct oci_config *config = denials->config;
	bool from_above = !config->bundle && strcmp(pattern, denials->home ?: "") != 0;
	int result = config->root
			     ? add_within(denials, "/", rest_below(pattern, config->root, false))
			     : 0;

	for (size_t i = 0; result == 0 && i < config->mount_count; i++) {
		const struct oci_mount *mount = &config->mounts[i];

		if (mount->source && strcmp(grant_mount_type(mount), "bind") == 0)
			result = add_within(denials, mount->destination,
					    rest_below(pattern, mount->source, from_above));
	}
	return result;
}

/* A mount's source is a real path, so the pattern is also tried with as much of it resolved as
 * exists. `folder` is where a relative one starts. */
static int add_host_pattern(struct denials *denials, const char *folder, const char *pattern)
{
	AUTO(buffer_fini) struct buffer whole = { 0 };
	AUTO(buffer_fini) struct buffer start = { 0 };
	int result = join(&whole, folder, pattern) ?: add_mounted(denials, whole.data);

	for (size_t length = strcspn(pattern, "*?\\"); result == 0; length--) {
		if (length && pattern[length] && pattern[length] != '/')
			continue;
		buffer_clear(&start);
		buffer_printf(&start, "%s/%.*s", folder, (int)length, pattern);

		AUTO(free) char *real = start.failed ? NULL : realpath(start.data, NULL);
		if (real)
			return join(&whole, real, pattern + length)
				       ?: add_mounted(denials, whole.data);
		if (!length)
			break;
	}
	return result;
}

/* The caller's home, the guest's, or that of any user whom the guest may become. */
static int add_homes(struct denials *denials, const char *rest)
{
	const char *homes[] = { denials->home, strv_lookup(&denials->config->process.env, "HOME"),
				"/root" };
	AUTO(buffer_fini) struct buffer pattern = { 0 };

	buffer_printf(&pattern, "/home/*%s", rest);

	int result = pattern.failed ? -ENOMEM : denials_add(denials, pattern.data) ?: add_mounted(denials, pattern.data);

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(homes); i++)
		if (homes[i] && homes[i][0] == '/')
			result = join(&pattern, homes[i], rest)
					 ?: denials_add(denials, pattern.data);
	return result ?: denials->home ? add_host_pattern(denials, denials->home, rest) : 0;
}

/* What follows the home folder in a pattern that begins with it; or NULL. */
static const char *rest_in_home(const char *pattern)
{
	static const char *const spellings[] = { "~", "$HOME", "${HOME}" };
	size_t length = strcspn(pattern, "/");

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (strlen(spellings[i]) == length && strncmp(pattern, spellings[i], length) == 0)
			return pattern + length;
	return NULL;
}

static int add_meanings(struct denials *denials, const char *reading)
{
	const char *in_home = rest_in_home(reading);

	denials->reading = reading;
	if (in_home)
		return add_homes(denials, in_home);
	if (reading[0] == '/')
		return add_host_pattern(denials, "/", reading);
	return denials->here ? add_host_pattern(denials, denials->here, reading) : 0;
}

static int list_resolve(struct denials denials, struct strv *list, const char *flag,
			struct error *error)
{
	size_t typed = list->count;
	int result = 0;

	denials.list = list;
	denials.room = MAX(typed, (size_t)PATTERNS_MAX);
	for (size_t i = 0; result == 0 && i < typed; i++) {
		struct strv readings = { 0 };

		result = pattern_read(list->items[i], &readings, error);
		for (size_t j = 0; result == 0 && j < readings.count; j++)
			result = (j ? denials_add(&denials, readings.items[j]) : 0)
					 ?: add_meanings(&denials, readings.items[j]);
		strv_fini(&readings);
	}
	if (result == -E2BIG)
		return error_raise(error, ERROR_INVALID,
				   "%s: these stand for more than %d patterns", flag, PATTERNS_MAX);
	return result < 0 ? error_wrap(error, result, "%s", flag) : 0;
}

int denials_resolve(struct settings *settings, const struct oci_config *config, struct error *error)
{
	if (!settings->deny_path.count && !settings->deny_exec.count)
		return 0;

	AUTO(free) char *home = NULL;
	AUTO(free) char *here = getcwd(NULL, 0);

	tilde_expand("~", &home, &(struct error){ 0 });

	struct denials denials = { .config = config, .home = home, .here = here };

	return list_resolve(denials, &settings->deny_path, "--deny-path", error)
		       ?: list_resolve(denials, &settings->deny_exec, "--deny-exec", error);
}
