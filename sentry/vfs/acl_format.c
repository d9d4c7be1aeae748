#include "vfs/acl_format.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <string.h>

#include "kernel/cred.h"
#include "vfs/inode.h"

#define HEADER_SIZE sizeof(struct posix_acl_xattr_header)
#define CLASS_BITS 3

#define TAGS_OF_A_MODE (ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER)
#define TAGS_NAMED (ACL_USER | ACL_GROUP)
#define TAGS_ALL (TAGS_OF_A_MODE | TAGS_NAMED | ACL_MASK)

/* As struct posix_acl_xattr_entry, at any address. */
struct __attribute__((packed, may_alias)) entry {
	uint16_t tag, permits;
	uint32_t id;
};

static size_t count_of(struct acl acl)
{
	return acl.size < HEADER_SIZE ? 0 : (acl.size - HEADER_SIZE) / sizeof(struct entry);
}

static struct entry *entry_at(struct acl acl, size_t index)
{
	return (struct entry *)((char *)acl.bytes + HEADER_SIZE) + index;
}

static struct entry *entry_tagged(struct acl acl, unsigned tag)
{
	for (size_t i = 0; i < count_of(acl); i++)
		if (entry_at(acl, i)->tag == tag)
			return entry_at(acl, i);
	return NULL;
}

bool acl_is_name(const char *xattr_name)
{
	return strcmp(xattr_name, ACL_NAME_ACCESS) == 0 ||
	       strcmp(xattr_name, ACL_NAME_DEFAULT) == 0;
}

/* Each tag is one bit, and they must come in rising order. Only the named may repeat. */
static bool may_follow(const struct entry *entry, unsigned tags_seen)
{
	unsigned tag = entry->tag;

	if (__builtin_popcount(tag) != 1 || !(tag & TAGS_ALL) || (entry->permits & ~S_IRWXO))
		return false;
	return tag & TAGS_NAMED ? tags_seen < 2 * tag && entry->id != CRED_ID_NONE
				: tags_seen < tag;
}

long acl_vet(struct acl acl)
{
	struct posix_acl_xattr_header header;
	unsigned tags = 0;

	if (acl.size < HEADER_SIZE)
		return acl.size ? -EINVAL : 0;
	memcpy(&header, acl.bytes, sizeof(header));
	if (header.a_version != POSIX_ACL_XATTR_VERSION)
		return -EOPNOTSUPP;
	if ((acl.size - HEADER_SIZE) % sizeof(struct entry))
		return -EINVAL;
	for (size_t i = 0; i < count_of(acl); i++) {
		struct entry *entry = entry_at(acl, i);

		if (!may_follow(entry, tags))
			return -EINVAL;
		tags |= entry->tag;
		if (!(entry->tag & TAGS_NAMED))
			entry->id = CRED_ID_NONE;
	}

	unsigned needed = TAGS_OF_A_MODE | (tags & TAGS_NAMED ? ACL_MASK : 0);
	return tags && (tags & needed) != needed ? -EINVAL : (long)count_of(acl);
}

bool acl_is_extended(struct acl acl)
{
	return entry_tagged(acl, ACL_MASK);
}

/* The entry for the bits of a mode that begin at `shift`, or NULL. */
static struct entry *entry_of_class(struct acl acl, int shift)
{
	if (shift == CLASS_BITS)
		return entry_tagged(acl, ACL_MASK) ?: entry_tagged(acl, ACL_GROUP_OBJ);
	return entry_tagged(acl, shift ? ACL_USER_OBJ : ACL_OTHER);
}

mode_t acl_to_mode(struct acl acl, mode_t mode)
{
	mode &= ~ACCESSPERMS;
	for (int shift = 0; shift <= 2 * CLASS_BITS; shift += CLASS_BITS) {
		const struct entry *entry = entry_of_class(acl, shift);

		mode |= entry ? (entry->permits & S_IRWXO) << shift : 0;
	}
	return mode;
}

void acl_follow_mode(struct acl acl, mode_t mode)
{
	for (int shift = 0; shift <= 2 * CLASS_BITS; shift += CLASS_BITS) {
		struct entry *entry = entry_of_class(acl, shift);

		if (entry)
			entry->permits = (mode >> shift) & S_IRWXO;
	}
}

bool acl_grants(struct acl acl, const struct inode_attr *attr, const struct cred *cred,
		unsigned mask)
{
	bool passes_mask = ((attr->mode >> CLASS_BITS) & mask) == mask;
	bool is_member = false;

	for (size_t i = 0; i < count_of(acl); i++) {
		const struct entry *entry = entry_at(acl, i);
		bool suffices = (entry->permits & mask) == mask;

		if (entry->tag == ACL_USER && entry->id == cred->fsuid)
			return suffices && passes_mask;
		if ((entry->tag == ACL_GROUP_OBJ && cred_in_group(cred, attr->gid)) ||
		    (entry->tag == ACL_GROUP && cred_in_group(cred, entry->id))) {
			if (suffices)
				return passes_mask;
			is_member = true;
		}
	}
	return !is_member && (attr->mode & mask) == mask;
}
