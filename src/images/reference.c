#include "images/reference.h"

#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "oci/path.h"
#include "unpack/protocol.h"

#define ID_DIGITS_MIN 12
#define ENGINE_PREFIX "containers-storage:"
#define REGISTRY_PREFIX "docker://"
#define DEFAULT_REGISTRY "docker.io/"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@[]"
#define REFERENCE_LENGTH_MAX 2048

static const struct {
	const char *prefix, *form;
} files[] = {
	{ "oci:", UNPACK_OCI },
	{ "oci-archive:", UNPACK_OCI },
	{ "docker-archive:", UNPACK_DOCKER },
};

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static int refuse(struct error *error)
{
	return error_raise(
		error, ERROR_INVALID,
		"expected a registry's NAME[:TAG|@DIGEST], oci:DIR[:TAG], oci-archive:FILE, "
		"docker-archive:FILE, " ENGINE_PREFIX "NAME or the id of a stored image");
}

/* Links stay as they are: one may be turned to a newer file, or stand for a pipe. */
static void path_tidy(char *path)
{
	char *end = path;

	for (const char *next = path; *next; next++) {
		if (next[0] == '/' && next[1] == '.' && (next[2] == '/' || !next[2]))
			next++;
		else if (next[0] != '/' || (next[1] && next[1] != '/'))
			*end++ = *next;
	}
	if (end == path)
		*end++ = '/';
	*end = '\0';
}

/* As for skopeo, the first colon ends the path. */
static int parse_file(struct reference *reference, const char *prefix, const char *rest,
		      struct error *error)
{
	size_t length = strcspn(rest, ":");
	const char *tag = rest + length + (rest[length] == ':');
	AUTO(free) char *given = strndup(rest, length);
	AUTO(free) char *here = *rest == '/' ? strdup("/") : getcwd(NULL, 0);
	AUTO(free) char *path = given && here ? oci_path_join(here, given) : NULL;

	if (!path)
		return error_errno(error, "the current folder");
	if (length == 0 || strlen(path) >= sizeof(reference->source) || strlen(tag) > NAME_MAX)
		return refuse(error);
	path_tidy(path);
	reference->kind = REFERENCE_FILE;
	snprintf(reference->source, sizeof(reference->source), "%s", path);
	snprintf(reference->tag, sizeof(reference->tag), "%s", tag);
	snprintf(reference->name, sizeof(reference->name), "%s%s%s%s", prefix, path,
		 *tag ? ":" : "", tag);
	return 0;
}

/* Docker's rules: only a first part with a dot or a port, or "localhost", is a registry. A digest
 * outranks a tag. */
static int parse_registry(struct reference *reference, const char *text, struct error *error)
{
	size_t first = strcspn(text, "/");
	bool has_registry =
		text[first] && (strcspn(text, ".:") < first || after(text, "localhost/"));
	const char *path = has_registry ? text + first + 1 : text;
	const char *registry = has_registry ? text : DEFAULT_REGISTRY;
	int length = (int)strcspn(path, ":@");
	bool is_official = after(registry, DEFAULT_REGISTRY) && !memchr(path, '/', length);
	const char *version = strchr(path, '@') ?: path[length] ? path + length : ":latest";

	if (text[strspn(text, NAME_LETTERS)] || strchr("./-", *text) || length == 0 ||
	    strchr(version, '/'))
		return refuse(error);
	reference->kind = REFERENCE_REGISTRY;
	snprintf(reference->name, sizeof(reference->name), "%.*s/%s%.*s%s",
		 (int)strcspn(registry, "/"), registry, is_official ? "library/" : "", length, path,
		 version);
	stpcpy(stpcpy(reference->source, REGISTRY_PREFIX), reference->name);
	return 0;
}

static bool is_id(const char *digits)
{
	size_t length = strspn(digits, "0123456789abcdef");

	return !digits[length] && length >= ID_DIGITS_MIN && length <= DIGEST_DIGITS;
}

int reference_parse(struct reference *reference, const char *text, struct error *error)
{
	const char *digits = after(text, DIGEST_PREFIX) ?: text;

	*reference = (struct reference){ .form = UNPACK_FETCHED };
	if (!*text || strlen(text) > REFERENCE_LENGTH_MAX)
		return refuse(error);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (after(text, files[i].prefix)) {
			reference->form = files[i].form;
			return parse_file(reference, files[i].prefix, after(text, files[i].prefix),
					  error);
		}
	}
	if (!is_id(digits) && !after(text, ENGINE_PREFIX))
		return digits != text ? refuse(error)
				      : parse_registry(reference,
						       after(text, REGISTRY_PREFIX) ?: text, error);
	reference->kind = is_id(digits) ? REFERENCE_ID : REFERENCE_ENGINE;
	snprintf(reference->source, sizeof(reference->source), "%s", digits);
	snprintf(reference->name, sizeof(reference->name), "%s", text);
	return 0;
}
