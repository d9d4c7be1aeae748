#include "kernel/cred.h"

#include <errno.h>
#include <linux/securebits.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/charge.h"

/* Its first reference is never dropped. */
static struct group_list no_groups = { .refs = 1 };

static void group_list_put(struct group_list *groups)
{
	if (--groups->refs == 0 && groups != &no_groups)
		charged_free(groups);
}

struct cred *cred_new(uid_t uid, gid_t gid)
{
	struct cred model = { .groups = &no_groups };

	model.uid = model.euid = model.suid = model.fsuid = uid;
	model.gid = model.egid = model.sgid = model.fsgid = gid;
	return cred_copy(&model);
}

struct cred *cred_copy(const struct cred *cred)
{
	struct cred *copy = malloc(sizeof(*copy));
	if (!copy)
		return NULL;

	*copy = *cred;
	copy->refs = 1;
	copy->groups->refs++;
	return copy;
}

struct cred *cred_get(const struct cred *cred)
{
	struct cred *shared = (struct cred *)cred;

	shared->refs++;
	return shared;
}

void cred_put(struct cred *cred)
{
	if (!cred || --cred->refs > 0)
		return;
	group_list_put(cred->groups);
	free(cred);
}

static int gid_compare(const void *left, const void *right)
{
	gid_t a = *(const gid_t *)left;
	gid_t b = *(const gid_t *)right;

	return (a > b) - (a < b);
}

static void sift_down(gid_t *heap, size_t count, size_t hole, gid_t id)
{
	for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
		child += child + 1 < count && heap[child + 1] > heap[child];
		if (heap[child] <= id)
			break;
		heap[hole] = heap[child];
	}
	heap[hole] = id;
}

/* A heap sort. The guest chooses the order, and qsort() may fall back on a quadratic quicksort. */
static void gids_sort(gid_t *ids, size_t count)
{
	for (size_t parent = count / 2; parent-- > 0;)
		sift_down(ids, count, parent, ids[parent]);
	while (count-- > 1) {
		gid_t last = ids[count];

		ids[count] = ids[0];
		sift_down(ids, count, 0, last);
	}
}

int cred_set_groups(struct cred *cred, const gid_t *ids, size_t count)
{
	if (count > CRED_GROUPS_MAX)
		return -EINVAL;
	for (size_t i = 0; i < count; i++)
		if (ids[i] == CRED_ID_NONE)
			return -EINVAL;

	struct group_list *groups = charged_alloc(sizeof(*groups) + count * sizeof(*ids));
	if (!groups)
		return -ENOMEM;

	groups->refs = 1;
	groups->count = count;
	if (count > 0) {
		memcpy(groups->ids, ids, count * sizeof(*ids));
		gids_sort(groups->ids, count);
	}
	group_list_put(cred->groups);
	cred->groups = groups;
	return 0;
}

bool cred_in_group(const struct cred *cred, gid_t gid)
{
	return gid == cred->fsgid ||
	       bsearch(&gid, cred->groups->ids, cred->groups->count, sizeof(gid), gid_compare);
}

struct cred *cred_for_access(const struct cred *cred)
{
	uint64_t caps = cred->cap_effective;

	if (!(cred->securebits & SECBIT_NO_SETUID_FIXUP))
		caps = cred->uid == 0 ? cred->cap_permitted : 0;
	if (cred->fsuid == cred->uid && cred->fsgid == cred->gid && caps == cred->cap_effective)
		return cred_get(cred);

	struct cred *real = cred_copy(cred);
	if (!real)
		return NULL;

	real->fsuid = cred->uid;
	real->fsgid = cred->gid;
	real->cap_effective = caps;
	return real;
}

bool cred_is_wholly(const struct cred *cred, uid_t uid, gid_t gid)
{
	return cred->uid == uid && cred->euid == uid && cred->suid == uid && cred->gid == gid &&
	       cred->egid == gid && cred->sgid == gid;
}

bool cred_may_signal(const struct cred *sender, const struct cred *target)
{
	return sender->euid == target->suid || sender->euid == target->uid ||
	       sender->uid == target->suid || sender->uid == target->uid ||
	       cred_capable(sender, CAP_KILL);
}
