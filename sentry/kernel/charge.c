#include "kernel/charge.h"

#include "base/clock.h"
#include "kernel/account.h"
#include "kernel/task.h"

#include <malloc.h>
#include <string.h>

#define DEFAULT_LIMIT GIB
#define TRIM_SLACK (16 * MIB)
#define TRIM_DELAY (200 * NS_PER_MS)
#define REPORT_INTERVAL NS_PER_SECOND
/* One part in so many of the budget is only for processes that hold little. */
#define SPARED_SHARE 16

/* Before each allocation. Its size keeps malloc's alignment, and pays for malloc's own header. */
struct header {
	_Alignas(max_align_t) size_t size;
	struct account *account;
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

static bool fits(struct account *account, size_t bytes)
{
	size_t ceiling = account_is_heavy(account, ACCOUNT_KERNEL, bytes)
				 ? limit - account_reserve_kept(limit / SPARED_SHARE, bytes)
				 : limit;

	return total <= ceiling && bytes <= ceiling - total &&
	       account_room(account, ACCOUNT_KERNEL, bytes) == bytes;
}

static bool take(struct account *account, size_t bytes)
{
	static int64_t next_report;

	if (fits(account, bytes)) {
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

bool charge_take(size_t bytes)
{
	return take(NULL, bytes);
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

static void *header_init(struct header *header, size_t size, struct account *account)
{
	*header = (struct header){ size, account_get(account) };
	account_add(account, ACCOUNT_KERNEL, (int64_t)cost_of(size));
	return header + 1;
}

static void header_fini(struct header header)
{
	account_add(header.account, ACCOUNT_KERNEL, -(int64_t)cost_of(header.size));
	account_put(header.account);
}

static struct header *header_of(const void *memory)
{
	return (struct header *)memory - 1;
}

void *charged_alloc(size_t size)
{
	struct account *account = account_current();

	if (!take(account, cost_of(size)))
		return NULL;

	struct header *header = calloc(1, sizeof(*header) + size);
	if (!header) {
		charge_release(cost_of(size));
		return NULL;
	}
	return header_init(header, size, account);
}

void *charged_realloc(void *memory, size_t size)
{
	struct header old = memory ? *header_of(memory) : (struct header){ 0 };
	struct account *account = memory ? old.account : account_current();
	size_t old_cost = memory ? cost_of(old.size) : 0;
	size_t growth = cost_of(size) - MIN(old_cost, cost_of(size));

	if (growth && !take(account, growth))
		return NULL;

	struct header *header = realloc(memory ? header_of(memory) : NULL, sizeof(*header) + size);
	if (!header) {
		charge_release(growth);
		return NULL;
	}
	charge_release(old_cost + growth - cost_of(size));
	memory = header_init(header, size, account);
	header_fini(old);
	return memory;
}

void charged_free(void *memory)
{
	if (!memory)
		return;
	charge_release(cost_of(header_of(memory)->size));
	header_fini(*header_of(memory));
	free(header_of(memory));
}

struct account *charged_payer(const void *memory)
{
	return header_of(memory)->account;
}

bool charged_hand_over(void *memory, struct account *account)
{
	struct header old = *header_of(memory);

	if (account_room(account, ACCOUNT_KERNEL, cost_of(old.size)) < cost_of(old.size))
		return false;
	header_init(header_of(memory), old.size, account);
	header_fini(old);
	return true;
}
