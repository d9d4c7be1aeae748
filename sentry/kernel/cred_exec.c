/* How execve transforms credentials: set-id bits, file capabilities and the special standing of
 * root, as capabilities(7) lays them out. */
#include "kernel/cred.h"

#include <errno.h>
#include <linux/securebits.h>
#include <string.h>
#include <sys/stat.h>

struct file_caps {
	bool present;
	bool effective;
	uint64_t permitted, inheritable;
};

static size_t file_caps_size(uint32_t revision)
{
	switch (revision) {
	case VFS_CAP_REVISION_1:
		return XATTR_CAPS_SZ_1;
	case VFS_CAP_REVISION_2:
		return XATTR_CAPS_SZ_2;
	case VFS_CAP_REVISION_3:
		return XATTR_CAPS_SZ_3;
	default:
		return 0;
	}
}

static int file_caps_parse(const void *value, size_t size, struct file_caps *caps)
{
	struct vfs_ns_cap_data raw = { 0 };

	if (size < sizeof(raw.magic_etc) || size > sizeof(raw))
		return -EINVAL;
	memcpy(&raw, value, size);
	if (size != file_caps_size(raw.magic_etc & VFS_CAP_REVISION_MASK))
		return -EINVAL;

	/* These were granted for the root of some other user namespace. */
	if (raw.rootid != 0)
		return 0;

	caps->present = true;
	caps->effective = raw.magic_etc & VFS_CAP_FLAGS_EFFECTIVE;
	caps->permitted = raw.data[0].permitted | (uint64_t)raw.data[1].permitted << 32;
	caps->inheritable = raw.data[0].inheritable | (uint64_t)raw.data[1].inheritable << 32;
	caps->permitted &= CRED_CAPS_ALL;
	caps->inheritable &= CRED_CAPS_ALL;
	return 0;
}

bool cred_file_caps_valid(const void *value, size_t size)
{
	struct file_caps caps;

	return file_caps_parse(value, size, &caps) == 0;
}

static void apply_set_id_bits(struct cred *cred, const struct cred_exec_file *file)
{
	if (cred->no_new_privs)
		return;
	if (file->mode & S_ISUID)
		cred->euid = file->uid;
	if ((file->mode & S_ISGID) && (file->mode & S_IXGRP))
		cred->egid = file->gid;
}

static void apply_root_privilege(struct cred *cred, struct file_caps *caps)
{
	if (cred->securebits & SECBIT_NOROOT)
		return;

	/* A set-user-ID-root file that names capabilities gets only those. */
	if (caps->present && cred->uid != 0 && cred->euid == 0)
		return;
	if (cred->uid == 0 || cred->euid == 0)
		cred->cap_permitted = cred->cap_bounding | cred->cap_inheritable;
	if (cred->euid == 0)
		caps->effective = true;
}

static void withhold_gains(struct cred *cred, const struct cred *old)
{
	if (old->no_new_privs || !cred_capable(old, CAP_SETUID)) {
		cred->euid = cred->uid;
		cred->egid = cred->gid;
	}
	cred->cap_permitted &= old->cap_permitted;
}

int cred_for_exec(const struct cred *old, const struct cred_exec_file *file, bool restrained,
		  struct cred **result, bool *secure)
{
	struct file_caps caps = { 0 };
	struct cred cred = *old;

	if (file->caps && file_caps_parse(file->caps, file->caps_size, &caps) < 0)
		return -EINVAL;

	apply_set_id_bits(&cred, file);
	cred.cap_permitted =
		(caps.permitted & old->cap_bounding) | (caps.inheritable & old->cap_inheritable);

	/* A program that takes its capabilities for granted must not run short of them. */
	if (caps.effective && (caps.permitted & ~cred.cap_permitted))
		return -EPERM;
	apply_root_privilege(&cred, &caps);

	bool set_id = cred.euid != old->uid || cred.egid != old->gid;
	bool gains = set_id || (cred.cap_permitted & ~old->cap_permitted);
	if (gains && (restrained || old->no_new_privs))
		withhold_gains(&cred, old);

	cred.suid = cred.fsuid = cred.euid;
	cred.sgid = cred.fsgid = cred.egid;
	if (caps.present || set_id)
		cred.cap_ambient = 0;
	cred.cap_permitted |= cred.cap_ambient;
	cred.cap_effective = caps.effective ? cred.cap_permitted : cred.cap_ambient;
	cred.securebits &= ~SECBIT_KEEP_CAPS;

	struct cred *copy = cred_copy(&cred);
	if (!copy)
		return -ENOMEM;

	bool privileged = caps.effective || (cred.cap_permitted & ~cred.cap_ambient);
	*secure = set_id || (cred.uid != 0 && privileged);
	*result = copy;
	return 0;
}
