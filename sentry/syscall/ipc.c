/* System V IPC and POSIX message queues. */
#include "syscall/handlers.h"

#include <fcntl.h>

#include "fs/tmpfs/tmpfs.h"
#include "ipc/mqueue.h"
#include "ipc/sysv.h"
#include "kernel/guest_clock.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "net/netlink/netlink.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

long sys_msgget(struct task *task, int key, int flags)
{
	return msg_get(task, key, flags);
}

long sys_msgsnd(struct task *task, int id, uaddr_t message, size_t size, int flags)
{
	return msg_send(task, id, message, size, flags);
}

long sys_msgrcv(struct task *task, int id, uaddr_t message, size_t size, int64_t type, int flags)
{
	return msg_receive(task, id, message, size, type, flags);
}

long sys_msgctl(struct task *task, int id, int command, uaddr_t buf)
{
	return msg_control(task, id, command, buf);
}

long sys_semget(struct task *task, int key, int count, int flags)
{
	return sem_get(task, key, count, flags);
}

long sys_semop(struct task *task, int id, uaddr_t ops, unsigned count)
{
	return sem_operate(task, id, ops, count, NO_DEADLINE);
}

long sys_semtimedop(struct task *task, int id, uaddr_t ops, unsigned count, uaddr_t timeout)
{
	int64_t duration = NO_DEADLINE;
	int result = timeout.value ? copy_timespec_from_guest(task, &duration, timeout) : 0;

	return result ?: sem_operate(task, id, ops, count, task_deadline(task, duration));
}

long sys_semctl(struct task *task, int id, int number, int command, uint64_t arg)
{
	return sem_control(task, id, number, command, arg);
}

long sys_shmget(struct task *task, int key, size_t size, int flags)
{
	return shm_get(task, key, size, flags, memfd_new_sized);
}

long sys_shmat(struct task *task, int id, uint64_t addr, int flags)
{
	return shm_attach(task, id, addr, flags);
}

long sys_shmdt(struct task *task, uint64_t addr)
{
	return shm_detach(task, addr);
}

long sys_shmctl(struct task *task, int id, int command, uaddr_t buf)
{
	return shm_control(task, id, command, buf);
}

long sys_mq_open(struct task *task, uaddr_t name, unsigned flags, mode_t mode, uaddr_t attr)
{
	AUTO(file_put) struct file *file = NULL;
	struct mqueue_attributes attributes;
	char text[PATH_MAX];

	if (attr.value && copy_from_guest(task, &attributes, attr, sizeof(attributes)) < 0)
		return -EFAULT;

	long result = copy_string_from_guest(task, text, name, sizeof(text));
	if (result >= 0)
		result = fd_check_room(task);
	if (result == 0)
		result = mqueue_open(task, text, flags, mode, attr.value ? &attributes : NULL,
				     &file);
	return result ?: fd_install(task, file, true);
}

long sys_mq_unlink(struct task *task, uaddr_t name)
{
	char text[PATH_MAX];
	long length = copy_string_from_guest(task, text, name, sizeof(text));

	return length < 0 ? length : mqueue_unlink(task, text);
}

long sys_mq_timedsend(struct task *task, int fd, uaddr_t message, size_t size, unsigned priority,
		      uaddr_t timeout)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	int64_t deadline;
	int result = copy_deadline_from_guest(task, &deadline, timeout, CLOCK_REALTIME);

	return result ?: mqueue_send(task, file, message, size, priority, deadline);
}

long sys_mq_timedreceive(struct task *task, int fd, uaddr_t message, size_t size, uaddr_t priority,
			 uaddr_t timeout)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	int64_t deadline;
	unsigned urgency;

	long result = copy_deadline_from_guest(task, &deadline, timeout, CLOCK_REALTIME);
	if (result == 0)
		result = mqueue_receive(task, file, message, size, &urgency, deadline);
	if (result < 0 || priority.value == 0)
		return result;
	return copy_to_guest(task, priority, &urgency, sizeof(urgency)) ?: result;
}

/* Borrows the socket. */
static int read_notice(struct task *task, uaddr_t from, struct mqueue_notice *notice)
{
	struct sigevent event;

	if (copy_from_guest(task, &event, from, sizeof(event)) < 0)
		return -EFAULT;
	notice->notify = event.sigev_notify;
	notice->signo = event.sigev_signo;
	notice->value = event.sigev_value;

	if (event.sigev_notify == SIGEV_NONE)
		return 0;
	if (event.sigev_notify == SIGEV_SIGNAL)
		return event.sigev_signo >= 0 && event.sigev_signo <= SIGNAL_COUNT ? 0 : -EINVAL;
	if (event.sigev_notify != SIGEV_THREAD)
		return -EINVAL;

	uaddr_t cookie = uaddr((uintptr_t)event.sigev_value.sival_ptr);
	if (copy_from_guest(task, notice->cookie, cookie, sizeof(notice->cookie)) < 0)
		return -EFAULT;
	notice->socket = fdtable_peek(task->fds, event.sigev_signo);
	return notice->socket ? netlink_deliver(notice->socket, NULL, 0) : -EBADF;
}

long sys_mq_notify(struct task *task, int fd, uaddr_t event)
{
	struct mqueue_notice notice = { 0 };
	int result = event.value ? read_notice(task, event, &notice) : 0;

	return result
		       ?: mqueue_notify(task, fdtable_peek(task->fds, fd),
					event.value ? &notice : NULL);
}

long sys_mq_getsetattr(struct task *task, int fd, uaddr_t attr, uaddr_t old)
{
	struct file *file = fdtable_peek(task->fds, fd);
	struct mqueue_attributes wanted = { 0 }, previous;

	if (attr.value && copy_from_guest(task, &wanted, attr, sizeof(wanted)) < 0)
		return -EFAULT;
	if (wanted.flags & ~(int64_t)O_NONBLOCK)
		return -EINVAL;
	if (mqueue_get_attributes(file, &previous) < 0)
		return -EBADF;
	if (attr.value)
		file->flags = (file->flags & ~O_NONBLOCK) | wanted.flags;
	return old.value ? copy_to_guest(task, old, &previous, sizeof(previous)) : 0;
}
