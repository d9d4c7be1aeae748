/* mremap() of memory that came from a snapshot.
 *
 * What the guest takes for one anonymous mapping is several on the host, some of them of the
 * snapshot's file. Those must never grow, since other processes' pages come next in that file. So
 * growth is new anonymous memory, and a move is made piece by piece. Nothing is copied, so no write
 * of another thread can be lost. */
#include "mm/image.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#define MUST_MOVE (MREMAP_FIXED | MREMAP_DONTUNMAP)

enum {
	PIECES_PER_LOOK = 64
};

struct pieces {
	struct image_range within;
	struct piece {
		struct image_range range;
		bool imaged;
	} of[PIECES_PER_LOOK];
	size_t count;
};

static long remap_on_host(struct task *task, struct image_remap request)
{
	return mm_host_call(task, (struct host_call){ .number = SYS_mremap,
						      .args = { request.address, request.old_size,
								request.new_size, request.flags,
								request.new_address } });
}

static long map_fresh(struct task *task, uint64_t address, size_t size, int prot, int flags)
{
	return mm_map(task, address, size, prot, MAP_PRIVATE | MAP_NORESERVE | flags, NULL, 0);
}

static int collect_piece(const struct mm_region *region, void *context)
{
	struct pieces *pieces = context;
	struct image_range range = { MAX(region->start, pieces->within.start),
				     MIN(region->end, pieces->within.end) };

	if (range.start < range.end)
		pieces->of[pieces->count++] = (struct piece){ range, region->imaged };
	return pieces->count == PIECES_PER_LOOK || region->end >= pieces->within.end;
}

/* Returns how many bytes it has moved. */
static size_t move_pieces(struct task *task, uint64_t from, uint64_t to, size_t size)
{
	struct pieces pieces = { .within = { from, from + size } };

	do {
		pieces.count = 0;
		mm_for_each_region(task, collect_piece, &pieces);
		for (const struct piece *piece = pieces.of; piece < pieces.of + pieces.count;
		     piece++) {
			size_t length = piece->range.end - piece->range.start;
			uint64_t target = to + (piece->range.start - from);

			if (remap_on_host(task,
					  (struct image_remap){ piece->range.start, length, length,
								MREMAP_MAYMOVE | MREMAP_FIXED,
								target }) < 0)
				return pieces.within.start - from;
			if (piece->imaged)
				image_note_move(task->mm, piece->range, target);
			pieces.within.start = piece->range.end;
		}
	} while (pieces.count && pieces.within.start < pieces.within.end);
	return pieces.within.start - from;
}

static long move(struct task *task, const struct image_remap *request, int prot)
{
	size_t kept = MIN(request->old_size, request->new_size);
	long target =
		map_fresh(task, request->flags & MUST_MOVE ? request->new_address : 0,
			  request->new_size, prot, request->flags & MREMAP_FIXED ? MAP_FIXED : 0);

	if (target < 0)
		return target;

	size_t moved = move_pieces(task, request->address, target, kept);
	if (moved < kept) {
		mm_unmap(task, target + moved, request->new_size - moved);
		move_pieces(task, target, request->address, moved);
		return -ENOMEM;
	}
	if (request->flags & MREMAP_DONTUNMAP)
		map_fresh(task, request->address, kept, prot, MAP_FIXED_NOREPLACE);
	else if (kept < request->old_size)
		mm_unmap(task, request->address + kept, request->old_size - kept);
	return target;
}

static bool is_valid(const struct image_remap *request)
{
	uint64_t flags = request->flags;

	if ((flags & ~(MREMAP_MAYMOVE | MUST_MOVE)) || !request->new_size ||
	    ((flags & MREMAP_DONTUNMAP) && request->old_size != request->new_size))
		return false;
	if (!(flags & MUST_MOVE))
		return true;
	return (flags & MREMAP_MAYMOVE) && request->new_address % PAGE_SIZE == 0 &&
	       request->new_address <= UADDR_LIMIT - request->new_size &&
	       (request->new_address >= request->address + request->old_size ||
		request->address >= request->new_address + request->new_size);
}

static long remap_pieces(struct task *task, const struct image_remap *request,
			 const struct image_survey *survey)
{
	uint64_t old_end = request->address + request->old_size;
	uint64_t new_end = request->address + request->new_size;
	bool may_stay = !(request->flags & MUST_MOVE);

	if (!is_valid(request))
		return -EINVAL;
	if (may_stay && new_end == old_end)
		return (long)request->address;
	if (may_stay && new_end < old_end)
		return mm_unmap(task, new_end, old_end - new_end) ?: (long)request->address;
	if (survey->uneven || survey->reached < old_end)
		return -EFAULT;
	if (may_stay &&
	    map_fresh(task, old_end, new_end - old_end, survey->prot, MAP_FIXED_NOREPLACE) >= 0)
		return (long)request->address;
	return request->flags & MREMAP_MAYMOVE ? move(task, request, survey->prot) : -ENOMEM;
}

long image_remap(struct task *task, struct image_remap request)
{
	if (!task->mm->imaged.size)
		return remap_on_host(task, request);
	if (request.address % PAGE_SIZE || request.new_size > UADDR_LIMIT)
		return -EINVAL;
	if (request.address > UADDR_LIMIT || request.old_size > UADDR_LIMIT)
		return -EFAULT;
	request.old_size = align_up(request.old_size, PAGE_SIZE);
	request.new_size = align_up(request.new_size, PAGE_SIZE);

	/* Imaged pages move only under this lock, so none can come to where the survey found none.
	 * The host grows the mapping at the address, even with an old size of 0. */
	MUTEX_GUARD(&task->mm->changing);
	struct image_range old = { request.address,
				   request.address + MAX(request.old_size, PAGE_SIZE) };
	struct image_survey survey;
	int result = image_survey(task, old, &survey);

	if (result < 0)
		return result;
	if (!survey.imaged && (survey.pieces <= 1 || survey.uneven))
		return remap_on_host(task, request);
	return request.old_size ? remap_pieces(task, &request, &survey) : -EINVAL;
}
