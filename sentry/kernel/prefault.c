#include "kernel/prefault.h"

#include "base/suspend.h"
#include "kernel/container.h"

#include <sys/mman.h>
#include <sys/syscall.h>

enum {
	RECENT_PROCESSES = 32
};

void uio_prefault(const struct uio *uio, size_t size)
{
	/* A buffer that is read into again and again needs it once. */
	static struct filled {
		pid_t host_pid;
		uint64_t start, end;
	} recent[RECENT_PROCESSES];
	struct task *task = uio->task;
	uint64_t address = (uintptr_t)uio->first.iov_base;

	size = MIN(size, MIN(uio->left, uio->first.iov_len));
	if (!task || task != task_current())
		return;
	might_suspend();
	if (size <= PAGE_SIZE || !task_container(task)->limits.memory)
		return;

	pid_t host_pid = thread_host_pid(task->thread);
	struct filled *last = &recent[host_pid % RECENT_PROCESSES];
	uint64_t start = align_down(address, PAGE_SIZE);
	if (host_pid == last->host_pid && start >= last->start && address + size <= last->end)
		return;
	last->host_pid = host_pid;
	last->start = start;
	last->end = address + size;
	thread_host_calls(task->thread,
			  &(struct host_call){
				  .number = SYS_madvise,
				  .args = { start, address + size - start, MADV_POPULATE_WRITE } },
			  1, NULL);
}
