/* User ids, group ids and capabilities. kernel/cred_change.h has the rules. */
#include "syscall/handlers.h"

#include "kernel/charge.h"
#include "kernel/cred_change.h"
#include "kernel/identity.h"
#include "kernel/uaccess.h"

long sys_getuid(struct task *task)
{
	return task->cred->uid;
}

long sys_geteuid(struct task *task)
{
	return task->cred->euid;
}

long sys_getgid(struct task *task)
{
	return task->cred->gid;
}

long sys_getegid(struct task *task)
{
	return task->cred->egid;
}

static long put_ids(struct task *task, enum cred_id_kind kind, uaddr_t real, uaddr_t effective,
		    uaddr_t saved)
{
	struct cred_ids ids = cred_ids(task->cred, kind);

	if (copy_to_guest(task, real, &ids.real, sizeof(ids.real)) < 0 ||
	    copy_to_guest(task, effective, &ids.effective, sizeof(ids.effective)) < 0)
		return -EFAULT;
	return copy_to_guest(task, saved, &ids.saved, sizeof(ids.saved));
}

long sys_getresuid(struct task *task, uaddr_t real, uaddr_t effective, uaddr_t saved)
{
	return put_ids(task, CRED_USER, real, effective, saved);
}

long sys_getresgid(struct task *task, uaddr_t real, uaddr_t effective, uaddr_t saved)
{
	return put_ids(task, CRED_GROUP, real, effective, saved);
}

long sys_setuid(struct task *task, int uid)
{
	struct cred cred = *task->cred;

	return cred_set_id(&cred, CRED_USER, uid) ?: task_adopt_cred(task, &cred);
}

long sys_setgid(struct task *task, int gid)
{
	struct cred cred = *task->cred;

	return cred_set_id(&cred, CRED_GROUP, gid) ?: task_adopt_cred(task, &cred);
}

long sys_setreuid(struct task *task, int real, int effective)
{
	struct cred cred = *task->cred;

	return cred_set_two_ids(&cred, CRED_USER, real, effective) ?: task_adopt_cred(task, &cred);
}

long sys_setregid(struct task *task, int real, int effective)
{
	struct cred cred = *task->cred;

	return cred_set_two_ids(&cred, CRED_GROUP, real, effective) ?: task_adopt_cred(task, &cred);
}

long sys_setresuid(struct task *task, int real, int effective, int saved)
{
	struct cred cred = *task->cred;
	int result = cred_set_three_ids(&cred, CRED_USER, real, effective, saved);

	return result ?: task_adopt_cred(task, &cred);
}

long sys_setresgid(struct task *task, int real, int effective, int saved)
{
	struct cred cred = *task->cred;
	int result = cred_set_three_ids(&cred, CRED_GROUP, real, effective, saved);

	return result ?: task_adopt_cred(task, &cred);
}

/* Returns the old id, whether or not it has changed. */
static long swap_fs_id(struct task *task, enum cred_id_kind kind, uint32_t id)
{
	struct cred cred = *task->cred;
	uint32_t old = cred_ids(&cred, kind).fs;

	if (cred_set_fs_id(&cred, kind, id) == 0)
		task_adopt_cred(task, &cred);
	return old;
}

long sys_setfsuid(struct task *task, int uid)
{
	return swap_fs_id(task, CRED_USER, uid);
}

long sys_setfsgid(struct task *task, int gid)
{
	return swap_fs_id(task, CRED_GROUP, gid);
}

long sys_getgroups(struct task *task, int count, uaddr_t list)
{
	const struct group_list *groups = task->cred->groups;

	if (count < 0 || (count > 0 && (uint32_t)count < groups->count))
		return -EINVAL;
	if (count > 0 && groups->count > 0 &&
	    copy_to_guest(task, list, groups->ids, groups->count * sizeof(gid_t)) < 0)
		return -EFAULT;
	return groups->count;
}

long sys_setgroups(struct task *task, int count, uaddr_t list)
{
	if (!cred_capable(task->cred, CAP_SETGID))
		return -EPERM;
	if (count < 0 || count > CRED_GROUPS_MAX)
		return -EINVAL;

	AUTO(charged_free) gid_t *ids = charged_alloc((count + 1) * sizeof(*ids));
	AUTO(cred_put) struct cred *cred = cred_copy(task->cred);
	if (!ids || !cred)
		return -ENOMEM;
	if (count > 0 && copy_from_guest(task, ids, list, count * sizeof(*ids)) < 0)
		return -EFAULT;

	int result = cred_set_groups(cred, ids, count);
	if (result == 0)
		task_set_cred(task, TAKE(cred));
	return result;
}

/* Returns how many 32-bit words each set has in the caller's version. A caller of an unknown
 * version is told the right one. */
static int read_cap_header(struct task *task, uaddr_t address,
			   struct __user_cap_header_struct *header)
{
	const uint32_t current = _LINUX_CAPABILITY_VERSION_3;

	if (copy_from_guest(task, header, address, sizeof(*header)) < 0)
		return -EFAULT;
	if (header->version == _LINUX_CAPABILITY_VERSION_1)
		return _LINUX_CAPABILITY_U32S_1;
	if (header->version == _LINUX_CAPABILITY_VERSION_2 || header->version == current)
		return _LINUX_CAPABILITY_U32S_3;
	return copy_to_guest(task, address, &current, sizeof(current)) ?: -EINVAL;
}

long sys_capget(struct task *task, uaddr_t header, uaddr_t data)
{
	struct __user_cap_header_struct request;
	int words = read_cap_header(task, header, &request);

	if (data.value == 0)
		return words == -EFAULT ? words : 0;
	if (words < 0)
		return words;
	if (request.pid < 0)
		return -EINVAL;

	const struct task *target = task_find_or_self(task, request.pid);
	if (!target)
		return -ESRCH;

	const struct cred *cred = target->cred;
	const struct __user_cap_data_struct sets[] = {
		{ cred->cap_effective, cred->cap_permitted, cred->cap_inheritable },
		{ cred->cap_effective >> 32, cred->cap_permitted >> 32,
		  cred->cap_inheritable >> 32 },
	};
	return copy_to_guest(task, data, sets, words * sizeof(*sets));
}

long sys_capset(struct task *task, uaddr_t header, uaddr_t data)
{
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct __user_cap_header_struct request;
	struct cred cred = *task->cred;

	int words = read_cap_header(task, header, &request);
	if (words < 0)
		return words;
	if (task_find_or_self(task, request.pid) != task)
		return -EPERM;
	if (copy_from_guest(task, sets, data, words * sizeof(*sets)) < 0)
		return -EFAULT;

	int result = cred_set_caps(&cred, sets[0].effective | (uint64_t)sets[1].effective << 32,
				   sets[0].permitted | (uint64_t)sets[1].permitted << 32,
				   sets[0].inheritable | (uint64_t)sets[1].inheritable << 32);
	return result ?: task_adopt_cred(task, &cred);
}
