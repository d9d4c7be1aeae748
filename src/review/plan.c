#include "review/plan.h"

#include "base/auto.h"
#include "review/beneath.h"

void plan_leave_out(struct plan *plan, struct step *step, const char *reason)
{
	if (!step->is_noted)
		review_omit(plan->review, step->path, reason);
	step->is_left_out = step->is_noted = true;
}

static struct step *find(const struct plan *plan, const char *path, size_t length)
{
	hash_for_each_match(struct step, step, &plan->paths, link, hash_bytes(path, length, 0))
		if (strncmp(step->path, path, length) == 0 && !step->path[length])
			return step;
	return NULL;
}

/* A new file belongs to whoever has the old one, or else its folder. */
static void look_at_host(struct plan *plan, struct step *step)
{
	struct stat host;
	int result = beneath_stat(plan->root, step->within, &host);

	step->host_mode = host.st_mode;
	step->host = mark_of(&host);
	step->uid = host.st_mode || !step->parent ? host.st_uid : step->parent->uid;
	step->gid = host.st_mode || !step->parent ? host.st_gid : step->parent->gid;
	if (step->parent && step->parent->is_left_out)
		step->is_left_out = true;
	else if (result < 0)
		plan_leave_out(plan, step, strerror(-result));
}

static bool make_room(struct plan *plan)
{
	if (plan->count < plan->capacity)
		return true;

	struct step **steps = reallocarray(plan->steps, 2 * plan->count + 1, sizeof(*steps));
	if (steps) {
		plan->steps = steps;
		plan->capacity = 2 * plan->count + 1;
	}
	return steps;
}

/* It begins as a folder on the way. */
static struct step *add(struct plan *plan, struct step *parent, const char *path, size_t length)
{
	struct step *step = make_room(plan) ? calloc(1, sizeof(*step) + length + 1) : NULL;

	if (!step)
		return NULL;
	memcpy(step->path, path, length);
	step->within = path_below(step->path, plan->set->top.data);
	step->parent = parent;
	step->mode = S_IFDIR;
	plan->steps[plan->count++] = step;
	hash_add(&plan->paths, &step->link, hash_bytes(path, length, 0));
	look_at_host(plan, step);
	return step;
}

/* Finds or makes the step for a path at or below the top, and those above it. */
static struct step *reach(struct plan *plan, const char *path)
{
	size_t end = strlen(path), length = end;
	struct step *step;

	while (!(step = find(plan, path, length)))
		length = ((const char *)memrchr(path, '/', length) ?: path) - path;
	while (step && length < end) {
		length += 1 + strcspn(path + length + 1, "/");
		step = add(plan, step, path, length);
	}
	return step;
}

static bool was_applied(const struct plan *plan, const char *within, const char *path)
{
	struct stat host;

	return beneath_stat(plan->root, within, &host) == 0 &&
	       marks_have(&plan->originals->receipts, mark_at(&host, path));
}

/* Each file gets a step, so that each is looked at for a conflict. A later change may claim it. */
static int add_removals(struct plan *plan, struct step *folder, bool only_applied)
{
	AUTO(buffer_fini) struct buffer path = { 0 };
	const struct buffer *top = &plan->set->top;
	struct strv paths = { 0 };
	int failure = beneath_list(plan->root, folder->within, &paths);
	int result = 0;

	if (failure < 0)
		plan_leave_out(plan, folder, strerror(-failure));
	for (size_t i = 0; failure == 0 && result == 0 && i < paths.count; i++) {
		buffer_clear(&path);
		buffer_printf(&path, "%s%s%s", top->data, top->size ? "/" : "", paths.items[i]);
		if (only_applied && !path.failed && !was_applied(plan, paths.items[i], path.data))
			continue;

		struct step *step = path.failed ? NULL : reach(plan, path.data);
		if (!step) {
			result = -ENOMEM;
		} else if (!step->held) {
			step->mode = 0;
			step->base = (struct change_base){ .since = folder->base.since };
		}
	}
	strv_fini(&paths);
	return result;
}

/* A folder that the guest made has no list of deletions, so what an earlier run put in it and the
 * guest has dropped since is known only by its receipt. */
static bool may_hold_dropped(const struct plan *plan, const struct step *step)
{
	const struct held_change *above = step->parent ? step->parent->held : NULL;

	return step->held->change.kind == CHANGE_ADDED && plan->originals->receipts.count > 0 &&
	       !plan->set->is_incomplete && !(above && above->change.kind == CHANGE_ADDED);
}

static int add_change(struct plan *plan, struct held_change *held, struct error *error)
{
	struct step *step = reach(plan, held->change.path);
	mode_t mode = held->change.mode;

	if (!step)
		return -ENOMEM;
	if (!step->parent && !S_ISDIR(mode))
		return error_raise(error, ERROR_INVALID, "%s is not a folder in the sandbox%s",
				   plan->review->path, mode ? "" : " any more");
	step->held = held;
	step->mode = mode & APPLIED_MODE;
	step->base = held->change.base;
	if (!S_ISDIR(step->host_mode))
		return 0;
	if (!S_ISDIR(mode) || held->follows_deletion)
		return add_removals(plan, step, false);
	return may_hold_dropped(plan, step) ? add_removals(plan, step, true) : 0;
}

int plan_lay_out(struct plan *plan, struct error *error)
{
	int result = add(plan, NULL, plan->set->top.data, plan->set->top.size) ? 0 : -ENOMEM;

	list_for_each(struct held_change, held, &plan->set->changes, link)
		result = result ?: add_change(plan, held, error);
	return result;
}

void plan_fini_auto(struct plan *plan)
{
	for (size_t i = 0; i < plan->count; i++)
		free(plan->steps[i]);
	free(plan->steps);
	hash_fini(&plan->paths);
	marks_fini(&plan->git_linked);
}
