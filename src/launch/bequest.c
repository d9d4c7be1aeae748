#include "launch/bequest.h"

#include <errno.h>
#include <linux/filter.h>

#include "launch/describe.h"
#include "launch/mask.h"
#include "launch/origin.h"
#include "policy/settings.h"

/* A limit as a setting. To `updated`, 0 is none; a default is not passed on, since the next host
 * has its own. */
static uint64_t limit_now(uint64_t updated, uint64_t created, bool is_default, uint64_t setting)
{
	if (updated != LIMIT_NOT_GIVEN)
		return updated ?: LIMIT_LIFTED;
	if (is_default || created == LIMIT_NOT_GIVEN)
		return setting;
	return created ?: LIMIT_LIFTED;
}

static void limits_fill(struct settings *settings, const struct sandbox_request *request,
			const struct limits_spec *updated)
{
	const struct sandbox_extras *extras = &request->extras;
	struct limits_spec created = describe_limits(&request->config->resources);
	uint64_t period = created.cpu_period;
	uint64_t quota = limit_now(updated->cpu_quota, created.cpu_quota, false, 0);

	limit_update(&period, updated->cpu_period);
	if (!period || period == LIMIT_NOT_GIVEN)
		period = OCI_CPU_PERIOD_DEFAULT;
	if (quota)
		settings->cpus =
			quota == LIMIT_LIFTED ? quota : MAX(quota * CPUS_SCALE / period, CPUS_MIN);
	settings->memory = limit_now(updated->memory, created.memory, settings->defaults.memory,
				     settings->memory);
	settings->pids = limit_now(updated->pids, extras->guest_pids ?: created.pids,
				   settings->defaults.pids, settings->pids);
	if (settings->pids > PIDS_MAX)
		settings->pids = LIMIT_LIFTED;
}

static void pack_list(struct buffer *out, const struct strv *list)
{
	buffer_pack_u32(out, list->count);
	for (size_t i = 0; i < list->count; i++)
		buffer_pack_string(out, list->items[i]);
}

static void unpack_list(struct reader *in, struct strv *list)
{
	for (uint32_t count = reader_u32(in); count && !in->failed; count--)
		in->failed |= strv_add(list, reader_string(in)) < 0;
}

/* Each generation lists again what it has inherited. */
static int masks_collect(struct strv *masks, const struct sandbox_request *request)
{
	struct strv all = { 0 };
	int result = masks_list(&all, request) ?: strv_extend(&all, &request->settings->masks);

	for (size_t i = 0; result == 0 && i < all.count; i++)
		result = strv_contains(masks, all.items[i]) ? 0 : strv_add(masks, all.items[i]);
	strv_fini(&all);
	return result;
}

void bequest_pack(struct buffer *out, const struct sandbox_request *request,
		  const struct limits_spec *updated)
{
	const struct oci_config *config = request->config;
	struct limits_spec unchanged = describe_limits(&(struct oci_resources){ 0 });
	struct settings settings = *request->settings;
	struct bequest bequest = { 0 };

	limits_fill(&settings, request, updated ?: &unchanged);
	if (settings_list_restrictions(&settings, &bequest.settings) < 0 ||
	    masks_collect(&bequest.masks, request) < 0)
		out->failed = true;
	pack_list(out, &bequest.settings);
	pack_list(out, &bequest.masks);
	buffer_pack_blob(out, config->seccomp, config->seccomp_size);
	buffer_pack_u32(out, config->resources.cpus || config->resources.mems ||
				     config->resources.line_count);
	buffer_add(out, &request->extras.lineage, sizeof(request->extras.lineage));
	bequest_fini(&bequest);
}

int bequest_unpack(const struct buffer *origin, struct bequest *bequest, struct error *error)
{
	struct reader in = origin_rest(origin);
	size_t size = 0;

	bequest->is_recorded = in.left;
	if (bequest->is_recorded) {
		unpack_list(&in, &bequest->settings);
		unpack_list(&in, &bequest->masks);

		const void *filter = reader_blob(&in, &size);

		if (size)
			buffer_add(&bequest->seccomp, filter, size);
		bequest->has_other_limits = reader_u32(&in);
		if (in.left)
			reader_copy(&in, &bequest->lineage, sizeof(bequest->lineage));
	}
	if (in.failed || bequest->seccomp.failed || size % sizeof(struct sock_filter))
		return error_set(error, -EINVAL, "the snapshot's manifest is malformed");
	return 0;
}

void bequest_hand_over(struct bequest *bequest, struct oci_config *config,
		       struct settings *settings)
{
	settings->masks = bequest->masks;
	bequest->masks = (struct strv){ 0 };
	if (config->bundle)
		return;
	config->seccomp = (void *)bequest->seccomp.data;
	config->seccomp_size = bequest->seccomp.size;
	bequest->seccomp = (struct buffer){ 0 };
}

void bequest_fini(struct bequest *bequest)
{
	strv_fini(&bequest->settings);
	strv_fini(&bequest->masks);
	buffer_fini(&bequest->seccomp);
}
