/*
 * The `linux.resources` object. The common limits get fields; the rest become lines for
 * cgroup files at once. `devices` needs no reading: a guest reaches no device of the host.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "oci/config_parts.h"

#define SWAPPINESS_MAX 100
#define LINE_SIZE 128
#define DEVICE_SIZE sizeof("4294967295:4294967295")

/* To engines, 0 means "not given", and both -1 and 2^64-1 mean "no limit". */
static struct oci_number limit_read(const struct json *node)
{
	int64_t value;

	if (node && node->text[0] == '-')
		value = json_signed(node, -1, INT64_MAX);
	else
		value = (int64_t)json_unsigned(node, UINT64_MAX);
	if (value < 0 || value == INT64_MAX)
		value = -1;
	return (struct oci_number){ value != 0, value };
}

static void line_add(struct oci_resources *resources, const struct json *node, const char *v1_file,
		     const char *v1_text, const char *v2_file, const char *v2_text)
{
	struct oci_cgroup_line *lines =
		reallocarray(resources->lines, resources->line_count + 1, sizeof(*lines));

	if (!json_allocated(node, lines != NULL))
		return;
	resources->lines = lines;

	struct oci_cgroup_line *line = memset(&lines[resources->line_count++], 0, sizeof(*line));

	if (v1_file) {
		line->v1_file = strdup(v1_file);
		line->v1_text = strdup(v1_text);
		json_allocated(node, line->v1_file && line->v1_text);
	}
	if (v2_file) {
		line->v2_file = strdup(v2_file);
		line->v2_text = strdup(v2_text);
		json_allocated(node, line->v2_file && line->v2_text);
	}
}

static void memory_read(struct oci_resources *resources, const struct json *node)
{
	resources->memory_limit = limit_read(json_get(node, "limit"));
	resources->memory_reservation = limit_read(json_get(node, "reservation"));
	resources->memory_swap = limit_read(json_get(node, "swap"));
	resources->disable_oom_killer = json_boolean(json_get(node, "disableOOMKiller"));
	resources->check_before_update = json_boolean(json_get(node, "checkBeforeUpdate"));

	const struct json *swappiness = json_get(node, "swappiness");

	if (swappiness && limit_read(swappiness).value >= 0)
		resources->memory_swappiness = oci_number_read(swappiness, 0, SWAPPINESS_MAX);
	if (resources->memory_swap.value > 0 &&
	    resources->memory_swap.value < resources->memory_limit.value)
		json_fail(node, "swap counts memory too, so it cannot be below limit");
}

static void cpu_read(struct oci_resources *resources, const struct json *node)
{
	resources->cpu_shares = limit_read(json_get(node, "shares"));
	resources->cpu_quota = limit_read(json_get(node, "quota"));
	resources->cpu_period = limit_read(json_get(node, "period"));
	resources->cpu_burst = limit_read(json_get(node, "burst"));
	resources->cpu_idle = oci_number_read(json_get(node, "idle"), 0, 1);
	resources->realtime_runtime = limit_read(json_get(node, "realtimeRuntime"));
	resources->realtime_period = limit_read(json_get(node, "realtimePeriod"));
	resources->cpus = json_string_copy(json_get(node, "cpus"));
	resources->mems = json_string_copy(json_get(node, "mems"));
}

static void device_format(const struct json *node, char device[DEVICE_SIZE])
{
	snprintf(device, DEVICE_SIZE, "%u:%u",
		 (unsigned)json_unsigned(json_get(node, "major"), UINT32_MAX),
		 (unsigned)json_unsigned(json_get(node, "minor"), UINT32_MAX));
}

static void block_io_read(struct oci_resources *resources, const struct json *node)
{
	static const struct {
		const char *key, *v1_file, *v2_key;
	} throttles[] = {
		{ "throttleReadBpsDevice", "blkio.throttle.read_bps_device", "rbps" },
		{ "throttleWriteBpsDevice", "blkio.throttle.write_bps_device", "wbps" },
		{ "throttleReadIOPSDevice", "blkio.throttle.read_iops_device", "riops" },
		{ "throttleWriteIOPSDevice", "blkio.throttle.write_iops_device", "wiops" },
	};
	char device[DEVICE_SIZE], v1[LINE_SIZE], v2[LINE_SIZE];

	resources->io_weight = limit_read(json_get(node, "weight"));
	json_for_each(member, json_get(node, "weightDevice"), JSON_ARRAY)
	{
		device_format(member, device);
		snprintf(v1, sizeof(v1), "%s %" PRIu64, device,
			 json_unsigned(json_require(member, "weight"), UINT16_MAX));
		line_add(resources, member, "blkio.bfq.weight_device", v1, "io.bfq.weight", v1);
	}
	for (size_t i = 0; i < ARRAY_SIZE(throttles); i++) {
		json_for_each(member, json_get(node, throttles[i].key), JSON_ARRAY)
		{
			uint64_t rate = json_unsigned(json_get(member, "rate"), UINT64_MAX);

			device_format(member, device);
			snprintf(v1, sizeof(v1), "%s %" PRIu64, device, rate);
			snprintf(v2, sizeof(v2), "%s %s=%" PRIu64, device, throttles[i].v2_key,
				 rate ? rate : UINT64_MAX);
			line_add(resources, member, throttles[i].v1_file, v1, "io.max", v2);
		}
	}
}

/* A guest cannot map huge pages, so any limit on them holds. Only the syntax is checked. */
static void huge_pages_check(const struct json *node)
{
	json_for_each(member, node, JSON_ARRAY)
	{
		json_string(json_require(member, "pageSize"));
		json_unsigned(json_get(member, "limit"), UINT64_MAX);
	}
}

static void network_read(struct oci_resources *resources, const struct json *node)
{
	uint64_t class = json_unsigned(json_get(node, "classID"), UINT32_MAX);
	char text[LINE_SIZE];

	snprintf(text, sizeof(text), "%" PRIu64, class);
	if (class)
		line_add(resources, node, "net_cls.classid", text, NULL, NULL);
	json_for_each(member, json_get(node, "priorities"), JSON_ARRAY)
	{
		const char *name = json_string(json_require(member, "name"));

		snprintf(text, sizeof(text), "%s %" PRIu64, name ? name : "",
			 json_unsigned(json_get(member, "priority"), UINT32_MAX));
		line_add(resources, member, "net_prio.ifpriomap", text, NULL, NULL);
	}
}

static void unified_read(struct oci_resources *resources, const struct json *node)
{
	json_for_each(member, node, JSON_OBJECT)
	{
		const char *text = json_string(member);

		if (strchr(member->key, '/') || !strchr(member->key, '.') || member->key[0] == '.')
			json_fail(member, "expected a file name like memory.high");
		else if (text)
			line_add(resources, member, NULL, NULL, member->key, text);
	}
}

void oci_resources_read(struct oci_resources *resources, const struct json *node)
{
	memory_read(resources, json_get(node, "memory"));
	cpu_read(resources, json_get(node, "cpu"));
	resources->pids_limit = limit_read(json_get(json_get(node, "pids"), "limit"));
	block_io_read(resources, json_get(node, "blockIO"));
	huge_pages_check(json_get(node, "hugepageLimits"));
	network_read(resources, json_get(node, "network"));
	unified_read(resources, json_get(node, "unified"));
}

int oci_resources_load(struct oci_resources *resources, const char *path, struct error *error)
{
	AUTO(json_free) struct json *root = json_load(path, error);

	if (!root)
		return -EINVAL;
	oci_resources_read(resources, root);
	return json_status(root);
}

int oci_resources_parse(struct oci_resources *resources, const char *text, size_t size,
			struct error *error)
{
	AUTO(json_free) struct json *root = json_parse("resources", text ?: "", size, error);

	if (!root)
		return -EINVAL;
	oci_resources_read(resources, root);
	return json_status(root);
}

bool oci_resources_any(const struct oci_resources *resources)
{
	return resources->memory_limit.value > 0 || resources->memory_reservation.value > 0 ||
	       resources->memory_swap.value > 0 || resources->cpu_shares.value > 0 ||
	       resources->cpu_quota.value > 0 || resources->cpu_idle.value > 0 ||
	       resources->realtime_runtime.value > 0 || resources->pids_limit.value > 0 ||
	       resources->io_weight.value > 0 || resources->cpus || resources->mems ||
	       resources->line_count > 0;
}

void oci_resources_fini(struct oci_resources *resources)
{
	for (size_t i = 0; i < resources->line_count; i++) {
		free(resources->lines[i].v1_file);
		free(resources->lines[i].v1_text);
		free(resources->lines[i].v2_file);
		free(resources->lines[i].v2_text);
	}
	free(resources->lines);
	free(resources->cpus);
	free(resources->mems);
	*resources = (struct oci_resources){ 0 };
}
