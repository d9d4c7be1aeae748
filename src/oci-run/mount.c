#include "oci-run/mount.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/spelling.h"
#include "base/tilde.h"

#define MODES "ro|rw|overlay"
#define MODE_LETTERS "abcdefghijklmnopqrstuvwxyzZ,-"
#define MOUNT_EXAMPLE "as in ./src:/work:overlay"

static int refuse_mode(const char *mode, struct error *error)
{
	struct spelling guess = { .typed = mode };

	spelling_consider_all(&guess, MODES "|read-only|read-write", '|');
	if (strchr(guess.nearest, '-'))
		memcpy(guess.nearest, strstr(guess.nearest, "only") ? "ro" : "rw", sizeof("ro"));
	return error_set(error, -EINVAL, "\"%s\" is not ro, rw or overlay%s", mode,
			 spelling_hint(&guess));
}

/* Looks for a near name in the same folder. */
static int refuse_host(const char *host, int cause, struct error *error)
{
	const char *name = basename(host);
	AUTO(free) char *folder = strndup(host, name - host);
	struct spelling guess = { .typed = name, .prefix = folder };
	bool worth_a_look = cause == ENOENT && folder && strlen(folder) < SPELLING_PREFIX_MAX;
	DIR *entries = worth_a_look ? opendir(*folder ? folder : ".") : NULL;

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (strcmp(entry->d_name, name) != 0)
			spelling_consider(&guess, entry->d_name);
	if (entries)
		closedir(entries);
	return error_set(error, -cause, "%s: %s%s", host, strerror(cause), spelling_hint(&guess));
}

static bool is_below_root(const char *guest)
{
	int depth = 0;

	for (const char *step = guest; *(step += strspn(step, "/")); step = strchrnul(step, '/')) {
		size_t length = strcspn(step, "/");

		if (length > strlen("..") || strspn(step, ".") < length)
			depth++;
		else if (length == strlen("..") && depth > 0)
			depth--;
	}
	return depth > 0;
}

/* Takes a last field that is a mode off `text`. */
static const char *take_mode(char *text)
{
	char *colon = strrchr(text, ':');

	if (!colon || spelling_index(MODES, '|', colon + 1, strlen(colon + 1)) < 0)
		return NULL;
	*colon = '\0';
	return colon + 1;
}

static bool begins_with_host_path(const char *text, const char *end)
{
	AUTO(free) char *typed = strndup(text, end - text);
	AUTO(free) char *path = NULL;

	return typed && tilde_expand(typed, &path, &(struct error){ 0 }) == 0 &&
	       access(path, F_OK) == 0;
}

/* Either path may have colons, so HOST ends where the host has such a file. Returns the colon
 * before GUEST, or NULL if `text` is all HOST. Where nothing fits, it guesses for the error's sake.
 */
static char *find_divide(char *text)
{
	char *last = NULL;

	for (char *colon = text; (colon = strstr(colon, ":/")); last = colon++)
		if (begins_with_host_path(text, colon))
			return colon;
	if (begins_with_host_path(text, text + strlen(text)))
		return NULL;
	return last ?: strrchr(text, ':');
}

static int check_guest(const char *host, const char *guest, bool has_mode, struct error *error)
{
	const char *colon = strrchr(guest, ':');

	if (!has_mode && colon && !colon[1 + strspn(colon + 1, MODE_LETTERS)] &&
	    strcmp(host, guest) != 0)
		return refuse_mode(colon + 1, error);
	if (guest[0] == '~')
		return error_set(error, -EINVAL,
				 "GUEST must be an absolute path; did you mean /root%s?",
				 strchrnul(guest, '/'));
	if (!is_below_root(guest))
		return error_set(error, -EINVAL,
				 "GUEST must be an absolute path below /, " MOUNT_EXAMPLE);
	if (guest[0] != '/')
		return error_set(error, -EINVAL,
				 "GUEST must be an absolute path; did you mean /%s?", guest);
	return 0;
}

/* The path by which the caller knows `host`, links and all, so that `--workdir "$PWD"` finds it.
 * Where ".." leads, only `resolved` can say. */
static const char *own_path(const char *host, const char *resolved, struct buffer *path)
{
	AUTO(free) char *here = host[0] == '/' ? strdup("") : get_current_dir_name();

	if (!here)
		return resolved;
	buffer_add_text(path, strcmp(here, "/") == 0 ? "" : here);
	for (const char *step = host; *(step += strspn(step, "/")); step = strchrnul(step, '/')) {
		int length = (int)strcspn(step, "/");

		if (strncmp(step, "..", length) != 0)
			buffer_printf(path, "/%.*s", length, step);
		else if (length > 1)
			return resolved;
	}
	return path->failed || !path->size ? resolved : path->data;
}

/* `guest` and `mode` may be NULL. */
static int add_bind(struct oci_config *config, const char *host, const char *guest,
		    const char *mode, struct error *error)
{
	AUTO(buffer_fini) struct buffer own = { 0 };
	AUTO(free) char *source = realpath(host, NULL);

	if (!source)
		return refuse_host(host, errno, error);
	guest = guest ?: own_path(host, source, &own);
	if (!is_below_root(guest))
		return error_set(error, -EINVAL, "the root needs a GUEST path, as in /:/host");

	bool read_only = !mode || strcmp(mode, "ro") == 0;
	int result = oci_config_add_mount(config, guest, "bind", source,
					  read_only ? "rbind,ro" : "rbind", error);
	if (result == 0)
		config->mounts[config->mount_count - 1].overlay =
			mode && strcmp(mode, "overlay") == 0;
	return result;
}

static int add_mount(struct oci_config *config, char *text, struct error *error)
{
	const char *mode = take_mode(text);
	char *guest = find_divide(text);
	AUTO(free) char *host = NULL;

	if (guest)
		*guest++ = '\0';
	if (!*text)
		return error_set(error, -EINVAL,
				 "expected HOST[:GUEST][:" MODES "], " MOUNT_EXAMPLE);

	int result = guest ? check_guest(text, guest, mode, error) : 0;

	result = result ?: tilde_expand(text, &host, error);
	return result ?: add_bind(config, host, guest, mode, error);
}

int mount_apply(const char *text, struct oci_config *config, struct error *error)
{
	AUTO(free) char *copy = strdup(text);
	int result = copy ? add_mount(config, copy, error) : -ENOMEM;

	return result < 0 ? error_wrap(error, result, "--mount %s", text) : 0;
}
