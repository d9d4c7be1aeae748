/* What the sentry is told to build: the part of config.json and of the settings that concerns the
 * guest. Nothing here names a host path.
 *
 * Each spec has one function that describes its fields, and that both packs and unpacks it, so the
 * two directions cannot disagree. A spec to be packed borrows from its maker. An unpacked one
 * borrows from the message and from the codec. */
#pragma once

#include "base/buffer.h"
#include "base/strv.h"

#include <sys/resource.h>

/* The sentry's root. Grant N of the container in slot S is GRANTS/S/N. */
#define SENTRY_GRANTS "grants"
#define SENTRY_STORE "store"
#define SENTRY_EMPTY "empty"
#define SENTRY_PROC "proc"
#define SENTRY_ROOT_GRANT 0
#define SENTRY_MOUNT_GRANT(mount_index) ((mount_index) + 1)

/* The sentry starts with its channel to the warden here. */
#define SENTRY_CHANNEL_FD 3

#define STDIO_COUNT 3

/* Set `out` to pack, or `in` to unpack. */
struct codec {
	struct buffer *out;
	struct reader *in;
	struct codec_block *blocks; /* the arrays made while unpacking */
};

void codec_fini(struct codec *codec);

static inline void codec_fini_auto(struct codec *codec)
{
	codec_fini(codec);
}

/* Each codes one field. Afterwards, check `failed` in the codec's buffer or reader. */
void codec_plain(struct codec *codec, void *field, size_t size);
void codec_flag(struct codec *codec, bool *flag);
void codec_strings(struct codec *codec, struct strv *list);

/* Codes the count. Returns the array, which unpacking makes, with one zeroed item to spare. */
void *codec_array(struct codec *codec, void *items, size_t *count, size_t item_size);

struct blob {
	const void *bytes; /* aligned for any type */
	size_t size;
};

/* Plain data. With it come the relay's channel and, if there is a log, the audit channel. */
struct boot_spec {
	uint32_t force_notify, force_ptrace;
	uint32_t mailbox;
	uint32_t restored;
	uint32_t has_oom_score;
	int32_t oom_score;
	uint32_t rootless; /* one host id is mapped, as 0 */
	uint32_t is_scratch; /* no guest will ever run */
};

/* Plain data: the cgroup's limits, for guests to read. 0 is no limit. */
struct limits_spec {
	uint64_t memory, pids;
	uint64_t cpu_quota, cpu_period;
};

/* What a container takes from a snapshot, whose state and memory files then follow the process's
 * descriptors. */
enum restoration {
	RESTORE_NOTHING,
	RESTORE_ALL,
	RESTORE_FILES, /* the process starts afresh */
	RESTORE_FILES_TO_READ, /* the process has no program, and must not be started */
};

/* A snapshot has one memory file of its own, and shares the others with earlier snapshots. */
#define MEMORY_FILES_MAX 16

/* Plain data: one of the memory files of a new snapshot. A list of them ends where none is used. */
struct memory_use {
	uint64_t offered; /* its place among those that came with the request */
	uint64_t used; /* bytes */
};

#define LIMIT_NOT_GIVEN UINT64_MAX

static inline void limit_update(uint64_t *limit, uint64_t given)
{
	if (given != LIMIT_NOT_GIVEN)
		*limit = given;
}

/* Plain data: what the guests' clocks read at a checkpoint, in nanoseconds. */
struct clocks_spec {
	int64_t monotonic, boottime;
};

/* Plain data: the reply to a checkpoint. That of Picket 0.1 has only the clocks. */
struct checkpoint_spec {
	struct clocks_spec clocks;
	struct memory_use memory[MEMORY_FILES_MAX];
};

/* Plain data. With it come the descriptors of the sentry's new cgroup, and then those of the first
 * container's. */
struct pod_spec {
	uint32_t cgroup_fd_count; /* of the sentry's */
	uint32_t keeps_first; /* its changes will be asked for after it has ended */
};

/* What a process and its descendants may not do. */
struct scope_spec {
	struct strv allow; /* if not empty, egress must match one of these too */
	struct strv deny_path, deny_exec, deny_syscall;
	bool no_network, read_only;
};

struct rlimit_spec {
	uint64_t set, soft, hard;
};

/* Its descriptors follow the message: the guest's first ones, and then the cgroup's. */
struct process_spec {
	struct strv args, env;
	const char *cwd;
	struct blob groups; /* gid_t */
	struct scope_spec scope;
	struct process_numbers {
		uint32_t uid, gid, umask;
		int32_t nice, oom_score_adj;
		uint64_t bounding, effective, inheritable, permitted, ambient;
		struct rlimit_spec rlimits[RLIM_NLIMITS];
		uint32_t no_new_privileges;
		uint32_t terminal; /* a bit for each of descriptors 0 to 2 that is the terminal */
		uint32_t rows, columns;
		uint32_t fd_count, cgroup_fd_count;
		uint64_t timeout; /* for descendants that outlive an exec; the warden times the run
				   */
	} numbers;
};

struct mount_spec {
	const char *destination, *type, *data;
	const char *source; /* for show; empty for a bind mount */
	uint32_t flags; /* MS_* */
	uint32_t id_mapping; /* 0, or a number that mounts with the same id mapping share */
	bool copy_up, overlay;
};

struct device_spec {
	const char *path;
	struct device_numbers {
		uint32_t mode, major, minor, uid, gid;
	} numbers;
};

struct container_spec {
	const char *id, *hostname, *domainname;
	const char *uid_map, *gid_map; /* for show, as /proc has them; empty if there are none */
	struct mount_spec *mounts;
	size_t mount_count;
	struct device_spec *devices;
	size_t device_count;
	struct strv masked_paths, readonly_paths;
	struct strv sysctls; /* KEY=VALUE */
	struct blob seccomp; /* struct sock_filter */
	struct container_numbers {
		uint32_t slot;
		uint32_t root_read_only, root_overlay;
		uint32_t
			on_disk; /* the overlays are kept in a store, whose folders are in GRANTS */
		uint32_t public_only; /* hide what the host's other users cannot read */
		uint32_t needed_only; /* and what programs do not need of its /etc */
		uint32_t plain_files_only; /* guests can leave no privileged file on a bind mount */
		uint32_t makes_home; /* the first process's user gets its $HOME, if that is missing
				      */
		uint32_t is_callers_user; /* without root: the caller's files show as that user's */
		uint32_t root_is_image; /* it has notes: see store/note.h */
		uint32_t mortal_init, idle_init;
		uint32_t share_pids, share_ipc, share_uts; /* with this run's container; or 0 */
		uint32_t restored; /* enum restoration */
		uint64_t disk;
		struct limits_spec limits;
	} numbers;
};

/* What the warden takes off the front of MESSAGE_CREATE and MESSAGE_EXEC, after the id. */
struct run_spec {
	struct strv cgroup_folders;
	struct strv allow;
	struct run_numbers {
		uint64_t timeout, memory_limit;
		uint32_t slot;
		uint32_t relies_on; /* enum sandbox_feature, as bits */
		uint32_t network; /* enum run_network */
	} numbers;
};

/* What only a pod's first container can set up. */
enum sandbox_feature {
	FEATURE_AUDIT = 1 << 0,
	FEATURE_PROXY = 1 << 1,
	FEATURE_ASK = 1 << 2,
	FEATURE_SOCKETS = 1 << 3,
};

enum run_network {
	RUN_NETWORK_HOST,
	RUN_NETWORK_NAMESPACE, /* it is the message's last descriptor */
	RUN_NETWORK_NONE,
};

/* One line of `picket ps`. */
struct process_entry {
	int32_t pid, parent;
	uint32_t uid;
	int32_t inner_pid; /* in the sentry's pid namespace */
	char command[256];
};

void process_spec_code(struct codec *codec, struct process_spec *spec);
void container_spec_code(struct codec *codec, struct container_spec *spec);
void run_spec_code(struct codec *codec, struct run_spec *spec);
