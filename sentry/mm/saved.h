/* An address space in a snapshot: its regions, and the pages of each that no file holds. */
#pragma once

#include "kernel/snapshot_stream.h"
#include "mm/mm.h"
#include "vfs/path.h"

enum saved_kind {
	SAVED_ANONYMOUS,
	SAVED_FILE, /* a guest's; its path and its stamp follow the region */
	SAVED_MEMFD, /* shared; `index` is its place among the snapshot's memfds */
	SAVED_SHARED, /* shared and anonymous; regions with the same `index` share */
	SAVED_VDSO, /* the host's own code or data, to be moved here */
	SAVED_KINDS,
};

/* Each is followed by a list of struct snapshot_extent. */
struct saved_region {
	uint64_t start, end, offset, index;
	uint32_t kind, prot, details, shared;
};

/* A reference to an address space, without its contents. */
void snapshot_mm(struct snapshot *snapshot, struct mm **mm);

/* Saves the contents of the task's memory. Call it when every memfd has been visited.
 * `shared` starts empty, and must be the same buffer for each address space. */
void mm_save(struct snapshot *snapshot, struct task *task, struct buffer *shared);

/* Reads what mm_save() wrote. The plan is NULL only after a failure. */
struct mm_plan *mm_plan_load(struct snapshot *snapshot, struct buffer *shared);

/* Carries the plan out in a process that thread_exec() has just emptied, and frees it. */
SUSPENDS void mm_restore(struct snapshot *snapshot, struct task *task, struct mm_plan *plan);

/* After the last mm_restore(). */
void mm_shared_close(struct buffer *shared);

static inline bool saved_region_writes_file(const struct saved_region *saved)
{
	return saved->shared && (saved->details & REGION_MAY_WRITE);
}
