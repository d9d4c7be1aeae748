/* What the parts of procfs share.
 *
 * A node's context is its struct procfs. Below /proc/PID its id is a task's number, and its
 * subid a descriptor. Whatever describes the machine, the names or the IPC objects describes those
 * of the reader's container, as on Linux. */
#pragma once

#include <sys/stat.h>

#include "kernel/container.h"
#include "kernel/task.h"
#include "vfs/synth.h"

#define PROC_PUBLIC (S_IFREG | 0444)
#define PROC_PRIVATE (S_IFREG | 0400)
#define PROC_SETTING (S_IFREG | 0644)
#define PROC_DIRECTORY (S_IFDIR | 0555)
#define PROC_LINK (S_IFLNK | 0777)

/* The values of the mount option hidepid. */
enum proc_hiding {
	PROC_HIDE_OFF = 0,
	PROC_HIDE_NO_ACCESS = 1,
	PROC_HIDE_INVISIBLE = 2,
	PROC_HIDE_PTRACEABLE = 4,
};

/* One mount. */
struct procfs {
	struct pid_space *pids;
	enum proc_hiding hiding;
	gid_t exempt_group;
	bool pids_only;
};

static inline struct pid_space *proc_pids(const struct synth_node *node)
{
	return ((const struct procfs *)node->context)->pids;
}

/* The `permit` of a task's directory, which applies hidepid. */
int proc_permit_unhidden(const struct synth_node *node, struct task *task, unsigned mask);

/* The task that a node below /proc/PID describes, perhaps a dead leader; or NULL. */
struct task *proc_task(const struct synth_node *node);

/* Finds a task that still has the node's memory, descriptors and root. With a `viewer`, checks
 * that it may inspect them. Returns 0, -ENOENT or -EACCES. */
int proc_live_task(const struct synth_node *node, const struct task *viewer, struct task **task);

/* A `stat` that gives a node to its task's user, or to root if the task may hold the secrets of
 * a higher privilege. */
int proc_stat_owner(const struct synth_node *node, struct inode_attr *attr);

/* A `permit` for files that only a task's peers may open. */
int proc_permit_inspector(const struct synth_node *node, struct task *task, unsigned mask);

/* The number that a name spells in the one right way, or -ENOENT. */
long proc_parse_name(const char *name);
int proc_list_number(struct synth_listing *listing, long number, mode_t mode);

/* A written number, with any white space around it. Returns 0 or -EINVAL. */
int proc_parse_number(const char *text, long low, long high, long *number);

/* Appends the name of a path as `viewer` sees it. */
int proc_print_path(const struct path *path, const struct task *viewer, struct buffer *out);

typedef int proc_show_fn(const struct synth_node *node, struct task *task, struct buffer *out);

/* These take an `enum usage_extent` from the entry's `arg`. */
proc_show_fn proc_show_stat, proc_show_io;
proc_show_fn proc_show_status, proc_show_statm, proc_show_limits, proc_show_schedstat;
proc_show_fn proc_show_cmdline, proc_show_environ, proc_show_auxv;
proc_show_fn proc_show_maps, proc_show_smaps, proc_show_smaps_rollup;
proc_show_fn proc_show_config, proc_show_id_map;
int proc_open_mem(const struct synth_node *node, struct task *task, struct file *file);

/* The `lookup` and `list` of the directories whose entries come and go. */
typedef int proc_lookup_fn(const struct synth_node *dir, struct task *task, const char *name,
			   struct synth_node *child);
typedef int proc_list_fn(const struct synth_node *dir, struct task *task,
			 struct synth_listing *listing);

proc_lookup_fn proc_lookup_fd, proc_lookup_fdinfo;
proc_list_fn proc_list_fd;
int proc_permit_fd(const struct synth_node *node, struct task *task, unsigned mask);

extern const struct synth_entry proc_process_directory;
extern const struct synth_entry proc_machine_entries[];
extern const struct synth_entry proc_sysctl_entries[];
extern const struct synth_entry proc_namespace_entries[];
