#include "kernel/charge.h"

#include "base/clock.h"
#include "kernel/task.h"

#include <malloc.h>
#include <string.h>

#define DEFAULT_LIMIT GIB
#define TRIM_SLACK (16 * MIB)
#define TRIM_DELAY (200 * NS_PER_MS)
#define REPORT_INTERVAL NS_PER_SECOND

/* Before each allocation. Its size keeps malloc's alignment, and pays for malloc's own header. */
struct header {
	_Alignas(max_align_t) size_t size;
};

static size_t limit = DEFAULT_LIMIT;
static size_t total, peak;

void charge_set_limit(size_t bytes)
{
	limit = bytes;
}

size_t charge_total(void)
{
	return total;
}

bool charge_take(size_t bytes)
{
	static int64_t next_report;

	if (total <= limit && bytes <= limit - total) {
		total += bytes;
		peak = MAX(peak, total);
		return true;
	}
	if (clock_now() >= next_report) {
		next_report = clock_now() + REPORT_INTERVAL;
		audit_task_limit(task_current(), "kernel-memory", limit);
	}
	return false;
}

/* Freed heap would otherwise stay charged to the container's cgroup. */
static void trim_heap(UNUSED struct timer *timer)
{
	malloc_trim(0);
	peak = total;
}

void charge_release(size_t bytes)
{
	static struct timer trim;

	total -= bytes;
	if (peak - total > TRIM_SLACK && total < peak / 2 && !trim.armed)
		timer_arm(&trim, clock_now() + TRIM_DELAY, trim_heap);
}

static size_t cost_of(size_t size)
{
	return MIN(size, SIZE_MAX / 2) + 2 * sizeof(struct header);
}

void *charged_alloc(size_t size)
{
	if (!charge_take(cost_of(size)))
		return NULL;

	struct header *header = calloc(1, sizeof(*header) + size);
	if (!header) {
		charge_release(cost_of(size));
		return NULL;
	}
	header->size = size;
	return header + 1;
}

void *charged_realloc(void *memory, size_t size)
{
	struct header *old = memory ? (struct header *)memory - 1 : NULL;
	size_t old_cost = old ? cost_of(old->size) : 0;
	size_t growth = cost_of(size) - MIN(old_cost, cost_of(size));

	if (growth && !charge_take(growth))
		return NULL;

	struct header *header = realloc(old, sizeof(*header) + size);
	if (!header) {
		charge_release(growth);
		return NULL;
	}
	charge_release(old_cost + growth - cost_of(size));
	header->size = size;
	return header + 1;
}

void charged_free(void *memory)
{
	if (!memory)
		return;

	struct header *header = (struct header *)memory - 1;
	charge_release(cost_of(header->size));
	free(header);
}
