/* Credentials in a snapshot. Whoever can write a snapshot chooses the guest's ids, as whoever can
 * write a config.json does. */
#include "kernel/cred.h"

#include "base/auto.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"

static void visit_ids(struct snapshot *snapshot, struct cred *cred)
{
	uint32_t *const ids[] = { &cred->uid, &cred->euid, &cred->suid, &cred->fsuid,
				  &cred->gid, &cred->egid, &cred->sgid, &cred->fsgid };
	uint64_t *const sets[] = { &cred->cap_effective, &cred->cap_permitted,
				   &cred->cap_inheritable, &cred->cap_bounding,
				   &cred->cap_ambient };

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		SNAPSHOT_FIELD(snapshot, "cred.ids", *ids[i]);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		SNAPSHOT_FIELD(snapshot, "cred.sets", *sets[i]);
	SNAPSHOT_FIELD(snapshot, "cred.securebits", cred->securebits);
	snapshot_bool(snapshot, &cred->no_new_privs);
}

static void visit(struct snapshot *snapshot, void *object)
{
	struct cred *cred = object;

	visit_ids(snapshot, cred);

	size_t count = snapshot_count(snapshot, cred->groups->count, CRED_GROUPS_MAX);
	if (!snapshot_is_loading(snapshot)) {
		snapshot_bytes(snapshot, cred->groups->ids, count * sizeof(gid_t));
		return;
	}

	AUTO(charged_free) gid_t *groups = charged_alloc((count + 1) * sizeof(*groups));
	if (!snapshot_check_memory(snapshot, groups))
		return;
	snapshot_bytes(snapshot, groups, count * sizeof(*groups));
	snapshot_check(snapshot, cred_set_groups(cred, groups, count) == 0, "groups");
}

static void *create(struct snapshot *snapshot UNUSED)
{
	return cred_new(CRED_ID_NONE, CRED_ID_NONE);
}

static void get(void *cred)
{
	cred_get(cred);
}

static void put(void *cred)
{
	cred_put(cred);
}

void snapshot_cred(struct snapshot *snapshot, struct cred **cred)
{
	static const struct snapshot_kind kind = {
		.name = "cred",
		.create = create,
		.visit = visit,
		.get = get,
		.put = put,
	};

	snapshot_ref(snapshot, &kind, cred);
}
