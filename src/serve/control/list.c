/* The list of sandboxes. */
#include "serve/control/handlers.h"
#include "serve/http/forms.h"

struct filter {
	struct strv metadata; /* keys and values by turns */
	const char *template_name;
	int64_t started_after;
	bool running, paused;
};

static void filter_fini_auto(struct filter *filter)
{
	strv_fini(&filter->metadata);
}

static int states_parse(const char *text, struct filter *filter, struct error *error)
{
	struct strv states = { 0 };
	int result = strv_add_split(&states, text, ',');

	for (size_t i = 0; result == 0 && i < states.count; i++) {
		if (strcmp(states.items[i], "running") == 0)
			filter->running = true;
		else if (strcmp(states.items[i], "paused") == 0)
			filter->paused = true;
		else
			result = error_raise(error, ERROR_INVALID,
					     "state: expected running or paused");
	}
	strv_fini(&states);
	return result;
}

static int filter_parse(struct filter *filter, const struct request *request, const char *states,
			struct error *error)
{
	const char *after = request_query(request, "startedAfter");
	int result = pairs_parse(request_query(request, "metadata") ?: "", &filter->metadata);

	if (result == -EINVAL)
		return error_raise(error, ERROR_INVALID, "metadata: expected KEY=VALUE&...");
	if (after && !timestamp_parse(after, &filter->started_after))
		return error_raise(error, ERROR_INVALID,
				   "startedAfter: expected a time such as 2030-01-31T12:00:00Z");
	filter->template_name = request_query(request, "template");
	return result ?: states_parse(states && *states ? states : "running,paused", filter, error);
}

static bool has_pair(const struct strv *pairs, char *const *wanted)
{
	for (size_t i = 0; i + 1 < pairs->count; i += 2)
		if (strcmp(pairs->items[i], wanted[0]) == 0 &&
		    strcmp(pairs->items[i + 1], wanted[1]) == 0)
			return true;
	return false;
}

static bool matches(const struct filter *filter, struct instance *instance)
{
	for (size_t i = 0; i < filter->metadata.count; i += 2)
		if (!has_pair(&instance->metadata, filter->metadata.items + i))
			return false;
	if (instance->started < filter->started_after ||
	    (filter->template_name && strcmp(filter->template_name, instance->template_name) != 0))
		return false;
	instances_lock();

	enum instance_state state = instance->state;

	instances_unlock();
	if (state == INSTANCE_PAUSED || state == INSTANCE_RESUMING)
		return filter->paused;
	return state == INSTANCE_RUNNING && filter->running &&
	       (instance->pauses_at_end || !instance_is_due(instance));
}

static struct page_key key_of(const struct instance *instance)
{
	return (struct page_key){ instance->started, instance->id };
}

static int compare(const void *one, const void *other, void *page)
{
	return page_compare(page, key_of(*(struct instance *const *)one),
			    key_of(*(struct instance *const *)other));
}

static int list(struct request *request, struct page *page, const char *states, struct error *error)
{
	AUTO(filter_fini) struct filter filter = { 0 };
	AUTO(instance_list_fini) struct instance_list all = { 0 };
	struct json_writer writer;
	int result = filter_parse(&filter, request, states, error) ?: instances_list(&all);

	if (result < 0)
		return result;
	qsort_r(all.items, all.count, sizeof(struct instance *), compare, page);
	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; result >= 0 && i < all.count; i++) {
		if (!matches(&filter, all.items[i]) ||
		    (result = page_offer(page, request, key_of(all.items[i]))) <= 0)
			continue;
		json_begin_object(&writer, NULL);
		instance_write_detail(request->server, all.items[i], &writer);
		json_end_object(&writer);
	}
	json_end_array(&writer);
	return answer_json(request, MHD_HTTP_OK, &writer);
}

int handle_list(struct request *request, struct error *error)
{
	struct page page;

	return page_open(&page, request, error)
		       ?: list(request, &page, request_query(request, "state"), error);
}

/* The first version of the API has no pages. */
int handle_list_running(struct request *request, struct error *error)
{
	return list(request, &(struct page){ .limit = UINT64_MAX }, "running", error);
}
