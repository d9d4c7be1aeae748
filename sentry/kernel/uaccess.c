#include "kernel/uaccess.h"

#include "platform/platform.h"

#include <fcntl.h>
#include <string.h>

#define KEPT_COPIES_MAX (512 * KIB)

/* The host puts no stack below this. */
#define STACK_AREA 0x7f0000000000

/* A first read this long takes in most names whole, and is no dearer than a shorter one. */
enum {
	FIRST_STRING_READ = 256
};

struct kept_copy {
	uint64_t address;
	uint32_t size;
	uint32_t written;
};

static ssize_t transfer(pid_t tid, bool write, const struct iovec *local, size_t local_count,
			const struct iovec *remote, size_t remote_count)
{
	return write ? process_vm_writev(tid, local, local_count, remote, remote_count, 0)
		     : process_vm_readv(tid, local, local_count, remote, remote_count, 0);
}

static size_t total_size(const struct iovec *parts, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += parts[i].iov_len;
	return size;
}

static uaddr_t address_at(const struct iovec *parts, size_t offset)
{
	for (; offset >= parts->iov_len; parts++)
		offset -= parts->iov_len;
	return uaddr((uintptr_t)parts->iov_base + offset);
}

/* Returns whether the call's lane could take all of it. */
static bool copy_carried(struct task *task, bool write, const struct iovec *local, uint64_t address,
			 size_t size)
{
	for (size_t part; size; size -= part, address += part, local++) {
		part = MIN(size, local->iov_len);
		if (part && thread_copy_carried(task->thread, write, local->iov_base, address,
						part) != part)
			return false;
	}
	return true;
}

/* A buffer may lie in stack that the guest has not touched yet. process_vm_readv() will not grow a
 * stack to reach it, but a read of /proc/PID/mem does. */
ssize_t guest_transfer(struct task *task, bool write, const struct iovec *local, size_t local_count,
		       const struct iovec *remote, size_t remote_count)
{
	if (!task->thread)
		return -EFAULT;

	size_t wanted = MIN(total_size(local, local_count), total_size(remote, remote_count));

	if (remote_count == 1 &&
	    copy_carried(task, write, local, (uintptr_t)remote->iov_base, wanted))
		return (ssize_t)wanted;
	for (size_t i = 0; i < remote_count; i++)
		thread_settle(task->thread, write, (uintptr_t)remote[i].iov_base,
			      remote[i].iov_len);

	pid_t tid = thread_host_tid(task->thread);
	ssize_t done = wanted ? transfer(tid, write, local, local_count, remote, remote_count) : 0;
	char byte;

	if (done != (ssize_t)wanted) {
		uaddr_t fault = address_at(remote, MAX(done, 0));

		if (fault.value > STACK_AREA && guest_force(task, false, &byte, fault, 1) > 0)
			done = transfer(tid, write, local, local_count, remote, remote_count);
	}
	return done < 0 ? -EFAULT : done;
}

ssize_t guest_force(struct task *task, bool write, void *local, uaddr_t address, size_t size)
{
	if (!task->thread || address.value >= UADDR_LIMIT)
		return -EIO;

	AUTO(close)
	int memory = platform_open_proc(thread_host_tid(task->thread), "mem",
					write ? O_WRONLY : O_RDONLY);
	ssize_t done = write ? pwrite(memory, local, size, (off_t)address.value)
			     : pread(memory, local, size, (off_t)address.value);
	return done < 0 ? -EIO : done;
}

static ssize_t transfer_one(struct task *task, bool write, void *local, uaddr_t address,
			    size_t size)
{
	return guest_transfer(task, write, &(struct iovec){ local, size }, 1,
			      &(struct iovec){ (void *)address.value, size }, 1);
}

void guest_copy_keep(struct task *task, uaddr_t address, bool written, const void *bytes,
		     size_t size)
{
	size_t room = sizeof(struct kept_copy) + align_up(size, sizeof(struct kept_copy));

	if (!task->keep_copies || room > KEPT_COPIES_MAX - task->copies.size)
		return;

	struct kept_copy *copy = buffer_reserve(&task->copies, room);
	if (!copy)
		return;
	*copy = (struct kept_copy){ address.value, size, written };
	if (size)
		memcpy(copy + 1, bytes, size);
	buffer_commit(&task->copies, room);
}

const void *guest_copy_find(struct task *task, uaddr_t address, bool written, size_t *size)
{
	const void *found = NULL;

	for (size_t at = 0; at < task->copies.size && (written || !found);) {
		const struct kept_copy *copy = (const void *)(task->copies.data + at);

		if (copy->address == address.value && copy->written == written) {
			found = copy + 1;
			*size = copy->size;
		}
		at += sizeof(*copy) + align_up(copy->size, sizeof(*copy));
	}
	return found;
}

int copy_from_guest(struct task *task, void *to, uaddr_t from, size_t size)
{
	if (transfer_one(task, false, to, from, size) != (ssize_t)size)
		return -EFAULT;
	guest_copy_keep(task, from, false, to, size);
	return 0;
}

int copy_to_guest(struct task *task, uaddr_t to, const void *from, size_t size)
{
	if (transfer_one(task, true, (void *)from, to, size) != (ssize_t)size)
		return -EFAULT;
	guest_copy_keep(task, to, true, from, size);
	return 0;
}

long copy_string_from_guest(struct task *task, char *to, uaddr_t from, size_t capacity)
{
	for (size_t done = 0; done < capacity;) {
		uaddr_t next = uaddr_add(from, done);
		size_t size = MIN(capacity - done, PAGE_SIZE - next.value % PAGE_SIZE);

		size_t carried = !done && task->thread ? thread_copy_carried(task->thread, false,
									     to, from.value, size)
						       : 0;

		if (!done)
			size = carried ? carried : MIN(size, FIRST_STRING_READ);
		if (!carried && transfer_one(task, false, to + done, next, size) != (ssize_t)size)
			return -EFAULT;

		const char *end = memchr(to + done, '\0', size);
		if (end) {
			guest_copy_keep(task, from, false, to, end + 1 - to);
			return end - to;
		}
		done += size;
	}
	return -ENAMETOOLONG;
}

int copy_struct_from_guest(struct task *task, void *to, size_t known, uaddr_t from, size_t size)
{
	char whole[PAGE_SIZE];

	if (size > sizeof(whole))
		return -E2BIG;
	if (copy_from_guest(task, whole, from, size) < 0)
		return -EFAULT;
	for (size_t i = known; i < size; i++)
		if (whole[i])
			return -E2BIG;
	memset(to, 0, known);
	memcpy(to, whole, MIN(size, known));
	return 0;
}

int copy_timespec_from_guest(struct task *task, int64_t *ns, uaddr_t from)
{
	struct timespec time;

	if (copy_from_guest(task, &time, from, sizeof(time)) < 0)
		return -EFAULT;
	if (time.tv_sec < 0 || time.tv_nsec < 0 || time.tv_nsec >= NS_PER_SECOND)
		return -EINVAL;
	*ns = ns_from_timespec(time);
	return 0;
}

int copy_timespec_to_guest(struct task *task, uaddr_t to, int64_t ns)
{
	struct timespec time = ns_to_timespec(ns);

	return copy_to_guest(task, to, &time, sizeof(time));
}
