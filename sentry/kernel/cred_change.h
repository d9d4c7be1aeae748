/* The rules by which a task may change its own credentials. Each function edits a private copy of
 * the caller's cred and returns 0, or -EPERM or -EINVAL; after a failure, drop the copy. */
#pragma once

#include "kernel/cred.h"

/* User and group ids follow the same rules, so one function serves both calls of each pair. */
enum cred_id_kind {
	CRED_USER,
	CRED_GROUP,
};

struct cred_ids {
	uint32_t real, effective, saved, fs;
};

struct cred_ids cred_ids(const struct cred *cred, enum cred_id_kind kind);

/* setuid(), setreuid(), setresuid() and setfsuid(). */
int cred_set_id(struct cred *cred, enum cred_id_kind kind, uint32_t id);
int cred_set_two_ids(struct cred *cred, enum cred_id_kind kind, uint32_t real, uint32_t effective);
int cred_set_three_ids(struct cred *cred, enum cred_id_kind kind, uint32_t real, uint32_t effective,
		       uint32_t saved);
int cred_set_fs_id(struct cred *cred, enum cred_id_kind kind, uint32_t id);

/* capset(). */
int cred_set_caps(struct cred *cred, uint64_t effective, uint64_t permitted, uint64_t inheritable);

/* The prctl() operations. */
int cred_drop_bounding(struct cred *cred, uint64_t cap);
int cred_change_ambient(struct cred *cred, uint64_t operation, uint64_t cap);
int cred_set_securebits(struct cred *cred, uint64_t bits);
int cred_set_keep_caps(struct cred *cred, uint64_t keep);
