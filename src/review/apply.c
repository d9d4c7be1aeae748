/* Making a guest's changes in a host folder: hold them still, plan, judge, and only then write. */
#include <fcntl.h>

#include "base/auto.h"
#include "review/plan.h"

static int print_step(const struct plan *plan, const struct step *step, FILE *out,
		      struct error *error)
{
	enum change_kind kind = step->host_mode ? CHANGE_MODIFIED : CHANGE_ADDED;

	if (S_ISREG(step->mode) && (step->held->change.mode & (S_ISUID | S_ISGID)))
		review_note(plan->review, step->path, "it gets no set-user-ID or set-group-ID bit");
	return review_print_line(out, step->mode ? kind : CHANGE_DELETED, step->path, error);
}

static int print_plan(const struct plan *plan, FILE *out, struct error *error)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < plan->count; i++)
		if (step_is_taken(plan->steps[i]))
			result = print_step(plan, plan->steps[i], out, error);
	return result;
}

static int carry_out(struct plan *plan, const struct apply_request *request, FILE *out,
		     struct error *error)
{
	size_t conflicts = plan_note_conflicts(plan);
	bool may_go_on = conflicts == 0 || request->force;
	int result = may_go_on && !request->dry_run ? plan_commit(plan, error) : 0;

	if (result == 0 && (may_go_on || request->dry_run))
		result = print_plan(plan, out, error);
	if (result < 0 || may_go_on)
		return result;
	return error_set(
		error, -EEXIST,
		"%zu conflict%s, so nothing was changed; --force takes the guest's version",
		conflicts, conflicts == 1 ? "" : "s");
}

int review_apply(struct review *review, const struct apply_request *request, FILE *out,
		 struct error *error)
{
	AUTO(close) int root = open(request->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return error_errno(error, "%s", request->folder);

	AUTO(changeset_fini) struct changeset set = CHANGESET_INIT(set);
	AUTO(originals_fini) struct originals originals = { 0 };
	AUTO(plan_fini)
	struct plan plan = { review, &set, &originals, root, .force = request->force };
	int result =
		changeset_load(&set, review, error) ?: originals_open(&originals, review, error);

	if (result == 0 && list_is_empty(&set.changes) && !set.is_incomplete)
		review_note(review, set.top.data, "no overlay has a change there");
	result = result ?: plan_lay_out(&plan, error);
	result = result ?: plan_judge(&plan);
	return result ?: carry_out(&plan, request, out, error);
}
