/*
 * A bundle's config.json (OCI runtime spec 1.2), as checked structs.
 *
 * Whatever loads is valid: paths are absolute, names have become numbers and flags, and a
 * field that cannot be honoured has been refused by name. Every pointer is owned, and comes
 * from malloc, so a caller may also build or edit a config by hand. Zero means "not given".
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/strv.h"

#define OCI_VERSION "1.2.0"
#define OCI_CPU_PERIOD_DEFAULT 100000 /* microseconds */

/* A number that may be absent. Among resources, -1 means "no limit". */
struct oci_number {
	bool set;
	int64_t value;
};

/* Bit N stands for capability N. */
struct oci_capabilities {
	uint64_t bounding, effective, inheritable, permitted, ambient;
};

struct oci_rlimit {
	bool set;
	uint64_t soft, hard;
};

struct oci_process {
	struct strv args; /* empty only if the config has no process */
	struct strv env;
	char *cwd;
	uint32_t uid, gid;
	uint32_t *groups;
	size_t group_count;
	struct oci_number umask;
	bool has_capabilities; /* an exec without any takes the container's */
	struct oci_capabilities capabilities;
	struct oci_rlimit rlimits[RLIM_NLIMITS]; /* by RLIMIT_* */
	bool no_new_privileges;
	bool terminal;
	uint32_t rows, columns;
	struct oci_number oom_score_adj;
	struct oci_number nice;
	char *apparmor_profile;
	char *selinux_label;
};

struct oci_id_range {
	uint32_t container_id, host_id, size;
};

struct oci_id_map {
	struct oci_id_range *ranges;
	size_t count;
};

enum oci_id_mapping {
	OCI_ID_MAPPING_NONE,
	OCI_ID_MAPPING_TOP, /* "idmap" */
	OCI_ID_MAPPING_RECURSIVE, /* "ridmap" */
};

struct oci_mount {
	char *destination; /* absolute, in the guest */
	char *type; /* "bind" for every bind mount; else "overlay", or one that the sentry has */
	char *source; /* for a bind mount, an absolute host path */
	unsigned long flags; /* MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND, MS_REC... */
	unsigned long cleared_flags; /* those that an option turns off by name */
	unsigned long propagation; /* MS_PRIVATE, MS_SLAVE or MS_SHARED, perhaps with MS_REC */
	char *data; /* the file system's own options, "mode=755,size=65536k"; may be NULL */
	bool copy_up; /* tmpcopyup: a tmpfs starts with what it covers */
	bool overlay; /* a bind mount whose writes stay in memory */
	enum oci_id_mapping id_mapping;
	struct oci_id_map uid_map, gid_map; /* both empty for those of the container */
};

enum oci_namespace_kind {
	OCI_NS_PID,
	OCI_NS_NETWORK,
	OCI_NS_MOUNT,
	OCI_NS_IPC,
	OCI_NS_UTS,
	OCI_NS_USER,
	OCI_NS_CGROUP,
	OCI_NS_TIME,
	OCI_NS_COUNT
};

struct oci_namespace {
	bool listed; /* false: the runtime's own */
	char *path; /* one to join; NULL for a new one */
};

/* A node to make in the guest: a FIFO, or one of the devices that the sentry serves. */
struct oci_device {
	char *path;
	uint32_t mode; /* S_IFCHR or S_IFIFO, with permissions */
	uint32_t major, minor;
	uint32_t uid, gid;
};

/* A value for one file of a cgroup, where the two versions may spell it differently. */
struct oci_cgroup_line {
	char *v1_file, *v1_text;
	char *v2_file, *v2_text;
};

struct oci_resources {
	struct oci_number memory_limit, memory_reservation;
	struct oci_number memory_swap; /* memory and swap together */
	struct oci_number memory_swappiness;
	bool disable_oom_killer;
	bool check_before_update; /* refuse a memory limit below what is in use */
	struct oci_number cpu_shares, cpu_quota, cpu_period, cpu_burst, cpu_idle;
	struct oci_number realtime_runtime, realtime_period;
	char *cpus, *mems;
	struct oci_number pids_limit;
	struct oci_number io_weight;
	struct oci_cgroup_line *lines; /* throttles, network classes and `unified` */
	size_t line_count;
};

enum oci_hook_stage {
	OCI_HOOK_PRESTART,
	OCI_HOOK_CREATE_RUNTIME,
	OCI_HOOK_CREATE_CONTAINER,
	OCI_HOOK_START_CONTAINER,
	OCI_HOOK_POSTSTART,
	OCI_HOOK_POSTSTOP,
	OCI_HOOK_STAGE_COUNT
};

struct oci_hook {
	char *path;
	struct strv args, env;
	struct oci_number timeout; /* seconds */
};

struct oci_hooks {
	struct oci_hook *items;
	size_t count;
};

struct oci_pair {
	char *key, *value;
};

struct oci_pairs {
	struct oci_pair *items;
	size_t count;
};

struct oci_config {
	char *bundle; /* absolute; NULL if built by hand */
	char *root; /* absolute host path */
	bool root_readonly;
	/* With no root: the host's folders as Picket 0.1 showed them, which its snapshots may need.
	 * That is with /opt, all of /etc, and any home folder in them. */
	bool wide_host_root;
	unsigned long root_propagation; /* as a mount's */
	struct oci_process process;
	char *hostname, *domainname;
	struct oci_mount *mounts;
	size_t mount_count;
	struct strv masked_paths, readonly_paths;
	struct oci_device *devices;
	size_t device_count;
	struct oci_pairs sysctls; /* keys with dots: net.ipv4.ping_group_range */
	struct oci_namespace namespaces[OCI_NS_COUNT];
	struct oci_id_map uid_map, gid_map;
	char *cgroups_path;
	char *mount_label; /* NULL where the host has no SELinux */
	struct oci_resources resources;
	void *seccomp; /* linux.seccomp as classic BPF: an array of struct sock_filter */
	size_t seccomp_size; /* in bytes */
	struct oci_hooks hooks[OCI_HOOK_STAGE_COUNT];
	struct oci_pairs annotations;
	struct strv warnings; /* what the spec let us ignore; the caller prints them */
};

/* Reads BUNDLE/config.json into a zeroed config. Call oci_config_fini even after a failure. */
int oci_config_load(struct oci_config *config, const char *bundle, struct error *error);

/* The same from text, without touching the file system. `bundle` must be absolute. */
int oci_config_parse(struct oci_config *config, const char *bundle, const char *text, size_t size,
		     struct error *error);

/*
 * Fills a zeroed config with what `picket spec` writes: runc's mounts, masked paths and
 * namespaces, with `root` as the root file system.
 */
int oci_config_default(struct oci_config *config, const char *root, struct error *error);

/* Returns the text that `picket spec` writes, for the caller to free. */
char *oci_config_template(bool rootless);

/* Appends a mount, given as in config.json; `options` is comma-separated, or NULL. */
int oci_config_add_mount(struct oci_config *config, const char *destination, const char *type,
			 const char *source, const char *options, struct error *error);

/* Whether the host's kernel provides the mount, and not the sentry. */
bool oci_mount_is_hosts(const struct oci_mount *mount);

/* For a container that joins a pod, the id of the container that holds its sandbox; otherwise NULL.
 */
const char *oci_config_pod(const struct oci_config *config);

void oci_config_fini(struct oci_config *config);

/* Reads the process file of `exec --process`, and appends to `warnings` what it ignores. */
int oci_process_load(struct oci_process *process, const char *path, struct strv *warnings,
		     struct error *error);
/* The same from text. */
int oci_process_parse(struct oci_process *process, const char *text, size_t size,
		      struct strv *warnings, struct error *error);
int oci_process_copy(struct oci_process *copy, const struct oci_process *process);
void oci_process_fini(struct oci_process *process);

/* Reads the resources file of `update`. */
int oci_resources_load(struct oci_resources *resources, const char *path, struct error *error);
int oci_resources_parse(struct oci_resources *resources, const char *text, size_t size,
			struct error *error);
/* Whether any of them asks for a limit or a share. */
bool oci_resources_any(const struct oci_resources *resources);
void oci_resources_fini(struct oci_resources *resources);

/* Returns the value for `key`, or NULL. */
const char *oci_pairs_get(const struct oci_pairs *pairs, const char *key);
int oci_pairs_add(struct oci_pairs *pairs, const char *key, const char *value);
void oci_pairs_fini(struct oci_pairs *pairs);
