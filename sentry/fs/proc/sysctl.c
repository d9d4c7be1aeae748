/* /proc/sys. What a namespace would own on Linux can be set; the rest states facts about the
 * sentry or the host, and is read-only. */
#include "fs/proc/node.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "fs/pipe/pipe.h"
#include "fs/proc/proc.h"
#include "ipc/aio.h"
#include "ipc/space.h"
#include "kernel/machine.h"
#include "net/proc.h"
#include "platform/native.h"
#include "vfs/fdtable.h"
#include "vfs/inotify.h"
#include "vfs/lease.h"

#define SEM_LIMIT_COUNT (IPC_SEMMNI - IPC_SEMMSL + 1)

static int show_number(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	buffer_printf(out, "%ld\n", node->entry->arg);
	return 0;
}

static int show_hosts(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	long value = machine_setting(node->entry->arg);

	if (value < 0)
		return (int)value;
	buffer_printf(out, "%ld\n", value);
	return 0;
}

static char *name_of(const struct synth_node *node, const struct task *task)
{
	return (char *)task_container(task)->uts + node->entry->arg;
}

static int show_name(const struct synth_node *node, struct task *task, struct buffer *out)
{
	buffer_printf(out, "%s\n", name_of(node, task));
	return 0;
}

static int store_name(const struct synth_node *node, struct task *task, const char *text,
		      size_t length UNUSED)
{
	char *name = name_of(node, task);

	memset(name, 0, UTS_NAME_SIZE);
	memcpy(name, text, MIN(strcspn(text, "\n"), UTS_NAME_SIZE - 1));
	return 0;
}

static int ipc_limit_count(const struct synth_node *node)
{
	return node->entry->arg == IPC_SEMMSL ? SEM_LIMIT_COUNT : 1;
}

static int show_ipc_limit(const struct synth_node *node, struct task *task, struct buffer *out)
{
	const uint64_t *limits = &task_container(task)->ipc->limits[node->entry->arg];

	for (int i = 0; i < ipc_limit_count(node); i++)
		buffer_printf(out, "%lu%c", limits[i], i + 1 < ipc_limit_count(node) ? '\t' : '\n');
	return 0;
}

static int store_ipc_limit(const struct synth_node *node, struct task *task, const char *text,
			   size_t length UNUSED)
{
	for (int i = 0; i < ipc_limit_count(node); i++) {
		char *end;

		text += strspn(text, " \t\n");
		if (*text == '\0' && i > 0)
			break;

		uint64_t value = strtoull(text, &end, 10);
		if (!isdigit((unsigned char)*text) || (*end && !isspace((unsigned char)*end)) ||
		    ipc_limit_set(task_container(task)->ipc, node->entry->arg + i, value) < 0)
			return -EINVAL;
		text = end;
	}
	return 0;
}

static int show_rmid_forced(const struct synth_node *node UNUSED, struct task *task,
			    struct buffer *out)
{
	buffer_printf(out, "%d\n", task_container(task)->ipc->removes_unused);
	return 0;
}

static int store_rmid_forced(const struct synth_node *node UNUSED, struct task *task,
			     const char *text, size_t length UNUSED)
{
	if ((*text != '0' && *text != '1') || text[1 + strspn(text + 1, " \t\n")])
		return -EINVAL;
	task_container(task)->ipc->removes_unused = *text == '1';
	return 0;
}

static int print_uuid(const uint8_t bytes[UUID_SIZE], struct buffer *out)
{
	static const char shape[] = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx\n";
	unsigned used = 0;

	for (const char *mark = shape; *mark; mark++) {
		if (*mark != 'x' && *mark != 'y') {
			buffer_add(out, mark, 1);
			continue;
		}

		unsigned digit = bytes[used / 2] >> (used % 2 * 4) & 0xf;
		buffer_add(out, *mark == 'x' ? &"0123456789abcdef"[digit] : &"89ab"[digit % 4], 1);
		used++;
	}
	return 0;
}

static int show_uuid(const struct synth_node *node UNUSED, struct task *task UNUSED,
		     struct buffer *out)
{
	uint8_t bytes[UUID_SIZE];

	return machine_random(bytes, sizeof(bytes)) ?: print_uuid(bytes, out);
}

static int show_boot_id(const struct synth_node *node UNUSED, struct task *task UNUSED,
			struct buffer *out)
{
	bool is_chosen = !memory_is_zero((const char *)machine_boot_id, UUID_SIZE);
	int result = is_chosen ? 0 : machine_random(machine_boot_id, UUID_SIZE);

	return result ?: print_uuid(machine_boot_id, out);
}

#define FACT(name, value)                                     \
	{                                                     \
		name, PROC_PUBLIC, value, .show = show_number \
	}
#define HOSTS(name, setting)                                   \
	{                                                      \
		name, PROC_PUBLIC, setting, .show = show_hosts \
	}
#define IPC_LIMIT(name, limit)                                                              \
	{                                                                                   \
		name, PROC_SETTING, limit, .show = show_ipc_limit, .store = store_ipc_limit \
	}
#define UTS_NAME(name)                                                               \
	{                                                                            \
#name, PROC_SETTING, offsetof(struct uts, name), .show = show_name,  \
								 .store = store_name \
	}

static const struct synth_entry random_entries[] = {
	{ "boot_id", PROC_PUBLIC, .show = show_boot_id },
	FACT("entropy_avail", 256),
	FACT("poolsize", 256),
	{ "uuid", PROC_PUBLIC, .show = show_uuid },
	{ 0 },
};

static const struct synth_entry kernel_entries[] = {
	{ "arch", PROC_PUBLIC, .text = NATIVE_MACHINE "\n" },
	FACT("cap_last_cap", CRED_CAP_LAST),
	{ "core_pattern", PROC_PUBLIC, .text = "core\n" },
	UTS_NAME(domainname),
	UTS_NAME(hostname),
	IPC_LIMIT("msgmax", IPC_MSGMAX),
	IPC_LIMIT("msgmnb", IPC_MSGMNB),
	IPC_LIMIT("msgmni", IPC_MSGMNI),
	FACT("ngroups_max", CRED_GROUPS_MAX),
	{ "osrelease", PROC_PUBLIC, .text = MACHINE_RELEASE "\n" },
	{ "ostype", PROC_PUBLIC, .text = MACHINE_SYSTEM "\n" },
	FACT("overflowgid", 65534),
	FACT("overflowuid", 65534),
	FACT("pid_max", PID_LIMIT),
	{ "random", PROC_DIRECTORY, .children = random_entries },
	HOSTS("randomize_va_space", MACHINE_RANDOMIZE_VA_SPACE),
	IPC_LIMIT("sem", IPC_SEMMSL),
	{ "shm_rmid_forced", PROC_SETTING, .show = show_rmid_forced, .store = store_rmid_forced },
	IPC_LIMIT("shmall", IPC_SHMALL),
	IPC_LIMIT("shmmax", IPC_SHMMAX),
	IPC_LIMIT("shmmni", IPC_SHMMNI),
	FACT("tainted", 0),
	FACT("threads-max", PID_LIMIT),
	{ "version", PROC_PUBLIC, .text = MACHINE_VERSION "\n" },
	{ 0 },
};

static const struct synth_entry mqueue_entries[] = {
	IPC_LIMIT("msg_default", IPC_QUEUE_MESSAGES_DEFAULT),
	IPC_LIMIT("msg_max", IPC_QUEUE_MESSAGES_MAX),
	IPC_LIMIT("msgsize_default", IPC_QUEUE_MESSAGE_SIZE_DEFAULT),
	IPC_LIMIT("msgsize_max", IPC_QUEUE_MESSAGE_SIZE_MAX),
	IPC_LIMIT("queues_max", IPC_QUEUES_MAX),
	{ 0 },
};

static const struct synth_entry inotify_entries[] = {
	FACT("max_queued_events", INOTIFY_EVENTS_MAX),
	FACT("max_user_instances", INOTIFY_INSTANCES_MAX),
	FACT("max_user_watches", INOTIFY_WATCHES_MAX),
	{ 0 },
};

static const struct synth_entry fs_entries[] = {
	FACT("aio-max-nr", AIO_EVENTS_MAX),
	FACT("file-max", LONG_MAX),
	{ "inotify", PROC_DIRECTORY, .children = inotify_entries },
	FACT("lease-break-time", LEASE_BREAK_SECONDS),
	FACT("leases-enable", 1),
	{ "mqueue", PROC_DIRECTORY, .children = mqueue_entries },
	FACT("nr_open", FDTABLE_MAX),
	FACT("pipe-max-size", PIPE_UNPRIVILEGED_MAX),
	FACT("pipe-user-pages-hard", 0),
	FACT("pipe-user-pages-soft", 0),
	FACT("protected_hardlinks", 1),
	FACT("suid_dumpable", 0),
	{ 0 },
};

static const struct synth_entry vm_entries[] = {
	HOSTS("max_map_count", MACHINE_MAX_MAP_COUNT),
	HOSTS("mmap_min_addr", MACHINE_MMAP_MIN_ADDR),
	HOSTS("overcommit_kbytes", MACHINE_OVERCOMMIT_KBYTES),
	HOSTS("overcommit_memory", MACHINE_OVERCOMMIT_MEMORY),
	HOSTS("overcommit_ratio", MACHINE_OVERCOMMIT_RATIO),
	HOSTS("swappiness", MACHINE_SWAPPINESS),
	{ 0 },
};

const struct synth_entry proc_sysctl_entries[] = {
	{ "fs", PROC_DIRECTORY, .children = fs_entries },
	{ "kernel", PROC_DIRECTORY, .children = kernel_entries },
	{ "net", PROC_DIRECTORY, .children = net_sysctl_entries },
	{ "vm", PROC_DIRECTORY, .children = vm_entries },
	{ 0 },
};

static int descend(struct synth_node *node, struct task *task, const char *name)
{
	const struct synth_node dir = *node;

	for (node->entry = dir.entry->children; node->entry && node->entry->name; node->entry++)
		if (strcmp(node->entry->name, name) == 0)
			return 0;
	return dir.entry->lookup ? dir.entry->lookup(&dir, task, name, node) : -ENOENT;
}

int sysctl_set(struct task *task, const char *key, const char *value)
{
	static const struct synth_entry top = { "sys", PROC_DIRECTORY,
						.children = proc_sysctl_entries };
	struct synth_node node = { .entry = &top };

	AUTO(free) char *names = strdup(key);
	if (!names)
		return -ENOMEM;
	for (char *rest = names; rest;)
		if (descend(&node, task, strsep(&rest, "./")) < 0)
			return -ENOENT;
	return node.entry->store ? node.entry->store(&node, task, value, strlen(value)) : -EACCES;
}
