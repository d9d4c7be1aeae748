#include "kernel/cred_change.h"

#include <errno.h>
#include <linux/prctl.h>
#include <linux/securebits.h>

/* The capabilities that follow the file-system user id. */
#define FS_CAPS                                                                        \
	(CRED_CAP(CAP_CHOWN) | CRED_CAP(CAP_MKNOD) | CRED_CAP(CAP_DAC_OVERRIDE) |      \
	 CRED_CAP(CAP_DAC_READ_SEARCH) | CRED_CAP(CAP_FOWNER) | CRED_CAP(CAP_FSETID) | \
	 CRED_CAP(CAP_MAC_OVERRIDE) | CRED_CAP(CAP_LINUX_IMMUTABLE))

struct cred_ids cred_ids(const struct cred *cred, enum cred_id_kind kind)
{
	if (kind == CRED_USER)
		return (struct cred_ids){ cred->uid, cred->euid, cred->suid, cred->fsuid };
	return (struct cred_ids){ cred->gid, cred->egid, cred->sgid, cred->fsgid };
}

static bool may_take_any(const struct cred *cred, enum cred_id_kind kind)
{
	return cred_capable(cred, kind == CRED_USER ? CAP_SETUID : CAP_SETGID);
}

static bool ids_hold(const struct cred_ids *ids, uint32_t id)
{
	return id == ids->real || id == ids->effective || id == ids->saved;
}

static bool may_take(const struct cred *cred, enum cred_id_kind kind, uint32_t id)
{
	struct cred_ids ids = cred_ids(cred, kind);

	return id == CRED_ID_NONE || ids_hold(&ids, id) || may_take_any(cred, kind);
}

/* Capabilities come and go with user id 0, for programs that know nothing of them. */
static void follow_root(struct cred *cred, const struct cred_ids *old, const struct cred_ids *new)
{
	if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
		return;
	if (ids_hold(old, 0) && !ids_hold(new, 0)) {
		if (!(cred->securebits & SECBIT_KEEP_CAPS))
			cred->cap_permitted = cred->cap_effective = 0;
		cred->cap_ambient = 0;
	}
	if (old->effective == 0 && new->effective != 0)
		cred->cap_effective = 0;
	if (old->effective != 0 && new->effective == 0)
		cred->cap_effective = cred->cap_permitted;
}

static uint32_t id_or(uint32_t id, uint32_t fallback)
{
	return id == CRED_ID_NONE ? fallback : id;
}

static void assign(struct cred *cred, enum cred_id_kind kind, uint32_t real, uint32_t effective,
		   uint32_t saved)
{
	struct cred_ids old = cred_ids(cred, kind);
	struct cred_ids new = {
		.real = id_or(real, old.real),
		.effective = id_or(effective, old.effective),
		.saved = id_or(saved, old.saved),
	};

	if (kind == CRED_GROUP) {
		cred->gid = new.real;
		cred->egid = cred->fsgid = new.effective;
		cred->sgid = new.saved;
		return;
	}
	cred->uid = new.real;
	cred->euid = cred->fsuid = new.effective;
	cred->suid = new.saved;
	follow_root(cred, &old, &new);
}

int cred_set_id(struct cred *cred, enum cred_id_kind kind, uint32_t id)
{
	struct cred_ids old = cred_ids(cred, kind);

	if (id == CRED_ID_NONE)
		return -EINVAL;
	if (may_take_any(cred, kind))
		assign(cred, kind, id, id, id);
	else if (id == old.real || id == old.saved)
		assign(cred, kind, CRED_ID_NONE, id, CRED_ID_NONE);
	else
		return -EPERM;
	return 0;
}

int cred_set_two_ids(struct cred *cred, enum cred_id_kind kind, uint32_t real, uint32_t effective)
{
	struct cred_ids old = cred_ids(cred, kind);
	bool real_held = real == CRED_ID_NONE || real == old.real || real == old.effective;

	if (!(real_held || may_take_any(cred, kind)) || !may_take(cred, kind, effective))
		return -EPERM;

	bool save = real != CRED_ID_NONE || (effective != CRED_ID_NONE && effective != old.real);
	assign(cred, kind, real, effective, save ? id_or(effective, old.effective) : CRED_ID_NONE);
	return 0;
}

int cred_set_three_ids(struct cred *cred, enum cred_id_kind kind, uint32_t real, uint32_t effective,
		       uint32_t saved)
{
	if (!may_take(cred, kind, real) || !may_take(cred, kind, effective) ||
	    !may_take(cred, kind, saved))
		return -EPERM;
	assign(cred, kind, real, effective, saved);
	return 0;
}

int cred_set_fs_id(struct cred *cred, enum cred_id_kind kind, uint32_t id)
{
	uint32_t old = cred_ids(cred, kind).fs;

	if (id == CRED_ID_NONE)
		return -EINVAL;
	if (id != old && !may_take(cred, kind, id))
		return -EPERM;
	if (kind == CRED_GROUP) {
		cred->fsgid = id;
		return 0;
	}

	cred->fsuid = id;
	if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
		return 0;
	if (old == 0 && id != 0)
		cred->cap_effective &= ~FS_CAPS;
	if (old != 0 && id == 0)
		cred->cap_effective |= cred->cap_permitted & FS_CAPS;
	return 0;
}

int cred_set_caps(struct cred *cred, uint64_t effective, uint64_t permitted, uint64_t inheritable)
{
	uint64_t may_add = cred->cap_bounding;

	effective &= CRED_CAPS_ALL;
	permitted &= CRED_CAPS_ALL;
	inheritable &= CRED_CAPS_ALL;
	if (!cred_capable(cred, CAP_SETPCAP))
		may_add &= cred->cap_permitted;
	if ((inheritable & ~(cred->cap_inheritable | may_add)) ||
	    (permitted & ~cred->cap_permitted) || (effective & ~permitted))
		return -EPERM;

	cred->cap_effective = effective;
	cred->cap_permitted = permitted;
	cred->cap_inheritable = inheritable;
	cred->cap_ambient &= permitted & inheritable;
	return 0;
}

int cred_drop_bounding(struct cred *cred, uint64_t cap)
{
	if (!cred_capable(cred, CAP_SETPCAP))
		return -EPERM;
	if (cap > CRED_CAP_LAST)
		return -EINVAL;
	cred->cap_bounding &= ~CRED_CAP(cap);
	return 0;
}

int cred_change_ambient(struct cred *cred, uint64_t operation, uint64_t cap)
{
	if (cap > CRED_CAP_LAST)
		return -EINVAL;

	switch (operation) {
	case PR_CAP_AMBIENT_RAISE:
		if (!(cred->cap_permitted & cred->cap_inheritable & CRED_CAP(cap)) ||
		    (cred->securebits & SECBIT_NO_CAP_AMBIENT_RAISE))
			return -EPERM;
		cred->cap_ambient |= CRED_CAP(cap);
		return 0;
	case PR_CAP_AMBIENT_LOWER:
		cred->cap_ambient &= ~CRED_CAP(cap);
		return 0;
	case PR_CAP_AMBIENT_CLEAR_ALL:
		if (cap != 0)
			return -EINVAL;
		cred->cap_ambient = 0;
		return 0;
	default:
		return -EINVAL;
	}
}

int cred_set_securebits(struct cred *cred, uint64_t bits)
{
	/* Each lock sits one bit above what it locks, and cannot itself be cleared. */
	uint64_t locks = cred->securebits & SECURE_ALL_LOCKS;
	uint64_t frozen = locks | locks >> 1;

	if (((cred->securebits ^ bits) & frozen) ||
	    (bits & ~(uint64_t)(SECURE_ALL_BITS | SECURE_ALL_LOCKS)) ||
	    !cred_capable(cred, CAP_SETPCAP))
		return -EPERM;
	cred->securebits = bits;
	return 0;
}

int cred_set_keep_caps(struct cred *cred, uint64_t keep)
{
	if (keep > 1)
		return -EINVAL;
	if (cred->securebits & SECBIT_KEEP_CAPS_LOCKED)
		return -EPERM;
	cred->securebits &= ~SECBIT_KEEP_CAPS;
	if (keep)
		cred->securebits |= SECBIT_KEEP_CAPS;
	return 0;
}
