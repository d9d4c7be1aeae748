/* procfs: the sandbox as its guests see it, and nothing of the host. */
#pragma once

#include "kernel/task.h"

struct dentry;
struct file;

/* Stores the root of a procfs that lists this pid space, for mount_attach(). `data` may have
 * the options hidepid, gid and subset. */
int procfs_new(struct pid_space *pids, const char *data, struct dentry **root);

/* Gives the texts of /proc/PID/uid_map and gid_map, for the sandbox's one user namespace. An empty
 * one changes nothing: at first each id maps to itself. Returns 0 or -ENOMEM. */
int procfs_set_id_maps(const char *users, const char *groups);

/* Writes a setting such as "kernel.shmmax" in the task's container, whatever its credentials.
 * Returns 0, -ENOENT for an unknown key, -EACCES for a fixed one, or -EINVAL. */
int sysctl_set(struct task *task, const char *key, const char *value);

/* Borrows the pid of an open /proc/PID. Returns 0, -EBADF for any other file, or -ESRCH. */
int proc_directory_pid(const struct file *file, struct pid **pid);

/* The CLONE_NEW* flag of an open /proc/PID/ns/NAME, or 0 for any other file. */
unsigned proc_namespace_type(const struct file *file);
