/* Credentials: who a task is, and which privileges it holds.
 *
 * A cred is shared by reference count and never changes once a second party can see it. To change
 * one, copy it, edit the copy and install that. So a file, a socket or a queued message can keep
 * the cred of the moment at which it was made just by taking a reference.
 *
 * The ids are the guest's. There is one user namespace, and the host's ids never appear here.
 */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct snapshot;

#define CRED_GROUPS_MAX 65536
#define CRED_CAP_LAST CAP_CHECKPOINT_RESTORE
#define CRED_CAP(cap) (UINT64_C(1) << (cap))
#define CRED_CAPS_ALL (CRED_CAP(CRED_CAP_LAST + 1) - 1)

/* The id that means "leave unchanged". Nobody can have it. */
#define CRED_ID_NONE UINT32_MAX

/* Supplementary groups, sorted. Shared between creds. */
struct group_list {
	unsigned refs;
	uint32_t count;
	gid_t ids[];
};

struct cred {
	unsigned refs;
	uid_t uid, euid, suid, fsuid;
	gid_t gid, egid, sgid, fsgid;
	struct group_list *groups; /* never NULL */
	uint64_t cap_effective, cap_permitted, cap_inheritable, cap_bounding, cap_ambient;
	uint32_t securebits;
	bool no_new_privs;
};

/* All four user ids and all four group ids as given, with no groups and no capabilities.
 * Returns NULL when out of memory, as does cred_copy(). */
struct cred *cred_new(uid_t uid, gid_t gid);

/* A private copy, to edit. */
struct cred *cred_copy(const struct cred *cred);

struct cred *cred_get(const struct cred *cred);

/* Accepts NULL. */
void cred_put(struct cred *cred);

/* Replaces the groups of a private cred. Returns 0, -EINVAL or -ENOMEM. */
int cred_set_groups(struct cred *cred, const gid_t *ids, size_t count);

static inline bool cred_capable(const struct cred *cred, int cap)
{
	return cred->cap_effective & CRED_CAP(cap);
}

/* Whether gid is the file-system group or a supplementary one. */
bool cred_in_group(const struct cred *cred, gid_t gid);

/* The cred with which access(2) judges: real ids in place of file-system ids. Returns a new
 * reference, usually to the same cred, or NULL when out of memory. */
struct cred *cred_for_access(const struct cred *cred);

/* Whether the real, effective and saved ids are all these. */
bool cred_is_wholly(const struct cred *cred, uid_t uid, gid_t gid);

/* The rule of kill(2) and of SIGIO, without the exception for SIGCONT. */
bool cred_may_signal(const struct cred *sender, const struct cred *target);

/* What the program file contributes to the cred after execve. On a nosuid mount, leave it zeroed.
 */
struct cred_exec_file {
	mode_t mode;
	uid_t uid;
	gid_t gid;
	const void *caps; /* the value of security.capability, or NULL */
	size_t caps_size;
};

#define CRED_FILE_CAPS_NAME "security.capability"
#define CRED_FILE_CAPS_MAX XATTR_CAPS_SZ_3

/* Whether these bytes are a well-formed value for security.capability. */
bool cred_file_caps_valid(const void *value, size_t size);

/* Works out the cred after execve and changes nothing, so call it before the point of no return.
 * With `restrained` (the caller is traced without CAP_SYS_PTRACE, or shares its fs context with
 * another process) nothing is gained. Stores a new reference in *result and AT_SECURE in *secure.
 * Returns 0, -EPERM, -EINVAL or -ENOMEM. */
int cred_for_exec(const struct cred *old, const struct cred_exec_file *file, bool restrained,
		  struct cred **result, bool *secure);

/* Saves or loads a reference, or NULL. */
void snapshot_cred(struct snapshot *snapshot, struct cred **cred);
