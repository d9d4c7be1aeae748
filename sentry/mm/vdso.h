/* The vDSO of a restored process.
 *
 * The C library has noted where the vDSO's functions are. If this host's vDSO is the one that was
 * saved, it moves to that place. After a kernel update it is another, and goes to some free place.
 * A copy of the old one is then put back, in which each function begins with a jump to its
 * successor. That copy is ordinary memory, so it survives the next checkpoint and the next update.
 *
 * The old one's data, in which the kernel kept the time, comes back as zeroes. They tell old code
 * that is still on its way, under a signal handler, to ask by a system call. */
#pragma once

#include "kernel/snapshot.h"
#include "mm/mm.h"

enum {
	VDSO_PARTS_MAX = 4
};

/* The mappings of its data and its code, in order. */
struct vdso_layout {
	struct mm_region parts[VDSO_PARTS_MAX];
	size_t count;
};

bool region_is_vdso(const struct mm_region *region);

/* Saves or loads the host's vDSO. Returns false if it differs from the saved one, and the snapshot
 * is too old to say where that one's functions were. */
bool vdso_snapshot(struct snapshot *snapshot);

/* Replaces `fresh`, the vDSO of a process that has no other memory yet, with one that works for
 * code that knew `saved`. `vacant` is an address around which the process will have nothing. */
SUSPENDS void vdso_restore(struct snapshot *snapshot, struct task *task,
			   const struct vdso_layout *fresh, const struct vdso_layout *saved,
			   uint64_t vacant);
