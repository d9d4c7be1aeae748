#include "serve/template/offers.h"

#include "images/reference.h"
#include "picket/progress.h"
#include "serve/template/workshop.h"

#include <fnmatch.h>
#include <sys/stat.h>

/* What the SDKs ask for when their caller names nothing. */
#define BASE_TEMPLATE "base"
#define INTERPRETER_TEMPLATE "code-interpreter-v1"
#define BASE_IMAGE "docker.io/e2bdev/base:latest"

static struct offer {
	char name[TEMPLATE_NAME_SIZE];
	char *source; /* NULL for the default root */
	char *image; /* its full name, if the source is one */
	struct blueprint blueprint;
} * offers;
static size_t offer_count;

static const struct offer *offer_named(const char *name)
{
	for (size_t i = 0; i < offer_count; i++)
		if (strcmp(offers[i].name, name) == 0)
			return &offers[i];
	return NULL;
}

const struct blueprint *offer_find(const char *name)
{
	const struct offer *offer = offer_named(name);

	if (!offer && (strcmp(name, BASE_TEMPLATE) == 0 || strcmp(name, INTERPRETER_TEMPLATE) == 0))
		offer = offer_named(BASE_TEMPLATE) ?: offers;
	return offer ? &offer->blueprint : NULL;
}

int offer_copy(struct blueprint *copy, const struct blueprint *blueprint)
{
	copy->files_only = blueprint->files_only;
	copy->snapshot = strdup(blueprint->snapshot);
	return copy->snapshot ? profile_copy(&copy->profile, &blueprint->profile) : -ENOMEM;
}

static int offer_parse(struct offer *offer, char *text, struct error *error)
{
	AUTO(free) char *name = strndup(text, strcspn(text, "="));
	char *equals = strchr(text, '=');

	if (!name || !equals || !equals[1])
		return error_raise(error, ERROR_INVALID, "expected NAME=IMAGE or NAME=FOLDER");
	if (!template_name_parse(name, offer->name))
		return error_raise(error, ERROR_INVALID,
				   "a name is up to 128 letters, digits and ._:-");
	if (offer_named(offer->name))
		return error_raise(error, ERROR_INVALID, "that name is given twice");
	offer->source = equals + 1;
	return 0;
}

/* Sets one string of the blueprint, which it borrows. */
static int source_resolve(const struct server *server, struct offer *offer,
			  struct blueprint *source, struct error *error)
{
	struct reference reference;
	struct stored_image image;
	struct stat status;

	if (!offer->source)
		return 0;
	if (strchr("./", *offer->source) ||
	    (stat(offer->source, &status) == 0 && S_ISDIR(status.st_mode))) {
		source->rootfs = offer->source;
		return 0;
	}
	source->image = offer->source;

	int result = reference_parse(&reference, offer->source, error)
			     ?: progress_get_image(
					&server->host, offer->source,
					(struct pull_options){ .disk = server->settings.disk },
					&image, error);

	if (result == 0 && reference.kind == REFERENCE_REGISTRY &&
	    !(offer->image = strdup(reference.name)))
		return -ENOMEM;
	return result;
}

static int offer_prepare(const struct server *server, struct offer *offer, struct error *error)
{
	AUTO(workshop_close) struct workshop workshop = { .server = server };
	struct blueprint source = { 0 };
	char id[ID_SIZE];
	struct boot_request request = { id, &source, &(struct strv){ 0 }, &(struct strv){ 0 },
					.is_unaudited = true };
	int result = token_make(id, sizeof(id), error) ?: source_resolve(server, offer, &source, error)
		?: workshop_open(&workshop, &request, error) ?: workshop_seal(&workshop, error);

	if (result < 0)
		return result;
	offer->blueprint.snapshot = TAKE(workshop.snapshot);
	offer->blueprint.files_only = true;
	return profile_copy(&offer->blueprint.profile, &workshop.instance->profile);
}

int offers_prepare(const struct server *server, struct error *error)
{
	const struct strv *given = &server->options.templates;

	offers = calloc(given->count ?: 1, sizeof(*offers));
	if (!offers)
		return -ENOMEM;
	for (; offer_count < given->count; offer_count++) {
		int result = offer_parse(&offers[offer_count], given->items[offer_count], error);

		if (result < 0)
			return error_wrap(error, result, "--template %s",
					  given->items[offer_count]);
	}
	if (given->count == 0)
		strcpy(offers[offer_count++].name, BASE_TEMPLATE);
	for (size_t i = 0; i < offer_count; i++) {
		int result = offer_prepare(server, &offers[i], error);

		if (result < 0)
			return error_wrap(error, result, "template %s", offers[i].name);
	}
	return 0;
}

static const struct blueprint *offer_of_image(const char *image)
{
	for (size_t i = 0; i < offer_count; i++)
		if (offers[i].image && strcmp(offers[i].image, image) == 0)
			return &offers[i].blueprint;
	return strcmp(image, BASE_IMAGE) == 0 ? offer_find(BASE_TEMPLATE) : NULL;
}

int offer_image(const struct server *server, const char *text, struct blueprint *blueprint,
		struct error *error)
{
	const struct strv *patterns = &server->options.images;
	struct reference reference;

	/* The parser's own words might tell of the host's files. */
	if (reference_parse(&reference, text, &(struct error){ 0 }) < 0 ||
	    reference.kind != REFERENCE_REGISTRY)
		return error_raise(error, ERROR_INVALID,
				   "\"%.200s\" is not the name of an image in a registry", text);
	if (offer_of_image(reference.name))
		return offer_copy(blueprint, offer_of_image(reference.name));
	for (size_t i = 0; i < patterns->count && !strstr(reference.name, ".."); i++)
		if (fnmatch(patterns->items[i], reference.name, 0) == 0)
			return (blueprint->image = strdup(text)) ? 0 : -ENOMEM;
	return error_raise(
		error, ERROR_INVALID,
		"the server does not permit that image; its operator can add --allow-image %.300s",
		reference.name);
}
