#include "launch/bases.h"

#include "base/auto.h"
#include "base/io.h"
#include "launch/hostroot.h"
#include "oci/config.h"

#include <fcntl.h>
#include <sys/stat.h>

static void pack_base(struct buffer *out, const char *place, const char *within, const char *host)
{
	buffer_pack_string(out, place);
	buffer_pack_string(out, within);
	buffer_pack_string(out, host);
}

void bases_pack(struct buffer *out, const struct oci_config *config)
{
	if (config->root)
		pack_base(out, "/", "", config->root);
	for (const char *const *folder = hostroot_folders; !config->root && *folder; folder++)
		pack_base(out, "/", *folder + 1, *folder);
	if (!config->root && config->wide_host_root)
		pack_base(out, "/", &HOSTROOT_APPLICATIONS[1], HOSTROOT_APPLICATIONS);
	for (size_t i = 0; i < config->mount_count; i++)
		if (config->mounts[i].overlay)
			pack_base(out, config->mounts[i].destination, "", config->mounts[i].source);
}

/* It is not synced: without it the changes are all there, and only less finely told. */
int bases_save(const struct oci_config *config, int folder, const char *name, struct error *error)
{
	AUTO(buffer_fini) struct buffer bases = { 0 };
	AUTO(close)
	int file = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			  S_IRUSR | S_IWUSR);
	int result = file < 0 ? -errno : 0;

	bases_pack(&bases, config);
	result = result ?: bases.failed ? -ENOMEM : io_write_all(file, bases.data, bases.size);
	return result < 0 ? error_wrap(error, result, "cannot write the sandbox's %s", name) : 0;
}
