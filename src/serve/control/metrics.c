/* One sandbox's metrics for the SDK, and the server's for Prometheus. */
#include "base/clock.h"
#include "serve/control/handlers.h"
#include "serve/core/usage.h"
#include "serve/http/forms.h"
#include "serve/http/listener.h"

#include <inttypes.h>

#define PERCENT 100

static int seconds_parse(const struct request *request, const char *name, uint64_t *seconds,
			 struct error *error)
{
	const char *text = request_query(request, name);

	return !text || number_parse(text, INT64_MAX, seconds)
		       ? 0
		       : error_raise(error, ERROR_INVALID, "%s: expected seconds since 1970", name);
}

static void sample_write(const struct usage_sample *sample, const struct usage_limits *limits,
			 struct json_writer *writer)
{
	char percent[sizeof("100.00")];

	snprintf(percent, sizeof(percent), "%.2f",
		 MIN(sample->cpus_busy / (float)limits->cpus, 1) * PERCENT);
	json_begin_object(writer, NULL);
	timestamp_put(writer, "timestamp", sample->time);
	json_put_signed(writer, "timestampUnix", sample->time / NS_PER_SECOND);
	json_put_unsigned(writer, "cpuCount", limits->cpus);
	json_put_raw(writer, "cpuUsedPct", percent);
	json_put_unsigned(writer, "memUsed", sample->memory);
	json_put_unsigned(writer, "memCache", sample->cache);
	json_put_unsigned(writer, "memTotal", limits->memory);
	json_put_unsigned(writer, "diskUsed", sample->disk);
	json_put_unsigned(writer, "diskTotal", limits->disk);
	json_end_object(writer);
}

int handle_metrics(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;
	struct usage_sample samples[USAGE_SAMPLES_MAX];
	uint64_t start = 0, end = UINT64_MAX;
	struct json_writer writer;
	int result = request_find_instance(request, &instance, error);

	result = result ?: seconds_parse(request, "start", &start, error);
	result = result ?: seconds_parse(request, "end", &end, error);
	result = result ?: instance_settle(request->server, instance, error);
	if (result < 0)
		return result;
	usage_refresh(request->server, instance);

	struct usage_limits limits = usage_limits_of(request->server, instance);
	size_t count = usage_history(instance, samples, ARRAY_SIZE(samples));

	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; i < count; i++) {
		uint64_t second = samples[i].time / NS_PER_SECOND;

		if (second >= start && second <= end)
			sample_write(&samples[i], &limits, &writer);
	}
	json_end_array(&writer);
	return answer_json(request, MHD_HTTP_OK, &writer);
}

static void metric_begin(struct buffer *text, const char *name, const char *type, const char *help)
{
	buffer_printf(text, "# HELP picket_%s %s\n# TYPE picket_%s %s\n", name, help, name, type);
}

static void gauge_write(struct buffer *text, const char *name, const char *help, double value)
{
	metric_begin(text, name, "gauge", help);
	buffer_printf(text, "picket_%s %.15g\n", name, value);
}

/* No id is shown, since an id opens a sandbox's public ports. */
static int sandboxes_write(struct buffer *text)
{
	AUTO(instance_list_fini) struct instance_list all = { 0 };
	struct usage_sample total = { 0 }, last;
	size_t running = 0, paused = 0;
	int result = instances_list(&all);

	for (size_t i = 0; i < all.count; i++) {
		instances_lock();

		enum instance_state state = all.items[i]->state;

		instances_unlock();
		running += state == INSTANCE_RUNNING;
		paused += state == INSTANCE_PAUSED;
		if (state != INSTANCE_RUNNING || !usage_history(all.items[i], &last, 1))
			continue;
		total.memory += last.memory;
		total.disk += last.disk;
		total.cpus_busy += last.cpus_busy;
	}
	metric_begin(text, "sandboxes", "gauge", "Sandboxes, by state.");
	buffer_printf(text, "picket_sandboxes{state=\"running\"} %zu\n", running);
	buffer_printf(text, "picket_sandboxes{state=\"paused\"} %zu\n", paused);
	gauge_write(text, "sandbox_memory_bytes", "Memory that running sandboxes use.",
		    (double)total.memory);
	gauge_write(text, "sandbox_disk_bytes", "Disk that running sandboxes use.",
		    (double)total.disk);
	gauge_write(text, "sandbox_busy_cpus", "Processors that they keep busy.", total.cpus_busy);
	return result;
}

int handle_prometheus(struct request *request, UNUSED struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	struct listener_counts counts = listener_count();
	int result = sandboxes_write(&text);

	gauge_write(&text, "sandboxes_limit", "The most that may run at once.",
		    (double)request->server->options.sandboxes_max);
	metric_begin(&text, "sandboxes_created_total", "counter", "Sandboxes that were created.");
	buffer_printf(&text, "picket_sandboxes_created_total %" PRIu64 "\n", instances_created());
	gauge_write(&text, "http_connections", "Connections that are open.",
		    (double)counts.connections);
	metric_begin(&text, "http_requests_total", "counter",
		     "Requests, by the class of the answer.");
	for (unsigned digit = 1; digit < STATUS_CLASSES; digit++)
		buffer_printf(&text, "picket_http_requests_total{code=\"%uxx\"} %" PRIu64 "\n",
			      digit, counts.answers[digit]);
	if (result < 0 || text.failed)
		return -ENOMEM;
	return answer_bytes(request, MHD_HTTP_OK, "text/plain; version=0.0.4", text.data,
			    text.size);
}
