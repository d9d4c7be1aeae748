#include "launch/store.h"

#include "base/auto.h"
#include "launch/grant.h"
#include "oci/config.h"
#include "policy/settings.h"
#include "protocol/spec.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* `limits` is mount data that starts with a comma. */
static int store_mount(const struct oci_config *config, const char *path, const char *limits)
{
	AUTO(buffer_fini) struct buffer data = { 0 };

	buffer_printf(&data, "mode=700%s", limits);
	if (config->mount_label)
		buffer_printf(&data, ",context=\"%s\"", config->mount_label);
	if (data.failed)
		return -ENOMEM;
	if (mkdir(path, S_IRWXU) < 0 ||
	    mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, data.data) < 0)
		return -errno;
	return 0;
}

/* With neither --disk nor a memory limit, the overlay may have half of the host's memory. */
static int attach_for_overlays(const struct sandbox_request *request)
{
	uint64_t size =
		request->settings->disk
			?: (uint64_t)MAX(request->config->resources.memory_limit.value, 0) / 2;
	char limits[NAME_MAX];

	snprintf(limits, sizeof(limits), ",size=%" PRIu64, size);
	return size ? store_mount(request->config, SENTRY_GRANTS "/" SENTRY_STORE, limits) : 0;
}

/* A size that is not valid is the sentry's to refuse, in better words. */
static int attach_for_mount(const struct oci_config *config, unsigned slot, size_t index)
{
	const struct oci_mount *mount = &config->mounts[index];
	AUTO(buffer_fini) struct buffer limits = { 0 };
	char path[NAME_MAX];

	if (strcmp(grant_mount_type(mount), "tmpfs") != 0)
		return 0;
	for (const char *option = mount->data; option && *option; option += strspn(option, ",")) {
		int length = (int)strcspn(option, ",");

		if (strncmp(option, "size=", strlen("size=")) == 0 ||
		    strncmp(option, "nr_blocks=", strlen("nr_blocks=")) == 0)
			buffer_printf(&limits, ",%.*s", length, option);
		option += length;
	}
	snprintf(path, sizeof(path), SENTRY_GRANTS "/%u/%zu", slot, SENTRY_MOUNT_GRANT(index));

	int result = limits.failed ? -ENOMEM
		     : limits.size ? store_mount(config, path, limits.data)
				   : 0;

	return result == -EINVAL ? 0 : result;
}

int stores_attach(const struct sandbox_request *request, unsigned slot, struct error *error)
{
	int result = request->ref.joins ? 0 : attach_for_overlays(request);

	for (size_t i = 0; result == 0 && i < request->config->mount_count; i++)
		result = attach_for_mount(request->config, slot, i);
	return result < 0 ? error_wrap(error, result, "cannot mount a tmpfs for the sentry") : 0;
}
