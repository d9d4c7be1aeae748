/* The config.json that `picket spec` writes, and from which oci-run starts. */
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "oci/config.h"

#define CAPABILITIES "[\"CAP_AUDIT_WRITE\", \"CAP_KILL\", \"CAP_NET_BIND_SERVICE\"]"

/* clang-format off */
#define MOUNT(destination, type, source, options) \
	"    {\n" \
	"      \"destination\": \"" destination "\",\n" \
	"      \"type\": \"" type "\",\n" \
	"      \"source\": \"" source "\",\n" \
	"      \"options\": [" options "]\n" \
	"    }"

#define HARMLESS "\"nosuid\", \"noexec\", \"nodev\""

#define TEMPLATE \
	"{\n" \
	"  \"ociVersion\": \"" OCI_VERSION "\",\n" \
	"  \"process\": {\n" \
	"    \"terminal\": true,\n" \
	"    \"user\": {\"uid\": 0, \"gid\": 0},\n" \
	"    \"args\": [\"sh\"],\n" \
	"    \"env\": [\n" \
	"      \"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\",\n" \
	"      \"TERM=xterm\"\n" \
	"    ],\n" \
	"    \"cwd\": \"/\",\n" \
	"    \"capabilities\": {\n" \
	"      \"bounding\": " CAPABILITIES ",\n" \
	"      \"effective\": " CAPABILITIES ",\n" \
	"      \"permitted\": " CAPABILITIES "\n" \
	"    },\n" \
	"    \"rlimits\": [{\"type\": \"RLIMIT_NOFILE\", \"hard\": 1024, \"soft\": 1024}],\n" \
	"    \"noNewPrivileges\": true\n" \
	"  },\n" \
	"  \"root\": {\"path\": \"rootfs\", \"readonly\": true},\n" \
	"  \"hostname\": \"picket\",\n" \
	"  \"mounts\": [\n" \
	MOUNT("/proc", "proc", "proc", "") ",\n" \
	MOUNT("/dev", "tmpfs", "tmpfs", \
	      "\"nosuid\", \"strictatime\", \"mode=755\", \"size=65536k\"") ",\n" \
	MOUNT("/dev/pts", "devpts", "devpts", \
	      "\"nosuid\", \"noexec\", \"newinstance\", \"ptmxmode=0666\", \"mode=0620\", " \
	      "\"gid=5\"") ",\n" \
	MOUNT("/dev/shm", "tmpfs", "shm", HARMLESS ", \"mode=1777\", \"size=65536k\"") ",\n" \
	MOUNT("/dev/mqueue", "mqueue", "mqueue", HARMLESS) ",\n" \
	MOUNT("/sys", "sysfs", "sysfs", HARMLESS ", \"ro\"") ",\n" \
	MOUNT("/sys/fs/cgroup", "cgroup", "cgroup", HARMLESS ", \"relatime\", \"ro\"") "\n" \
	"  ],\n" \
	"  \"linux\": {\n" \
	"%s" \
	"    \"namespaces\": [\n" \
	"      {\"type\": \"pid\"},\n" \
	"      {\"type\": \"%s\"},\n" \
	"      {\"type\": \"ipc\"},\n" \
	"      {\"type\": \"uts\"},\n" \
	"      {\"type\": \"mount\"}\n" \
	"    ],\n" \
	"    \"maskedPaths\": [\n" \
	"      \"/proc/acpi\", \"/proc/asound\", \"/proc/kcore\", \"/proc/keys\",\n" \
	"      \"/proc/latency_stats\", \"/proc/timer_list\", \"/proc/timer_stats\",\n" \
	"      \"/proc/sched_debug\", \"/proc/scsi\", \"/sys/firmware\"\n" \
	"    ],\n" \
	"    \"readonlyPaths\": [\n" \
	"      \"/proc/bus\", \"/proc/fs\", \"/proc/irq\", \"/proc/sys\", \"/proc/sysrq-trigger\"\n" \
	"    ]\n" \
	"  }\n" \
	"}\n"

#define ID_MAPS \
	"    \"uidMappings\": [{\"containerID\": 0, \"hostID\": %u, \"size\": 1}],\n" \
	"    \"gidMappings\": [{\"containerID\": 0, \"hostID\": %u, \"size\": 1}],\n"
/* clang-format on */

char *oci_config_template(bool rootless)
{
	char maps[sizeof(ID_MAPS) + 2 * sizeof("4294967295")] = "";
	char *text;

	if (rootless)
		snprintf(maps, sizeof(maps), ID_MAPS, geteuid(), getegid());
	return asprintf(&text, TEMPLATE, maps, rootless ? "user" : "network") < 0 ? NULL : text;
}

int oci_config_default(struct oci_config *config, const char *root, struct error *error)
{
	AUTO(free) char *text = oci_config_template(false);
	int status = text ? oci_config_parse(config, "/", text, strlen(text), error) : -ENOMEM;

	if (status < 0)
		return status;
	free(TAKE(config->bundle));
	free(config->root);
	config->root = root ? strdup(root) : NULL;
	return root && !config->root ? error_set(error, -ENOMEM, "out of memory") : 0;
}
