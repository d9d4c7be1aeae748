/* Carrying a plan out.
 *
 * Each call that changes the host is given one name, in a folder that was opened beneath the root
 * with no link followed. No file of the host's is ever written or given a mode, since it may have
 * another name elsewhere: a draft is made beside it, and renamed. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>

#include "base/auto.h"
#include "base/io.h"
#include "review/beneath.h"
#include "review/plan.h"
#include "review/xattrs.h"

#define DRAFT_NAME_SIZE 32

static int checked(int status)
{
	return status < 0 ? -errno : 0;
}

/* The host may have gone on working since the plan was made. */
static int check_unchanged(int folder, const struct step *step, bool is_there)
{
	struct stat now;

	if (fstatat(folder, path_last_name(step->path), &now, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	return is_there && mark_equals(mark_of(&now), step->host) ? 0 : -ESTALE;
}

static bool clears_name(const struct step *step)
{
	return step->host_mode && (!step->mode || S_ISDIR(step->mode) != S_ISDIR(step->host_mode));
}

static int remove_old(const struct plan *plan, const struct step *step)
{
	AUTO(close) int folder = beneath_open_parent(plan->root, step->within);
	const char *name = path_last_name(step->path);

	if (folder < 0)
		return folder;
	if (S_ISDIR(step->host_mode))
		return checked(unlinkat(folder, name, AT_REMOVEDIR));
	return check_unchanged(folder, step, true) ?: checked(unlinkat(folder, name, 0));
}

/* Root may not give a file away on every file system, and then it stays root's. */
static int give_to_owner(int folder, const char *name, const struct step *step)
{
	if (geteuid() != 0 ||
	    fchownat(folder, name, step->uid, step->gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
		return 0;
	return errno == EPERM || errno == EINVAL ? 0 : -errno;
}

/* Zeroes are left as holes. */
static int write_data(const struct plan *plan, const struct step *step, int file)
{
	struct change_data data = changeset_data(plan->set, step->held);
	char chunk[REVIEW_CHUNK_SIZE];
	struct error ignored = { 0 };

	for (uint64_t offset;;) {
		ssize_t count = change_data_read(&data, chunk, sizeof(chunk), &offset, &ignored);

		if (count <= 0)
			return (int)count
				       ?: checked(ftruncate(file, step->held->source->change.size));

		if (memory_is_zero(chunk, count))
			continue;

		int result = lseek(file, offset, SEEK_SET) < 0 ? -errno
							       : io_write_all(file, chunk, count);
		if (result < 0)
			return result;
	}
}

static int take_attributes(int folder, const struct step *step, int draft)
{
	if (!S_ISREG(step->host_mode) || !S_ISREG(step->mode))
		return 0;

	AUTO(close)
	int old = openat(folder, path_last_name(step->path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (old < 0)
		return errno == ENOENT ? 0 : -errno;
	return xattrs_carry_over(old, draft);
}

static int draft_node(const struct plan *plan, const struct step *step, int folder,
		      const char *draft)
{
	bool is_fifo = S_ISFIFO(step->mode);

	if (is_fifo && mkfifoat(folder, draft, S_IRUSR | S_IWUSR) < 0)
		return -errno;

	AUTO(close)
	int file = openat(folder, draft,
			  O_NOFOLLOW | O_CLOEXEC |
				  (is_fifo ? O_RDONLY | O_NONBLOCK : O_WRONLY | O_CREAT | O_EXCL),
			  S_IRUSR | S_IWUSR);
	int result = file < 0 ? -errno : is_fifo ? 0 : write_data(plan, step, file);

	result = result ?: take_attributes(folder, step, file) ?: give_to_owner(file, "", step);
	return result ?: checked(fchmod(file, step->mode & ACCESSPERMS));
}

static int draft_file(const struct plan *plan, const struct step *step, int folder,
		      const char *draft)
{
	const struct held_change *source = step->held->source;

	if (source->written_as) {
		AUTO(close) int from = beneath_open_parent(plan->root, source->written_as);

		return from < 0 ? from
				: checked(linkat(from, path_last_name(source->written_as), folder,
						 draft, 0));
	}
	if (!S_ISLNK(step->mode))
		return draft_node(plan, step, folder, draft);
	return checked(symlinkat(source->change.target, folder, draft))
		       ?: give_to_owner(folder, draft, step);
}

static int add_receipt(int folder, const struct step *step, struct buffer *receipts)
{
	struct stat made;

	if (fstatat(folder, path_last_name(step->path), &made, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;

	struct mark marks[] = { mark_of(&made), mark_at(&made, step->path) };
	buffer_add(receipts, marks, sizeof(marks));
	return 0;
}

static int make_file(const struct plan *plan, const struct step *step, int folder)
{
	char draft[DRAFT_NAME_SIZE];
	uint64_t number;

	if (getrandom(&number, sizeof(number), 0) < 0)
		return -errno;
	snprintf(draft, sizeof(draft), ".picket-%016" PRIx64, number);

	int result = draft_file(plan, step, folder, draft);
	result = result ?: check_unchanged(folder, step, step->host_mode && !clears_name(step));
	result = result ?: checked(renameat(folder, draft, folder, path_last_name(step->path)));
	if (result < 0) {
		unlinkat(folder, draft, 0);
		return result;
	}
	step->held->source->written_as = step->held->source->written_as ?: step->within;
	return 0;
}

static int make_new(const struct plan *plan, const struct step *step, struct buffer *receipts)
{
	AUTO(close) int folder = beneath_open_parent(plan->root, step->within);
	const char *name = path_last_name(step->path);

	if (folder < 0)
		return folder;
	if (!S_ISDIR(step->mode))
		return make_file(plan, step, folder) ?: add_receipt(folder, step, receipts);
	if (S_ISDIR(step->host_mode))
		return 0;
	if (mkdirat(folder, name, step->held ? S_IRWXU : ACCESSPERMS) < 0)
		return -errno;
	return give_to_owner(folder, name, step) ?: add_receipt(folder, step, receipts);
}

/* The other bits stay as the host has them. */
static int set_folder_mode(const struct plan *plan, const struct step *step, mode_t mode)
{
	AUTO(close) int folder = beneath_open(plan->root, step->within, O_RDONLY | O_DIRECTORY);
	struct stat now;

	if (folder < 0 || fstat(folder, &now) < 0)
		return folder < 0 ? folder : -errno;
	return checked(
		fchmod(folder, (now.st_mode & ALLPERMS & ~ACCESSPERMS) | (mode & ACCESSPERMS)));
}

static bool is_read_only_folder(const struct step *step)
{
	return step->parent && S_ISDIR(step->host_mode) && !(step->host_mode & S_IWUSR);
}

static void settle(struct plan *plan, struct step *step, int result)
{
	if (result < 0)
		plan_leave_out(plan, step,
			       result == -ESTALE ? "the host has just changed it"
						 : strerror(-result));
}

static void finish_folder(struct plan *plan, struct step *step)
{
	if (step_is_taken(step) && S_ISDIR(step->mode) && step->held)
		settle(plan, step, set_folder_mode(plan, step, step->mode));
	else if (is_read_only_folder(step) && (!step_is_taken(step) || S_ISDIR(step->mode)))
		settle(plan, step, set_folder_mode(plan, step, step->host_mode));
}

static void note_other_lists(const struct plan *plan, const struct step *step)
{
	if (!step->held || !step->held->lists || !step->mode || step->is_left_out)
		return;

	AUTO(close) int file = beneath_open(plan->root, step->within, O_PATH);
	if (file >= 0 && xattrs_sum_lists_of(file) != step->held->lists)
		review_omit(plan->review, step->path, "its access control list");
}

int plan_commit(struct plan *plan, struct error *error)
{
	AUTO(buffer_fini) struct buffer receipts = { 0 };
	struct step **steps = plan->steps;

	for (size_t i = 1; i < plan->count; i++)
		if (is_read_only_folder(steps[i]))
			set_folder_mode(plan, steps[i], steps[i]->host_mode | S_IWUSR);
	for (size_t i = plan->count - 1; i > 0; i--)
		if (step_is_taken(steps[i]) && clears_name(steps[i]))
			settle(plan, steps[i], remove_old(plan, steps[i]));
	for (size_t i = 1; i < plan->count; i++) {
		steps[i]->is_left_out |= steps[i]->mode && steps[i]->parent->is_left_out;
		if (step_is_taken(steps[i]) && steps[i]->mode)
			settle(plan, steps[i], make_new(plan, steps[i], &receipts));
	}
	for (size_t i = plan->count - 1; i > 0; i--)
		finish_folder(plan, steps[i]);
	for (size_t i = 1; i < plan->count; i++)
		note_other_lists(plan, steps[i]);

	int result = originals_add_receipts(plan->originals, &receipts);
	if (result < 0)
		review_note(
			plan->review, steps[0]->path,
			"what was applied cannot be recorded, so it may pass for the host's work");
	/* The sandbox's copy may be deleted next. */
	return syncfs(plan->root) < 0 ? error_errno(error, "cannot write the changes to disk") : 0;
}
