/* Requests about snapshots. To the API, a snapshot is a template. */
#include "serve/core/snapshots.h"
#include "serve/control/handlers.h"
#include "serve/template/template.h"

static void entry_write(const struct snapshot_entry *entry, struct json_writer *writer)
{
	json_begin_object(writer, NULL);
	json_put_string(writer, "snapshotID", entry->id);
	json_begin_array(writer, "names");
	if (entry->is_named)
		json_put_string(writer, NULL, entry->id);
	json_end_array(writer);
	json_end_object(writer);
}

static int check_no_template(const struct server *server, const char *name, struct error *error)
{
	AUTO(blueprint_fini) struct blueprint blueprint = { 0 };
	struct error absence = { 0 };

	if (template_find(server, name, &blueprint, &absence) < 0 &&
	    (absence.kind == ERROR_NOT_FOUND || absence.kind == ERROR_INVALID))
		return 0;
	return error_raise(error, ERROR_EXISTS, "name: a template is called %s", name);
}

/* A snapshot would hide a template of the same name. */
static int check_name(const struct server *server, const char *name, struct error *error)
{
	AUTO(free) char *untagged = strndup(name, strcspn(name, ":"));

	if (!untagged)
		return -ENOMEM;
	return check_no_template(server, untagged, error) ?: check_no_template(server, name, error);
}

int handle_snapshot(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;
	AUTO(json_free) struct json *body = NULL;
	struct snapshot_entry entry;
	struct json_writer writer;
	int result = request_open(request, &instance, &body, error);

	if (result < 0)
		return result;

	AUTO(free) char *name = json_string_copy(json_get(body, "name"));

	result = request_check_json(request, body);
	if (result == 0 && name)
		result = check_name(request->server, name, error);
	result = result ?: snapshot_take(request->server, instance, name, &entry, error);
	if (result < 0)
		return result;
	json_writer_init(&writer, false);
	entry_write(&entry, &writer);
	return answer_json(request, MHD_HTTP_CREATED, &writer);
}

static struct page_key key_of(const struct snapshot_entry *entry)
{
	return (struct page_key){ entry->created, entry->id };
}

static int compare(const void *one, const void *other, void *page)
{
	return page_compare(page, key_of(one), key_of(other));
}

/* A name without a tag stands for any. */
static bool matches(const struct request *request, const struct snapshot_entry *entry)
{
	const char *source = request_query(request, "sandboxID");
	const char *name = request_query(request, "name");

	if (source && strcmp(source, entry->source) != 0)
		return false;
	return !name || (strncmp(entry->id, name, strlen(name)) == 0 &&
			 strchr(":", entry->id[strlen(name)]));
}

int handle_snapshot_list(struct request *request, struct error *error)
{
	AUTO(free) struct snapshot_entry *entries = NULL;
	struct json_writer writer;
	struct page page;
	size_t count = 0;
	int result = page_open(&page, request, error)
			     ?: snapshots_list(request->server, &entries, &count);

	if (result < 0)
		return result;
	qsort_r(entries, count, sizeof(*entries), compare, &page);
	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; result >= 0 && i < count; i++)
		if (matches(request, &entries[i]) &&
		    (result = page_offer(&page, request, key_of(&entries[i]))) > 0)
			entry_write(&entries[i], &writer);
	json_end_array(&writer);
	return answer_json(request, MHD_HTTP_OK, &writer);
}

int handle_template_remove(struct request *request, struct error *error)
{
	int result = snapshot_remove(request->server, request->parameters[0], error);

	if (result < 0 && error->kind == ERROR_NOT_FOUND) {
		*error = (struct error){ 0 };
		result = template_remove(request->server, request->parameters[0], error);
	}
	return result ?: answer_empty(request, MHD_HTTP_NO_CONTENT);
}
