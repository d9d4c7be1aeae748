/* The calls on the address space. Most of them come here only when the direct lane is closed. */
#include "syscall/handlers.h"

#include "kernel/barrier.h"
#include "kernel/uaccess.h"
#include "mm/image.h"
#include "mm/mm.h"
#include "platform/pagemap.h"
#include "platform/platform.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/mount.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>

#define MAP_KNOWN                                                                                \
	(MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS | MAP_DENYWRITE | MAP_EXECUTABLE | MAP_GROWSDOWN | \
	 MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK | MAP_HUGETLB |    \
	 MAP_32BIT | MAP_FIXED_NOREPLACE)

enum {
	PAGES_PER_READ = 512
};

static long pass_on(struct task *task, int number, uint64_t addr, size_t len, uint64_t third)
{
	return mm_host_call(task,
			    (struct host_call){ .number = number, .args = { addr, len, third } });
}

long sys_brk(struct task *task, uint64_t addr)
{
	return (long)mm_set_break(task, addr);
}

long sys_mmap(struct task *task, uint64_t addr, size_t len, uint64_t prot, uint64_t flags, int fd,
	      int64_t offset)
{
	AUTO(file_put)
	struct file *file = flags & MAP_ANONYMOUS ? NULL : fdtable_get(task->fds, fd);
	unsigned type = flags & MAP_TYPE;

	if (offset % (int64_t)PAGE_SIZE)
		return -EINVAL;
	if (!file && !(flags & MAP_ANONYMOUS))
		return -EBADF;
	if (!len ||
	    (type != MAP_SHARED && type != MAP_PRIVATE && (type != MAP_SHARED_VALIDATE || !file)))
		return -EINVAL;
	if (flags & MAP_HUGETLB)
		return file ? -EINVAL : -ENOMEM;
	if (type == MAP_SHARED_VALIDATE && (flags & ~(uint64_t)MAP_KNOWN))
		return -EOPNOTSUPP;
	if (len > UADDR_LIMIT)
		return -ENOMEM;
	if (file && (offset < 0 || len > (uint64_t)(INT64_MAX - offset)))
		return -EOVERFLOW;
	if (file && (prot & PROT_EXEC) && file->mount && (file->mount->flags & MOUNT_NOEXEC))
		return -EPERM;
	return mm_map(task, addr, len, (int)prot, (int)flags, file, offset);
}

long sys_munmap(struct task *task, uint64_t addr, size_t len)
{
	return mm_unmap(task, addr, len);
}

long sys_mprotect(struct task *task, uint64_t addr, size_t len, uint64_t prot)
{
	return pass_on(task, SYS_mprotect, addr, len, prot);
}

long sys_mremap(struct task *task, uint64_t addr, size_t old_len, size_t new_len, uint64_t flags,
		uint64_t new_addr)
{
	return image_remap(task, (struct image_remap){ addr, old_len, new_len, flags, new_addr });
}

/* An asynchronous msync() does nothing but check that its range is mapped. */
static long check_mapped(struct task *task, uint64_t addr, size_t len)
{
	return pass_on(task, SYS_msync, addr, len, MS_ASYNC);
}

long sys_madvise(struct task *task, uint64_t addr, size_t len, int advice)
{
	long result;

	if (addr % PAGE_SIZE || len > UINT64_MAX - PAGE_SIZE - addr)
		return -EINVAL;
	switch (advice) {
	case MADV_DONTNEED:
	case MADV_FREE:
		result = image_discard(task, addr, len);
		return result < 0 ? result : pass_on(task, SYS_madvise, addr, len, advice);
	case MADV_WIPEONFORK:
		result = image_detach(task, addr, len);
		return result < 0 ? result : pass_on(task, SYS_madvise, addr, len, advice);
	case MADV_HUGEPAGE:
	case MADV_NOHUGEPAGE:
	case MADV_DONTFORK:
	case MADV_DOFORK:
	case MADV_KEEPONFORK:
	case MADV_REMOVE:
	case MADV_POPULATE_WRITE:
		return pass_on(task, SYS_madvise, addr, len, advice);
	case MADV_NORMAL:
	case MADV_RANDOM:
	case MADV_SEQUENTIAL:
	case MADV_WILLNEED:
	case MADV_COLD:
	case MADV_PAGEOUT:
	case MADV_DONTDUMP:
	case MADV_DODUMP:
		return check_mapped(task, addr, len);
	default:
		audit_unsupported(task);
		return -EINVAL;
	}
}

long sys_msync(struct task *task, uint64_t addr, size_t len, unsigned flags)
{
	return pass_on(task, SYS_msync, addr, len, flags);
}

/* The host's own answer would tell of its page cache, and so of other sandboxes. */
long sys_mincore(struct task *task, uint64_t addr, size_t len, uaddr_t vec)
{
	if (addr % PAGE_SIZE)
		return -EINVAL;

	long result = len > UADDR_LIMIT ? -ENOMEM : check_mapped(task, addr, len);
	if (result < 0)
		return result;

	AUTO(close)
	int pagemap = platform_open_proc(thread_host_tid(task->thread), "pagemap", O_RDONLY);
	size_t pages = align_up(len, PAGE_SIZE) / PAGE_SIZE;

	for (size_t done = 0; done < pages && !task->killed; done += PAGES_PER_READ) {
		uint64_t entries[PAGES_PER_READ];
		unsigned char present[PAGES_PER_READ];
		size_t count = MIN(pages - done, PAGES_PER_READ);

		if (pread(pagemap, entries, count * sizeof(*entries),
			  (off_t)((addr / PAGE_SIZE + done) * sizeof(*entries))) !=
		    (ssize_t)(count * sizeof(*entries)))
			return -EAGAIN;
		for (size_t i = 0; i < count; i++)
			present[i] = (entries[i] & PAGE_PRESENT) != 0;
		if (copy_to_guest(task, uaddr_add(vec, done), present, count) < 0)
			return -EFAULT;
		fiber_give_way();
	}
	return 0;
}

long sys_mlock2(struct task *task, uint64_t addr, size_t len, unsigned flags)
{
	return pass_on(task, SYS_mlock2, addr, len, flags);
}

long sys_mlock(struct task *task, uint64_t addr, size_t len)
{
	return sys_mlock2(task, addr, len, 0);
}

long sys_munlock(struct task *task, uint64_t addr, size_t len)
{
	return pass_on(task, SYS_munlock, addr, len, 0);
}

long sys_mlockall(struct task *task, unsigned flags)
{
	if (!(flags & (MCL_CURRENT | MCL_FUTURE)) ||
	    (flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)))
		return -EINVAL;
	/* A guest with the capability would count on having no limit, and fail at some later
	 * allocation: the host still holds it to one. */
	if ((flags & MCL_FUTURE) && cred_capable(task->cred, CAP_IPC_LOCK) &&
	    task_rlimit(task, RLIMIT_MEMLOCK) != RLIM_INFINITY) {
		audit_unsupported(task);
		return -EPERM;
	}
	return pass_on(task, SYS_mlockall, flags, 0, 0);
}

long sys_munlockall(struct task *task)
{
	return pass_on(task, SYS_munlockall, 0, 0, 0);
}

long sys_membarrier(struct task *task, int command, unsigned flags, int cpu UNUSED)
{
	if (flags)
		return -EINVAL;

	switch (command) {
	case MEMBARRIER_CMD_QUERY:
		return MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_PRIVATE_EXPEDITED |
		       MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED;
	case MEMBARRIER_CMD_GLOBAL:
		return barrier_impose(task, NULL);
	case MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED:
		task->process->uses_barriers = true;
		return 0;
	case MEMBARRIER_CMD_PRIVATE_EXPEDITED:
		return task->process->uses_barriers ? barrier_impose(task, task->mm) : -EPERM;
	default:
		audit_unsupported(task);
		return -EINVAL;
	}
}
