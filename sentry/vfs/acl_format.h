/* An access control list, as the value of its extended attribute: a version, and then the entries.
 * Three of an access list's entries repeat the file's permission bits: the owner's, the mask's or
 * else the group's, and the others'. A file system keeps the two in step.
 *
 * A stored list may come from a snapshot, so these take any bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct cred;
struct inode_attr;

#define ACL_NAME_ACCESS "system.posix_acl_access"
#define ACL_NAME_DEFAULT "system.posix_acl_default"

/* Borrowed. A size of 0 is no list. */
struct acl {
	void *bytes;
	size_t size;
};

bool acl_is_name(const char *xattr_name);

/* Checks a guest's list, and clears the ids that mean nothing. Returns its number of entries, or an
 * errno. */
long acl_vet(struct acl acl);

/* Whether it says more than a mode can. */
bool acl_is_extended(struct acl acl);

/* Returns `mode` with the permission bits that the list stands for. */
mode_t acl_to_mode(struct acl acl, mode_t mode);

/* The reverse, as for chmod. */
void acl_follow_mode(struct acl acl, mode_t mode);

/* Whether the list grants a PERMIT_* mask to one who does not own the file. */
bool acl_grants(struct acl acl, const struct inode_attr *attr, const struct cred *cred,
		unsigned mask);
