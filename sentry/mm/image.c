#include "mm/image.h"

#include "kernel/container.h"
#include "kernel/uaccess.h"
#include "protocol/spec.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#define CHUNK_SIZE (64 * KIB)
#define YIELD_INTERVAL (16 * MIB)
#define FREEZE_MAX (5 * NS_PER_SECOND)

enum {
	PIECES_PER_LOOK = 64
};

static uint64_t image_inodes[MEMORY_FILES_MAX];
static size_t image_inode_count;

void image_add_inode(uint64_t host_inode)
{
	if (image_inode_count < MEMORY_FILES_MAX)
		image_inodes[image_inode_count++] = host_inode;
}

bool image_is_inode(uint64_t host_inode)
{
	for (size_t i = 0; host_inode && i < image_inode_count; i++)
		if (image_inodes[i] == host_inode)
			return true;
	return false;
}

void image_note(struct mm *mm, uint64_t start, uint64_t end)
{
	buffer_add(&mm->imaged, &(struct image_range){ start, end }, sizeof(struct image_range));
}

static struct image_range range_of(uint64_t address, size_t length)
{
	address = MIN(address, UADDR_LIMIT);
	return (struct image_range){ address,
				     address + align_up(MIN(length, UADDR_LIMIT), PAGE_SIZE) };
}

/* Returns whether any note overlapped the range. One that surrounds it stays: it is only a hint. */
static bool trim_notes(struct mm *mm, struct image_range range)
{
	struct image_range *notes = (struct image_range *)mm->imaged.data;
	bool overlapped = false;

	for (size_t i = 0; i < mm->imaged.size / sizeof(*notes); i++) {
		if (notes[i].start >= notes[i].end || notes[i].end <= range.start ||
		    notes[i].start >= range.end)
			continue;
		overlapped = true;
		if (notes[i].start >= range.start)
			notes[i].start = range.end;
		else if (notes[i].end <= range.end)
			notes[i].end = range.start;
	}
	return overlapped;
}

/* Takes the place of a note that has been trimmed away, so that moves do not add up. */
void image_note_move(struct mm *mm, struct image_range from, uint64_t to)
{
	struct image_range *notes = (struct image_range *)mm->imaged.data;
	struct image_range moved = { to, to + from.end - from.start };

	trim_notes(mm, from);
	for (size_t i = 0; i < mm->imaged.size / sizeof(*notes); i++) {
		if (notes[i].start >= notes[i].end) {
			notes[i] = moved;
			return;
		}
	}
	image_note(mm, moved.start, moved.end);
}

struct discard {
	struct image_range left;
	struct mm_region pieces[PIECES_PER_LOOK];
	size_t count;
};

static int collect_piece(const struct mm_region *region, void *context)
{
	struct discard *discard = context;

	if (region->start >= discard->left.end)
		return 1;
	if (region->imaged && region->end > discard->left.start)
		discard->pieces[discard->count++] = *region;
	return discard->count == PIECES_PER_LOOK;
}

int image_discard(struct task *task, uint64_t address, size_t length)
{
	if (!task->mm->imaged.size)
		return 0;

	MUTEX_GUARD(&task->mm->changing);
	struct discard discard;

	discard.left = range_of(address, length);
	if (!trim_notes(task->mm, discard.left))
		return 0;
	do {
		discard.count = 0;
		if (mm_for_each_region(task, collect_piece, &discard) < 0)
			return -ENOMEM;
		for (size_t i = 0; i < discard.count; i++) {
			uint64_t start = MAX(discard.pieces[i].start, discard.left.start);

			discard.left.start = MIN(discard.pieces[i].end, discard.left.end);
			if (mm_map(task, start, discard.left.start - start, discard.pieces[i].prot,
				   MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, NULL, 0) < 0)
				return -ENOMEM;
		}
	} while (discard.count == PIECES_PER_LOOK && discard.left.start < discard.left.end);
	return 0;
}

static int survey_region(const struct mm_region *region, void *context)
{
	struct image_survey *survey = context;

	if (region->end <= survey->range.start || region->start >= survey->range.end)
		return region->start >= survey->range.end;
	if (survey->reached == survey->range.start)
		survey->prot = region->prot;
	survey->uneven |= region->start > survey->reached || region->prot != survey->prot ||
			  region->host_inode;
	survey->imaged |= region->imaged;
	survey->pieces++;
	survey->reached = region->end;
	return 0;
}

static int copy_within(struct task *task, uint64_t from, uint64_t to, size_t size)
{
	char chunk[CHUNK_SIZE];

	for (size_t done = 0; done < size; done += CHUNK_SIZE) {
		size_t part = MIN(size - done, CHUNK_SIZE);

		if (guest_force(task, false, chunk, uaddr(from + done), part) != (ssize_t)part)
			return -EFAULT;
		if (!memory_is_zero(chunk, part) &&
		    guest_force(task, true, chunk, uaddr(to + done), part) != (ssize_t)part)
			return -ENOMEM;
		if (done && done % YIELD_INTERVAL == 0)
			fiber_yield();
	}
	return 0;
}

/* Asks the host each time: a guest could have made the notes wrong. */
int image_survey(struct task *task, struct image_range range, struct image_survey *survey)
{
	*survey = (struct image_survey){ .range = range, .reached = range.start };
	return mm_for_each_region(task, survey_region, survey) < 0 ? -ENOMEM : 0;
}

static int move_over(struct task *task, uint64_t copy, const struct image_survey *wanted)
{
	size_t size = wanted->range.end - wanted->range.start;
	struct image_survey check;
	long result =
		mm_host_call(task, (struct host_call){ .number = SYS_mprotect,
						       .args = { copy, size, wanted->prot } });

	/* The copy's address came through guest memory. */
	if (result == 0)
		result = image_survey(task, range_of(copy, size), &check);
	if (result < 0 || check.imaged)
		return -ENOMEM;
	result = mm_host_call(
		task, (struct host_call){ .number = SYS_mremap,
					  .args = { copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
						    wanted->range.start } });
	if (result >= 0)
		result = image_survey(task, wanted->range, &check);
	return result < 0 || check.imaged ? -ENOMEM : 0;
}

static int copy_out_of_image(struct task *task, uint64_t address, size_t length)
{
	MUTEX_GUARD(&task->mm->changing);
	struct image_survey survey;
	int result = image_survey(task, range_of(address, length), &survey);

	if (result < 0 || !survey.imaged)
		return result;
	if (survey.uneven || survey.reached < survey.range.end)
		return -EFAULT;

	size_t size = survey.range.end - address;
	long copy =
		mm_map(task, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, NULL, 0);
	if (copy < 0)
		return (int)copy;
	result = copy_within(task, address, copy, size);
	if (result == 0)
		result = move_over(task, copy, &survey);
	if (result < 0)
		mm_unmap(task, copy, size);
	return result;
}

int image_detach(struct task *task, uint64_t address, size_t length)
{
	struct image_survey survey;

	if (!task->mm->imaged.size || address % PAGE_SIZE)
		return 0;

	int result = image_survey(task, range_of(address, length), &survey);
	if (result < 0 || !survey.imaged)
		return result;
	if (task->mm->references == 1)
		return copy_out_of_image(task, address, length);

	/* What another thread wrote behind the copy would be lost. */
	result = container_freeze_others(task, clock_now() + FREEZE_MAX);
	if (result < 0)
		return result;
	result = copy_out_of_image(task, address, length);
	container_thaw(task_container(task));
	return result;
}
