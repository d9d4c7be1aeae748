/* Changes to an address space that go through the sentry. The host does the work, on arguments
 * that hold only flags which the sentry knows. */
#include "mm/mm.h"

#include "mm/follow.h"
#include "mm/source.h"
#include "vfs/file.h"
#include "vfs/inode.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#define MAP_PASSED_ON                                                               \
	(MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT | MAP_GROWSDOWN | MAP_LOCKED | \
	 MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK)

/* A library's plain and patched files keep a slot each, while the loader goes back and forth. */
enum {
	PLAIN_SLOT,
	PATCHED_SLOT
};

long mm_host_call(struct task *task, struct host_call call)
{
	return thread_host_calls(task->thread, &call, 1, NULL);
}

static long map_loan(struct task *task, uint64_t address, size_t length, int prot, int flags,
		     struct host_loan loan, int slot, int64_t offset)
{
	struct host_loan loans[HOST_SLOTS] = { { .fd = -1 }, { .fd = -1 }, { .fd = -1 } };
	bool shared = (flags & MAP_TYPE) != MAP_PRIVATE;
	unsigned host_flags = (flags & MAP_PASSED_ON) | (shared ? MAP_SHARED : MAP_PRIVATE) |
			      (loan.fd < 0 ? MAP_ANONYMOUS : 0);
	struct host_call call = {
		.number = SYS_mmap,
		.args = { address, length, prot & (PROT_READ | PROT_WRITE | PROT_EXEC), host_flags,
			  HOST_SLOT_FIRST + slot, loan.fd < 0 ? 0 : offset },
	};

	task->mm->has_shared |= shared;
	loans[slot] = loan;
	return thread_host_calls(task->thread, &call, 1, loan.fd < 0 ? NULL : loans);
}

long mm_map(struct task *task, uint64_t address, size_t length, int prot, int flags,
	    struct file *file, int64_t offset)
{
	if (!file)
		return map_loan(task, address, length, prot, flags, (struct host_loan){ .fd = -1 },
				PLAIN_SLOT, 0);

	AUTO(map_source_close) struct map_source plain = { 0 };
	struct map_source patched;
	bool shared = (flags & MAP_TYPE) != MAP_PRIVATE;
	long result = map_source_open(&plain, task, file, offset, length, prot, shared);

	if (result < 0)
		return result;

	bool use_patched = map_source_patched(task->mm, &patched, &plain, offset, length, prot);
	const struct map_source *source = use_patched ? &patched : &plain;

	/* A sibling may fork while the host maps it, or prune it before that. So it is noted twice.
	 */
	if (!source->anonymous && mm_note_source(task->mm, source) < 0)
		return -ENOMEM;
	result = map_loan(task, address, length, prot, flags, source->loan,
			  use_patched ? PATCHED_SLOT : PLAIN_SLOT, offset);
	if (result >= 0 && !source->anonymous)
		mm_note_source(task->mm, source);
	/* The file was copied up meanwhile, when there was no mapping yet to replace. */
	if (source->of_lower && !file->inode->lower_is_mapped)
		mm_copies_made++;
	mm_prune_when_due(task);
	return result;
}

int mm_unmap(struct task *task, uint64_t address, size_t length)
{
	return (int)mm_host_call(
		task, (struct host_call){ .number = SYS_munmap, .args = { address, length } });
}

/* The host's own break follows the stub, at a place that a restored process could not get back. */
uint64_t mm_set_break(struct task *task, uint64_t wanted)
{
	MUTEX_GUARD(&task->mm->changing);
	struct mm_layout *layout = &task->mm->layout;
	uint64_t old_end = align_up(layout->brk, PAGE_SIZE);
	uint64_t new_end = align_up(wanted, PAGE_SIZE);
	long result = 0;

	if (wanted < layout->start_brk || wanted > UADDR_LIMIT)
		return layout->brk;
	if (new_end > old_end)
		result = mm_map(task, old_end, new_end - old_end, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_FIXED_NOREPLACE, NULL, 0);
	else if (new_end < old_end)
		result = mm_unmap(task, new_end, old_end - new_end);
	if (result >= 0)
		layout->brk = wanted;
	return layout->brk;
}
