/* tmpfs, files in memory; and the overlay, which is a tmpfs that starts as a view of a host tree.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct dentry;
struct file;
struct task;

/* Room that several file systems may share: --disk. Data and metadata both count. */
struct tmpfs_quota {
	uint64_t limit;
	uint64_t used;
	uint64_t used_by_names; /* part of `used`; whiteouts may take it past the limit */
	int store; /* a folder of the host that has the same limit; or 0, to use the common one */
};

struct tmpfs_options {
	uint64_t size; /* in bytes; never 0 unless there is a `quota` */
	uint64_t inodes; /* 0 for the default */
	struct tmpfs_quota *quota; /* used in place of `size` if set; must outlive every file */
	int store; /* as in a quota, for `size`. The file system takes it. */
	mode_t mode; /* of the root; an overlay takes these three from the host's */
	uid_t uid;
	gid_t gid;
};

/* Applies mount data such as "size=64m,mode=755" to *options. Sizes in percent are of `memory`.
 * Passes over what tmpfs has no use for; gives -EINVAL for a malformed value. */
int tmpfs_parse_options(const char *data, uint64_t memory, struct tmpfs_options *options);

/* Both store the root of a new file system, for mount_attach(). The overlay takes a reference of
 * its own to `lower`, a directory or a file of any file system, and never writes to it. One over
 * what mount_lookup() finds at a target is what "tmpcopyup" asks for. */
int tmpfs_new(const struct tmpfs_options *options, struct dentry **root);
int overlay_new(struct dentry *lower, const struct tmpfs_options *options, struct dentry **root);

/* memfd_create(2); MFD_CLOEXEC is the caller's to honour. */
int memfd_new(struct task *task, const char *name, unsigned flags, struct file **made);

/* One that has `size` zeroes, as the memory behind a System V segment. */
int memfd_new_sized(struct task *task, const char *name, int64_t size, struct file **made);

/* Says how much memory the sentry lives on. All files in memory together get two thirds of it. */
void tmpfs_set_memory(uint64_t bytes);

/* Bounds what write() and fallocate() may put in all memfds together. At first nothing does. */
void memfd_set_limit(uint64_t bytes);

/* F_ADD_SEALS and F_GET_SEALS, for any file. */
long memfd_fcntl(struct file *file, int command, unsigned seals);
