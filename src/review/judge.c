/* Which steps of a plan are needed, which are not to be trusted, and which meet the host's work. */
#include <fcntl.h>

#include "base/auto.h"
#include "layer/span.h"
#include "review/beneath.h"
#include "review/plan.h"

static bool host_has_data(const struct plan *plan, const struct step *step)
{
	const struct change *source = &step->held->source->change;
	char target[PATH_MAX];

	if (S_ISLNK(step->mode))
		return beneath_read_link(plan->root, step->within, target) == 0 &&
		       strcmp(target, source->target) == 0;
	if (!S_ISREG(step->mode) || (uint64_t)step->host.size != source->size)
		return !S_ISREG(step->mode);

	AUTO(close) int fd = beneath_open(plan->root, step->within, O_RDONLY);
	return fd >= 0 && changeset_data_equals(plan->set, step->held, fd);
}

static bool host_has_file(const struct plan *plan, const struct step *step)
{
	mode_t compared = S_ISLNK(step->mode) ? S_IFMT : APPLIED_MODE;

	return step->mode && !((step->mode ^ step->host_mode) & compared) &&
	       host_has_data(plan, step);
}

/* A folder is listed for any change below it, with the mode that it had then. */
static bool is_folder_due(const struct step *step)
{
	if (!step->held || !step->parent)
		return false;
	return !S_ISDIR(step->host_mode) || (step->mode != (step->base.mode & APPLIED_MODE) &&
					     step->mode != (step->host_mode & APPLIED_MODE));
}

static void find_if_due(const struct plan *plan, struct step *step)
{
	if (!step->mode || S_ISDIR(step->mode)) {
		step->is_due = step->mode ? is_folder_due(step) : step->host_mode;
		return;
	}

	struct held_change *source = step->held->source;
	source->host_ino = source->host_ino ?: step->host.ino;
	step->is_due = source->host_ino != step->host.ino || !host_has_file(plan, step);
}

static enum git_zone zone_of_top(const char *path)
{
	enum git_zone zone = GIT_OUTSIDE;
	char name[NAME_MAX + 1];

	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		snprintf(name, sizeof(name), "%.*s", (int)length, path);
		zone = git_zone_of(zone, name, S_IFDIR);
	}
	return zone;
}

static int find_zone(struct plan *plan, struct step *step)
{
	step->zone = step->parent ? git_zone_of(step->parent->zone, path_last_name(step->path),
						step->mode)
				  : zone_of_top(step->path);
	if (step->host_mode && marks_have(&plan->git_linked, step->host))
		step->zone = GIT_GUARDED;
	if (!S_ISDIR(step->mode) || step->zone == GIT_GUARDED)
		return 0;

	AUTO(close) int folder = beneath_open(plan->root, step->within, O_PATH | O_DIRECTORY);
	unsigned signs = folder < 0 ? 0 : git_signs_in(folder);
	bool is_unknown = step->zone == GIT_OUTSIDE || step->zone == GIT_DATA;

	if (is_unknown && git_signs_suffice(signs))
		step->zone = GIT_FOLDER;
	else if (is_unknown && git_signs_suffice(signs | step->git_signs))
		step->zone = GIT_NEW_FOLDER;
	return folder < 0 ? 0 : git_mark_linked(folder, &plan->git_linked);
}

static void leave_out_guarded(struct plan *plan, struct step *step)
{
	struct step *top = step;

	while (top->parent && top->parent->zone == GIT_GUARDED)
		top = top->parent;
	plan_leave_out(plan, top, "it decides what git runs; --force applies it");
	step->is_left_out = true;
}

static void screen(struct plan *plan, struct step *step)
{
	const struct step *parent = step->parent;
	mode_t mode = step->mode;

	if (!step->is_due || step->is_left_out)
		return;
	if (mode && !S_ISDIR(parent->mode))
		plan_leave_out(plan, step, "it is not in a folder");
	else if (mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode))
		plan_leave_out(plan, step, "it is a device");
	else if (step->zone == GIT_GUARDED && !plan->force)
		leave_out_guarded(plan, step);
	else if (!mode && step->held && plan->set->is_incomplete && !plan->force)
		plan_leave_out(
			plan, step,
			"it may have been moved to a name that is left out; --force deletes it");
}

/* A folder that keeps a file cannot go, and one that gets a file must be there. */
static void tell_parent(struct plan *plan, const struct step *step)
{
	struct step *parent = step->parent;

	if (step->is_left_out && step->host_mode && !S_ISDIR(parent->mode)) {
		if (parent->mode)
			plan_leave_out(plan, parent, "the folder in its place has to stay");
		parent->is_left_out = true;
	}
	if (step_is_taken(step) && step->mode && !S_ISDIR(parent->host_mode))
		parent->is_due = true;
}

static struct held_change *source_of(const struct step *step)
{
	return step->mode && !S_ISDIR(step->mode) ? step->held->source : NULL;
}

/* A link is made only to a file that this run has written, so all the names are written or none. */
static void join_names(struct plan *plan)
{
	for (size_t i = 0; i < plan->count; i++)
		if (source_of(plan->steps[i]) && step_is_taken(plan->steps[i]))
			source_of(plan->steps[i])->is_due = true;
	for (size_t i = 0; i < plan->count; i++) {
		struct step *step = plan->steps[i];

		if (source_of(step) && source_of(step)->is_due &&
		    (step->zone != GIT_GUARDED || plan->force))
			step->is_due = true;
	}
}

int plan_judge(struct plan *plan)
{
	for (size_t i = 1; i < plan->count; i++)
		if (plan->steps[i]->mode)
			plan->steps[i]->parent->git_signs |=
				git_sign_of(path_last_name(plan->steps[i]->path));
	for (size_t i = 0; i < plan->count; i++) {
		struct step *step = plan->steps[i];
		int result = find_zone(plan, step);

		if (result < 0)
			return result;
		step->is_left_out |= step->parent && step->parent->is_left_out;
		find_if_due(plan, step);
		screen(plan, step);
	}
	join_names(plan);
	for (size_t i = plan->count - 1; i > 0; i--)
		tell_parent(plan, plan->steps[i]);
	return 0;
}

static bool is_copy_of(const struct plan *plan, const struct step *step,
		       const struct original *original)
{
	AUTO(span_close) struct span ours = { .fd = -1, .size = step->host.size };
	AUTO(span_close) struct span theirs = { .fd = -1, .size = original->status.st_size };
	char target[PATH_MAX], other[PATH_MAX];

	if (ours.size != theirs.size || ((step->host_mode ^ original->status.st_mode) & S_IFMT))
		return false;
	if (S_ISLNK(step->host_mode))
		return beneath_read_link(plan->root, step->within, target) == 0 &&
		       beneath_read_link(original->root, original->path, other) == 0 &&
		       strcmp(target, other) == 0;
	if (!S_ISREG(step->host_mode))
		return true;
	ours.fd = beneath_open(plan->root, step->within, O_RDONLY);
	theirs.fd = beneath_open(original->root, original->path, O_RDONLY);
	return ours.fd >= 0 && theirs.fd >= 0 && span_equals(&ours, &theirs);
}

/* The folder may be the one below the overlay, or a copy of it. */
static bool is_as_guest_found_it(const struct plan *plan, const struct step *step,
				 const struct original *original)
{
	const struct stat *first = &original->status;
	struct stat host;

	if (beneath_stat(plan->root, step->within, &host) < 0)
		return false;
	if (original->root < 0 || (first->st_dev == host.st_dev && first->st_ino == host.st_ino))
		return originals_is_untouched(plan->originals, &host, &step->base);
	if (marks_have(&plan->originals->receipts, step->host) ||
	    base_describes(&step->base, &host))
		return true;
	return first->st_mode &&
	       (original->is_in_image ||
		originals_is_untouched(plan->originals, first, &step->base)) &&
	       is_copy_of(plan, step, original);
}

/* Returns NULL if there is none. A folder of the host's is judged by the files in it. */
static const char *find_conflict(const struct plan *plan, const struct step *step)
{
	const struct change_base *base = &step->base;
	struct original original;

	if (!step_is_taken(step) || S_ISDIR(step->host_mode))
		return NULL;
	if (originals_find(plan->originals, step->path, &original) < 0)
		original.root = -1;
	if (!step->host_mode)
		return base->is_recorded && base->mode && !S_ISDIR(base->mode) &&
				       !original.status.st_mode
			       ? "conflict: the host has deleted it"
			       : NULL;
	if (is_as_guest_found_it(plan, step, &original) ||
	    (source_of(step) && host_has_file(plan, step)))
		return NULL;
	if (!step->held && step->mode)
		return "conflict: on the host it is not a folder";
	if (!base->since.tv_sec)
		return "conflict: an earlier Picket kept no record of the host's version";
	return base->is_recorded && !base->mode ? "conflict: the host has made a file of this name"
						: "conflict: the host has changed it";
}

size_t plan_note_conflicts(const struct plan *plan)
{
	size_t count = 0;

	for (size_t i = 0; i < plan->count; i++) {
		const char *conflict = find_conflict(plan, plan->steps[i]);

		if (conflict)
			review_note(plan->review, plan->steps[i]->path, conflict);
		count += conflict != NULL;
	}
	return count;
}
