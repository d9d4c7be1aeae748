/* picket image pull|list|remove */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/json_writer.h"
#include "base/visible.h"
#include "picket/progress.h"
#include "picket/repeated.h"
#include "picket/report.h"
#include "picket/verb.h"

#define SHORT_ID_DIGITS 12
#define TIME_SIZE sizeof("2000-01-01T00:00:00Z")

struct list_options {
	enum output_format format;
	bool quiet;
};

static const struct verb_syntax syntax = {
	.usage = "image pull|list|remove ...",
	.about = "Keeps the images that oci-run --image starts from, in the data root.\n\n"
		 "  pull REF...     fetch, verify and unpack each, and print its id\n"
		 "  list            list the stored images\n"
		 "  remove REF...   remove each, unless a sandbox or a snapshot needs it\n\n"
		 "REF is a registry's NAME[:TAG|@DIGEST], oci:DIR[:TAG], oci-archive:FILE,\n"
		 "docker-archive:FILE, containers-storage:NAME, or the id of a stored image.",
	.min_operands = 1,
	.max_operands = OPERANDS_ANY,
};

static const struct verb_syntax pull_syntax = {
	.usage = "image pull REF...",
	.about =
		"Fetches, verifies and unpacks each image, and prints its id. A name that is stored\n"
		"already is brought up to date. With --disk before the verb, an image may have twice\n"
		"that size; otherwise half of the room on the disk.",
	.min_operands = 1,
	.max_operands = INT_MAX,
};

static const struct option_spec list_options[] = {
	{ "format", 'f', &option_choice, offsetof(struct list_options, format), "table|json",
	  "how to print them" },
	{ "quiet", 'q', &option_flag, offsetof(struct list_options, quiet), NULL,
	  "print only the ids" },
	{ 0 },
};

static const struct verb_syntax list_syntax = {
	.usage = "image list [OPTIONS]",
	.about = "Lists the stored images, with a line for each name.",
	.options = list_options,
};

static const struct verb_syntax remove_syntax = {
	.usage = "image remove REF...",
	.about =
		"Removes each name, and with its last name the image. An id removes the image and all\n"
		"its names. An image that a sandbox or a snapshot needs is kept.",
	.min_operands = 1,
	.max_operands = INT_MAX,
};

static int pull(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct pull_options options = { .refresh = true, .disk = globals->settings.disk };
	int first = verb_parse(&pull_syntax, NULL, argc, argv, error);

	for (int i = first; first > 0 && i < argc; i++) {
		struct stored_image image;
		int result = progress_get_image(&globals->host, argv[i], options, &image, error);

		if (result < 0)
			return result;
		puts(image.id);
	}
	return MIN(first, 0);
}

static const char *time_text(time_t seconds, char text[TIME_SIZE])
{
	struct tm parts;

	return gmtime_r(&seconds, &parts) && strftime(text, TIME_SIZE, "%FT%TZ", &parts) ? text
											 : "-";
}

static void row_print(const struct stored_image *image, const char *name)
{
	AUTO(buffer_fini) struct buffer shown = { 0 };
	char pulled[TIME_SIZE];

	visible_add_text(&shown, name);
	printf("%.*s   %8.1f MiB   %-20s   %s\n", SHORT_ID_DIGITS,
	       image->id + strlen(DIGEST_PREFIX), (double)image->size / MIB,
	       time_text(image->pulled, pulled), shown.data ?: "");
}

static void table_print(const struct image_listing *listing)
{
	printf("%-*s   %12s   %-20s   %s\n", SHORT_ID_DIGITS, "ID", "SIZE", "PULLED", "NAME");
	for (size_t i = 0; i < listing->count; i++) {
		const struct listed_image *item = &listing->items[i];

		if (item->names.count == 0)
			row_print(&item->image, "-");
		for (size_t name = 0; name < item->names.count; name++)
			row_print(&item->image, item->names.items[name]);
	}
}

static char *listing_to_json(const struct image_listing *listing)
{
	struct json_writer writer;
	char pulled[TIME_SIZE];

	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; i < listing->count; i++) {
		const struct listed_image *item = &listing->items[i];

		json_begin_object(&writer, NULL);
		json_put_string(&writer, "id", item->image.id);
		json_put_strings(&writer, "names", &item->names);
		json_put_unsigned(&writer, "size", item->image.size);
		json_put_string(&writer, "pulled", time_text(item->image.pulled, pulled));
		json_end_object(&writer);
	}
	json_end_array(&writer);
	return json_writer_finish(&writer);
}

static int list(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct list_options chosen = { 0 };
	struct image_listing listing = { 0 };
	int status = verb_parse(&list_syntax, &chosen, argc, argv, error);

	if (status <= 0)
		return status;
	status = sandbox_image_list(&globals->host, &listing, error);
	if (status == 0 && !chosen.quiet && chosen.format == FORMAT_JSON)
		status = verb_print(listing_to_json(&listing), error);
	else if (status == 0 && !chosen.quiet)
		table_print(&listing);
	for (size_t i = 0; chosen.quiet && i < listing.count; i++)
		puts(listing.items[i].image.id);
	image_listing_fini(&listing);
	return status;
}

/* One that must stay does not keep the others. */
static int remove_each(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse(&remove_syntax, NULL, argc, argv, error);
	int status = MIN(first, 0);

	for (int i = first; first > 0 && i < argc; i++) {
		struct error refusal = { 0 };

		if (sandbox_image_remove(&globals->host, argv[i], &refusal) < 0) {
			report(REPORT_ERROR, "%s", refusal.text);
			status = EXIT_FAILURE;
		}
	}
	return status;
}

static bool is_for_pull(const char *setting)
{
	return strcmp(setting, "disk") == 0;
}

int verb_image(struct globals *globals, int argc, char **argv, struct error *error)
{
	static const struct {
		const char *name;
		verb_function *run;
		bool (*honours)(const char *setting);
	} actions[] = { { "pull", pull, is_for_pull },
			{ "list", list, NULL },
			{ "remove", remove_each, NULL } };
	int first = verb_parse(&syntax, NULL, argc, argv, error);

	if (first <= 0)
		return first;
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		if (strcmp(argv[first], actions[i].name) == 0)
			return repeated_refuse(globals, "image", actions[i].honours, error)
				       ?: actions[i].run(globals, argc - first, argv + first,
							 error);
	return error_set(error, -EINVAL, "image: expected pull, list or remove, not \"%s\"",
			 argv[first]);
}
