#include "unpack/contents.h"

#include <limits.h>
#include <stdio.h>

#include "base/json.h"

#define OUR_OS "linux"
#define OUR_ARCHITECTURE "amd64"
#define INDEX_DEPTH_MAX 4

struct search {
	struct contents *contents;
	const struct image_source *source;
	const char *blobs; /* what stands before a blob's digits in its name */
	struct error *error;
};

static bool are_digits(const char *text)
{
	return strspn(text, "0123456789abcdef") == DIGEST_DIGITS;
}

static int digest_read(const struct json *node, char digest[DIGEST_SIZE], struct error *error)
{
	const char *text = json_string(node) ?: "";

	if (strlen(text) != DIGEST_SIZE - 1 ||
	    strncmp(text, DIGEST_PREFIX, strlen(DIGEST_PREFIX)) != 0 ||
	    !are_digits(text + strlen(DIGEST_PREFIX)))
		return error_set(error, -EINVAL, "\"%s\" is not a SHA-256 digest", text);
	memcpy(digest, text, DIGEST_SIZE);
	return 0;
}

/* Finds the blob that a descriptor names, and stores the digest that it must have. */
static int follow(const struct search *search, const struct json *descriptor,
		  struct blob_range *blob, char digest[DIGEST_SIZE])
{
	char name[NAME_MAX];
	int result = digest_read(json_get(descriptor, "digest"), digest, search->error);

	if (result < 0)
		return result;
	snprintf(name, sizeof(name), "%s%s", search->blobs, digest + strlen(DIGEST_PREFIX));
	return image_source_find(search->source, name, blob, search->error);
}

/* An empty `digest` is not checked. */
static int load(struct blob_range blob, const char *digest, const char *what, struct buffer *text,
		struct error *error)
{
	char found[DIGEST_SIZE];

	if (blob.size > JSON_SIZE_MAX)
		return error_set(error, -E2BIG, "%s is larger than %zu MiB", what,
				 JSON_SIZE_MAX / MIB);

	char *room = buffer_reserve(text, blob.size + 1);
	ssize_t size = room ? blob_take(&blob, room, blob.size) : -ENOMEM;

	if (size < 0)
		return error_wrap(error, (int)size, "%s", what);
	buffer_commit(text, size);
	sha256_of(text->data, text->size, found);

	int result = *digest ? sha256_compare(found, digest, error) : 0;
	return result < 0 ? error_wrap(error, result, "%s", what) : 0;
}

static struct json *parse_blob(struct blob_range blob, const char *digest, const char *what,
			       struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	return load(blob, digest, what, &text, error) < 0
		       ? NULL
		       : json_parse(what, text.data, text.size, error);
}

static struct json *parse_file(const struct search *search, const char *name)
{
	struct blob_range blob;

	return image_source_find(search->source, name, &blob, search->error) < 0
		       ? NULL
		       : parse_blob(blob, "", name, search->error);
}

static bool is_text(const struct json *node, const char *text)
{
	return strcmp(json_string(node) ?: "", text) == 0;
}

static bool is_ours(const struct json *platform)
{
	return is_text(json_get(platform, "os"), OUR_OS) &&
	       is_text(json_get(platform, "architecture"), OUR_ARCHITECTURE);
}

static void platform_print(struct buffer *out, const struct json *platform)
{
	buffer_printf(out, "%s%s/%s", out->size ? ", " : "",
		      json_string(json_get(platform, "os")) ?: "unknown",
		      json_string(json_get(platform, "architecture")) ?: "unknown");
}

static int refuse_platforms(const struct buffer *platforms, struct error *error)
{
	return error_set(error, -ENOEXEC,
			 "wrong architecture: it is for %s, and not for " OUR_OS
			 "/" OUR_ARCHITECTURE,
			 platforms->data ?: "another");
}

static int take_diff_ids(struct contents *contents, const struct json *config, struct error *error)
{
	const struct json *diff_ids = json_get(json_get(config, "rootfs"), "diff_ids");
	size_t count = 0;
	int result = 0;

	json_for_each(diff_id, diff_ids,
		      JSON_ARRAY) if (count++ < contents->layer_count && result == 0) result =
		digest_read(diff_id, contents->layers[count - 1].diff_id, error);
	if (result == 0 && count != contents->layer_count)
		return error_set(error, -EINVAL,
				 "its manifest has %zu layers, and its configuration %zu",
				 contents->layer_count, count);
	return result ?: json_status(config);
}

static int take_config(struct contents *contents, struct blob_range blob, const char *digest,
		       struct error *error)
{
	static const char what[] = "its configuration";
	struct buffer *text = &contents->config;
	int result = load(blob, digest, what, text, error);

	if (result < 0)
		return result;

	AUTO(json_free) struct json *config = json_parse(what, text->data, text->size, error);
	AUTO(buffer_fini) struct buffer platform = { 0 };

	if (!config)
		return -EBADMSG;
	if (!json_get(config, "rootfs"))
		return error_set(error, -EINVAL, "it is not a container image");
	platform_print(&platform, config);
	if (!is_ours(config))
		return refuse_platforms(&platform, error);
	sha256_of(text->data, text->size, contents->id);
	return take_diff_ids(contents, config, error);
}

static struct image_layer *layer_add(const struct search *search)
{
	struct contents *contents = search->contents;

	if (contents->layer_count < LAYERS_MAX)
		return &contents->layers[contents->layer_count++];
	error_set(search->error, -E2BIG, "it has more than %d layers", LAYERS_MAX);
	return NULL;
}

static int take_manifest(const struct search *search, const struct json *manifest)
{
	char digest[DIGEST_SIZE];
	struct blob_range config;

	if (!json_get(manifest, "config"))
		return error_set(search->error, -EINVAL,
				 "its manifest is neither OCI's nor of Docker's schema 2");
	json_for_each(descriptor, json_get(manifest, "layers"), JSON_ARRAY)
	{
		struct image_layer *layer = layer_add(search);
		int result =
			layer ? follow(search, descriptor, &layer->blob, layer->digest) : -E2BIG;

		if (result < 0)
			return result;
	}
	return json_status(manifest) ?: follow(search, json_get(manifest, "config"), &config, digest)
		?: take_config(search->contents, config, digest, search->error);
}

/* Whether a name such as "example.org/app:1" is meant by `tag`, which may lack the registry and a
 * final ":latest". */
static bool is_named(const char *name, const char *tag)
{
	for (const char *rest = name; rest; rest = strchr(rest, '/')) {
		rest += *rest == '/';
		if (strncmp(rest, tag, strlen(tag)) == 0 &&
		    (!rest[strlen(tag)] || strcmp(rest + strlen(tag), ":latest") == 0))
			return true;
	}
	return false;
}

static int refuse_tag(const char *tag, const struct buffer *tags, struct error *error)
{
	if (*tag)
		return error_set(error, -ENOENT, "it has no image with the tag \"%s\"; it has:%s",
				 tag, tags->data ?: " no tags");
	if (tags->size)
		return error_set(error, -EINVAL, "it holds several images; add :TAG, one of:%s",
				 tags->data);
	return error_set(error, -ENOENT, "it does not hold exactly one image");
}

static const char *annotation(const struct json *descriptor, const char *key)
{
	return json_string(json_get(json_get(descriptor, "annotations"), key));
}

static const char *tag_of(const struct json *descriptor)
{
	return annotation(descriptor, "org.opencontainers.image.ref.name");
}

static bool has_tag(const struct json *descriptor, const char *tag)
{
	return !*tag || is_named(tag_of(descriptor) ?: "", tag) ||
	       is_named(annotation(descriptor, "io.containerd.image.name") ?: "", tag);
}

/* A variant, such as v3, needs a CPU that this one may not be, and so is the second choice. */
static bool is_better(const struct json *descriptor, const struct json *chosen)
{
	return !chosen || (json_get(json_get(chosen, "platform"), "variant") &&
			   !json_get(json_get(descriptor, "platform"), "variant"));
}

static bool is_rival(const struct json *descriptor, const struct json *chosen)
{
	return chosen && strcmp(tag_of(descriptor) ?: "", tag_of(chosen) ?: "") != 0 &&
	       !is_text(json_get(descriptor, "digest"),
			json_string(json_get(chosen, "digest")) ?: "");
}

/* Returns the descriptor that has the tag and fits this machine, or NULL. */
static const struct json *choose(const struct json *index, const char *tag, bool is_outermost,
				 struct error *error)
{
	AUTO(buffer_fini) struct buffer tags = { 0 };
	AUTO(buffer_fini) struct buffer platforms = { 0 };
	const struct json *chosen = NULL;
	bool is_ambiguous = false;

	json_for_each(descriptor, json_get(index, "manifests"), JSON_ARRAY)
	{
		const struct json *platform = json_get(descriptor, "platform");

		if (tag_of(descriptor))
			buffer_printf(&tags, " %s", tag_of(descriptor));
		if (!has_tag(descriptor, tag))
			continue;
		if (platform && !is_ours(platform)) {
			platform_print(&platforms, platform);
			continue;
		}
		is_ambiguous |= is_outermost && !*tag && is_rival(descriptor, chosen);
		if (is_better(descriptor, chosen) ||
		    (*tag && strcmp(tag_of(descriptor) ?: "", tag) == 0 &&
		     is_rival(descriptor, chosen)))
			chosen = descriptor;
	}
	if (json_status(index) < 0)
		return NULL;
	if (!chosen && platforms.size)
		refuse_platforms(&platforms, error);
	else if (!chosen || is_ambiguous)
		refuse_tag(tag, &tags, error);
	return is_ambiguous ? NULL : chosen;
}

/* The first file is an index or a manifest, and an index may lead to another. */
static int descend(const struct search *search, const char *first, const char *tag)
{
	AUTO(json_free) struct json *document = parse_file(search, first);

	for (int depth = 0; document && json_get(document, "manifests"); depth++) {
		const struct json *chosen =
			choose(document, depth == 0 ? tag : "", depth == 0, search->error);
		char digest[DIGEST_SIZE];
		struct blob_range blob;
		int result = chosen ? follow(search, chosen, &blob, digest) : -ENOENT;

		if (result < 0)
			return result;
		if (depth == INDEX_DEPTH_MAX)
			return error_set(search->error, -ELOOP,
					 "its indexes are nested too deeply");
		json_free(document);
		document = parse_blob(blob, digest, "its manifest", search->error);
	}
	return document ? take_manifest(search, document) : -EBADMSG;
}

static const struct json *choose_saved(const struct json *list, const char *tag,
				       struct error *error)
{
	AUTO(buffer_fini) struct buffer tags = { 0 };

	json_for_each(saved, list, JSON_ARRAY)
	{
		if (!*tag && list->length == 1)
			return saved;
		json_for_each(name, json_get(saved, "RepoTags"), JSON_ARRAY)
		{
			if (*tag && is_named(json_string(name) ?: "", tag))
				return saved;
			buffer_printf(&tags, " %s", json_string(name) ?: "");
		}
	}
	if (json_status(list) == 0)
		refuse_tag(tag, &tags, error);
	return NULL;
}

/* Only its file's name says what the configuration's digest should be. */
static int take_saved_config(const struct search *search, const char *name)
{
	const char *digits = basename(name);
	char digest[DIGEST_SIZE] = "";
	struct blob_range blob;

	if (strncmp(digits, DIGEST_PREFIX, strlen(DIGEST_PREFIX)) == 0)
		digits += strlen(DIGEST_PREFIX);
	if (are_digits(digits))
		snprintf(digest, sizeof(digest), DIGEST_PREFIX "%.*s", DIGEST_DIGITS, digits);
	return image_source_find(search->source, name, &blob, search->error)
		       ?: take_config(search->contents, blob, digest, search->error);
}

static int read_saved(const struct search *search, const char *tag)
{
	AUTO(json_free) struct json *list = parse_file(search, "manifest.json");
	const struct json *saved = list ? choose_saved(list, tag, search->error) : NULL;

	if (!saved)
		return -ENOENT;
	json_for_each(name, json_get(saved, "Layers"), JSON_ARRAY)
	{
		struct image_layer *layer = layer_add(search);
		int result = layer ? image_source_find(search->source, json_string(name) ?: "",
						       &layer->blob, search->error)
				   : -E2BIG;

		if (result < 0)
			return result;
	}

	const char *config = json_string(json_require(saved, "Config"));
	return json_status(list) ?: take_saved_config(search, config ?: "");
}

int contents_read(struct contents *contents, const struct image_source *source, const char *form,
		  const char *tag, struct error *error)
{
	bool is_layout = strcmp(form, UNPACK_OCI) == 0;
	struct search search = { contents, source, is_layout ? "blobs/sha256/" : "", error };

	if (strcmp(form, UNPACK_DOCKER) == 0)
		return read_saved(&search, tag);
	return descend(&search, is_layout ? "index.json" : "manifest.json", tag);
}
