/* Calls about the machine as a whole: its names, its size, its randomness. */
#include "syscall/handlers.h"

#include <string.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "kernel/container.h"
#include "kernel/container_usage.h"
#include "kernel/machine.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "kernel/wait.h"
#include "platform/native.h"

#define PERSONALITY_QUERY 0xffffffffU
#define LOAD_SCALE (1 << SI_LOAD_SHIFT)
#define RANDOM_CHUNK (16 * KIB)
#define LOG_BUFFER_SIZE (16 * KIB)

long sys_uname(struct task *task, uaddr_t names)
{
	const struct uts *uts = task_container(task)->uts;
	struct utsname answer = {
		.sysname = MACHINE_SYSTEM,
		.release = MACHINE_RELEASE,
		.version = MACHINE_VERSION,
		.machine = NATIVE_MACHINE,
	};

	memcpy(answer.nodename, uts->hostname, sizeof(answer.nodename));
	memcpy(answer.domainname, uts->domainname, sizeof(answer.domainname));
	if ((task->personality & PER_MASK) == PER_LINUX32)
		strncpy(answer.machine, "i686", sizeof(answer.machine));
	if (task->personality & UNAME26)
		strncpy(answer.release, "2.6.72-picket", sizeof(answer.release));
	return copy_to_guest(task, names, &answer, sizeof(answer));
}

static long set_name(struct task *task, char field[UTS_NAME_SIZE], uaddr_t from, int length)
{
	char name[UTS_NAME_SIZE] = "";

	if (!cred_capable(task->cred, CAP_SYS_ADMIN))
		return -EPERM;
	if (length < 0 || length >= UTS_NAME_SIZE)
		return -EINVAL;
	if (length > 0 && copy_from_guest(task, name, from, length) < 0)
		return -EFAULT;
	memcpy(field, name, sizeof(name));
	return 0;
}

long sys_sethostname(struct task *task, uaddr_t name, int length)
{
	return set_name(task, task_container(task)->uts->hostname, name, length);
}

long sys_setdomainname(struct task *task, uaddr_t name, int length)
{
	return set_name(task, task_container(task)->uts->domainname, name, length);
}

long sys_personality(struct task *task, unsigned persona)
{
	uint32_t old = task->personality;

	if (persona != PERSONALITY_QUERY)
		task->personality = persona;
	return old;
}

long sys_sysinfo(struct task *task, uaddr_t info)
{
	struct container *container = task_container(task);
	struct memory_usage used = container_memory(container);
	double loads[LOAD_AVERAGES];
	struct sysinfo answer;

	memset(&answer, 0, sizeof(answer));
	container_load(container, loads);
	for (int i = 0; i < LOAD_AVERAGES; i++)
		answer.loads[i] = (unsigned long)(loads[i] * LOAD_SCALE);
	answer.uptime = machine_uptime() / NS_PER_SECOND + 1;
	answer.totalram = machine_memory(&container->limits);
	answer.freeram = answer.totalram - MIN(memory_usage_total(used), answer.totalram);
	answer.sharedram = used.shared;
	answer.procs = MIN(container->task_count, UINT16_MAX);
	answer.mem_unit = 1;
	return copy_to_guest(task, info, &answer, sizeof(answer));
}

enum {
	SYSFS_INDEX_OF = 1,
	SYSFS_NAME_OF,
	SYSFS_COUNT,
};

/* With `name` NULL, the index that follows the last. */
static long file_system_index(const char *name)
{
	long index = 0;

	for (const char *known; (known = machine_file_system(index)); index++)
		if (name && strcmp(known, name) == 0)
			return index;
	return name ? -EINVAL : index;
}

long sys_sysfs(struct task *task, int option, uint64_t first, uint64_t second)
{
	const char *known = machine_file_system((uint32_t)first);
	char name[PATH_MAX];

	switch (option) {
	case SYSFS_INDEX_OF: {
		long length = copy_string_from_guest(task, name, uaddr(first), sizeof(name));

		return length < 0 ? length : file_system_index(name);
	}
	case SYSFS_NAME_OF:
		return known ? copy_to_guest(task, uaddr(second), known, strlen(known) + 1)
			     : -EINVAL;
	case SYSFS_COUNT:
		return file_system_index(NULL);
	default:
		return -EINVAL;
	}
}

enum {
	LOG_READ = 2,
	LOG_READ_ALL,
	LOG_READ_CLEAR,
	LOG_CONSOLE_LEVEL = 8,
	LOG_SIZE_BUFFER = 10,
};

/* The sentry logs nothing that a guest may read. */
long sys_syslog(struct task *task, int action, uaddr_t buf, int len)
{
	if (!cred_capable(task->cred, CAP_SYSLOG))
		return -EPERM;
	if (action < 0 || action > LOG_SIZE_BUFFER)
		return -EINVAL;
	if (action >= LOG_READ && action <= LOG_READ_CLEAR && (buf.value == 0 || len < 0))
		return -EINVAL;
	if (action == LOG_CONSOLE_LEVEL && (len < 1 || len > LOG_CONSOLE_LEVEL))
		return -EINVAL;
	while (action == LOG_READ && len > 0)
		if (task_sleep(task, NO_DEADLINE) < 0)
			return -ERESTARTSYS;
	return action == LOG_SIZE_BUFFER ? LOG_BUFFER_SIZE : 0;
}

long sys_getrandom(struct task *task, uaddr_t buf, size_t len, unsigned flags)
{
	const unsigned contradictory = GRND_INSECURE | GRND_RANDOM;
	struct uio dst = uio_guest(task, buf, len);
	static char chunk[RANDOM_CHUNK];
	long total = 0;

	if ((flags & ~(GRND_NONBLOCK | contradictory)) || (flags & contradictory) == contradictory)
		return -EINVAL;

	while (dst.left > 0) {
		size_t size = MIN(dst.left, sizeof(chunk));
		long count = machine_random(chunk, size) ?: uio_copy_out(&dst, chunk, size);

		if (count < 0)
			return total ?: count;
		total += count;

		/* A huge request must hold up neither other tasks nor this one's signals. */
		if (dst.left > 0)
			fiber_give_way();
		if (signal_pending(task))
			break;
	}
	return total;
}
