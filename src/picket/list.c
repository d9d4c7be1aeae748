#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/json_writer.h"
#include "picket/verb.h"

#define OWNER_SIZE sizeof("#4294967295")

struct list_options {
	enum output_format format;
	bool quiet;
};

static const struct option_spec options[] = {
	{ "format", 'f', &option_choice, offsetof(struct list_options, format), "table|json",
	  "how to print them" },
	{ "quiet", 'q', &option_flag, offsetof(struct list_options, quiet), NULL,
	  "print only the ids" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "list [OPTIONS]",
	.about = "Lists the containers under --root.",
	.options = options,
};

static const char *owner_name(const struct oci_state *state, char name[OWNER_SIZE])
{
	struct stat status = { 0 };

	stat(state->folder, &status);
	snprintf(name, OWNER_SIZE, "#%u", status.st_uid);
	return status.st_uid == 0 ? "root" : name;
}

static void table_print(const struct sandbox_listing *listing)
{
	int id_width = strlen("ID"), bundle_width = strlen("BUNDLE");
	char owner[OWNER_SIZE];

	for (size_t i = 0; i < listing->count; i++) {
		const char *bundle = listing->states[i].bundle;

		id_width = MAX(id_width, (int)strlen(listing->states[i].id));
		bundle_width = MAX(bundle_width, bundle ? (int)strlen(bundle) : 0);
	}
	printf("%-*s   %-9s %-10s %-*s   %-32s %s\n", id_width, "ID", "PID", "STATUS", bundle_width,
	       "BUNDLE", "CREATED", "OWNER");
	for (size_t i = 0; i < listing->count; i++) {
		const struct oci_state *state = &listing->states[i];

		printf("%-*s   %-9d %-10s %-*s   %-32s %s\n", id_width, state->id,
		       state->status == OCI_STOPPED ? 0 : state->stand_in.pid,
		       oci_status_name(state->status), bundle_width,
		       state->bundle ? state->bundle : "-", state->created ? state->created : "-",
		       owner_name(state, owner));
	}
}

static char *listing_to_json(const struct sandbox_listing *listing)
{
	struct json_writer writer;
	char owner[OWNER_SIZE];

	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; i < listing->count; i++) {
		json_begin_object(&writer, NULL);
		oci_state_write(&listing->states[i], &writer);
		json_put_string(&writer, "owner", owner_name(&listing->states[i], owner));
		json_end_object(&writer);
	}
	json_end_array(&writer);
	return json_writer_finish(&writer);
}

int verb_list(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct list_options chosen = { 0 };
	struct sandbox_listing listing = { 0 };
	int status = verb_parse(&syntax, &chosen, argc, argv, error);

	if (status <= 0)
		return status;
	status = sandbox_list(&globals->host, &listing, error);
	if (status == 0 && !chosen.quiet && chosen.format == FORMAT_JSON)
		status = verb_print(listing_to_json(&listing), error);
	else if (status == 0 && !chosen.quiet)
		table_print(&listing);
	for (size_t i = 0; chosen.quiet && i < listing.count; i++)
		puts(listing.states[i].id);
	sandbox_listing_fini(&listing);
	return status;
}
