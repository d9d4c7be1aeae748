/* A guest's address space.
 *
 * The host keeps the mappings, and most changes to them go by the direct lane unseen, so its
 * /proc/PID/maps is the only truth about them. The sentry adds what the host cannot know: which
 * guest file a mapped host file stands for, and where exec put things. */
#pragma once

#include "base/mutex.h"
#include "kernel/task.h"

struct dentry;
struct file;
struct inode;
struct mount;

enum {
	MM_AUXV_WORDS = 48
};

/* Where exec put things. */
struct mm_layout {
	uint64_t start_code, end_code, start_data, end_data;
	uint64_t start_brk, brk, start_stack;
	uint64_t arg_start, arg_end, env_start, env_end;
	uint64_t auxv[MM_AUXV_WORDS];
};

struct mm {
	unsigned references;
	uint64_t serial; /* no other has had it, and it is not 0 */
	/* Held while the host's mappings and the sentry's notes of them (the break, and `imaged`)
	 * are being changed, or copied for a child. */
	struct mutex changing;
	struct mm_layout layout;
	struct file *exe;
	struct hash files; /* of struct mm_file: all that are mapped, and some that were */
	size_t prune_at;
	bool has_shared; /* some mapping is or was MAP_SHARED */
	bool watched; /* see mm_watch() */
	bool awaits_patches; /* see mm_patch_when_due() */
	uint64_t patch_edition; /* these two are mm/hot_sites.c's */
	bool stays_unpatched;
	uint64_t copies_followed; /* see mm/follow.h */
	struct buffer imaged; /* see mm/image.h */
};

/* A guest file that has been mapped. */
struct mm_file {
	struct hash_link link;
	uint64_t host_device, host_inode;
	struct mount *mount; /* these three are NULL where the guest file has none */
	struct dentry *dentry;
	struct inode *inode;
	unsigned flags; /* the access mode of the widest open file that was mapped */
	bool patched; /* the host file is a patched copy of its text */
	bool of_lower; /* shared, and the host file is the one below an overlay */
	bool device_varies; /* the host file is on a disk, not a memfd */
	bool seen;
};

struct mm *mm_new(void);
struct mm *mm_copy(const struct mm *mm);
/* Adds to a copy the files that have been mapped since it was made. Returns 0 or -ENOMEM. */
int mm_catch_up(struct mm *copy, const struct mm *mm);
struct mm *mm_get(struct mm *mm);
void mm_put(struct mm *mm);

/* Whether the file is mapped, or was when the sentry last looked. */
bool mm_has_inode(const struct mm *mm, const struct inode *inode);

/* From now on, every call of every task that shares the memory reaches the dispatcher, and so do
 * those of their children. Private futexes are then the sentry's. It is for a filter, a scope or a
 * tracer that must see the calls of the direct lane; it is slow, and cannot be undone. */
void mm_watch(struct task *task);

/* For each call of a task whose memory `awaits_patches`, before it is served. */
SUSPENDS void mm_patch_when_due(struct task *task);

/* The same, due or not, for a task that is about to start a thread. */
SUSPENDS void mm_patch_now(struct task *task);

enum region_detail {
	REGION_HAS_OWN_PAGES = 1 << 0, /* private ones, which no file holds */
	REGION_MAY_WRITE = 1 << 1,
	REGION_GROWS_DOWN = 1 << 2,
	REGION_NOT_FORKED = 1 << 3,
	REGION_WIPED_ON_FORK = 1 << 4,
	REGION_SHARES_PAGES = 1 << 5, /* written ones, with a parent or a child perhaps */
};

/* One line of the host's maps. */
struct mm_region {
	uint64_t start, end, offset;
	int prot;
	bool shared;
	uint64_t host_device, host_inode; /* 0 for private anonymous memory */
	const struct mm_file *file; /* or NULL */
	bool imaged; /* it passes for anonymous, and is mapped from a snapshot */
	unsigned details; /* enum region_detail, where they were asked for */
	const char *label; /* "[heap]", "[stack]", "[vdso]" and the like, or "" */
};

/* Visits the regions in order, until `visit` returns other than 0; returns that. */
int mm_for_each_region(struct task *task, int (*visit)(const struct mm_region *, void *context),
		       void *context);

/* The same, with the pieces that patches have cut a program's text into as one region again. */
int mm_for_each_shown_region(struct task *task,
			     int (*visit)(const struct mm_region *, void *context), void *context);

/* The same as the first with `details`, which the host is much slower to give. */
int mm_for_each_region_in_detail(struct task *task,
				 int (*visit)(const struct mm_region *, void *context),
				 void *context);

/* The region that holds `address`, or -EFAULT. */
int mm_find_region(struct task *task, uint64_t address, struct mm_region *region);

/* mmap(), with `file` NULL for MAP_ANONYMOUS. For the task's own fiber; suspends. */
SUSPENDS long mm_map(struct task *task, uint64_t address, size_t length, int prot, int flags,
		     struct file *file, int64_t offset);

/* Makes one memory call in the task's host process. */
SUSPENDS long mm_host_call(struct task *task, struct host_call call);

/* brk(). */
SUSPENDS uint64_t mm_set_break(struct task *task, uint64_t wanted);

SUSPENDS int mm_unmap(struct task *task, uint64_t address, size_t length);
