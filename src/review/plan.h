/* What `apply` is going to do. It is settled in full, by reading alone, before the first write. */
#pragma once

#include "review/changeset.h"
#include "review/git.h"
#include "review/originals.h"

/* The bits of a mode that are applied. */
#define APPLIED_MODE (S_IFMT | ACCESSPERMS)

/* A name in the host's folder: what is there, and what is to be. */
struct step {
	struct hash_link link;
	struct step *parent; /* NULL for the folder itself */
	/* NULL for a folder on the way to a change, and for what a deleted folder holds. */
	struct held_change *held;
	struct change_base base;
	mode_t mode, host_mode; /* 0 for nothing */
	struct mark host;
	uid_t uid;
	gid_t gid;
	enum git_zone zone;
	unsigned git_signs; /* of the names that are to be in it */
	bool is_due, is_left_out, is_noted;
	const char *within; /* the end of `path` that is below the folder */
	char path[];
};

struct plan {
	struct review *review;
	const struct changeset *set;
	const struct originals *originals;
	int root; /* the host's folder */
	bool force;

	struct step **steps; /* parents first */
	size_t count, capacity;
	struct hash paths;
	struct hash git_linked; /* see git_mark_linked() */
};

/* plan.c: makes a step for each name that is concerned. */
int plan_lay_out(struct plan *plan, struct error *error);
void plan_fini_auto(struct plan *plan);
void plan_leave_out(struct plan *plan, struct step *step, const char *reason);

/* judge.c: decides which steps are due, and which are left out. Then the second notes and counts
 * those that would undo the host's own work. */
int plan_judge(struct plan *plan);
size_t plan_note_conflicts(const struct plan *plan);

/* commit.c: a step that fails is left out, and the others go on. */
int plan_commit(struct plan *plan, struct error *error);

static inline bool step_is_taken(const struct step *step)
{
	return step->is_due && !step->is_left_out;
}
