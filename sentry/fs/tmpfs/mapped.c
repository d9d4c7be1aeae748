/* Holes that guests fill through mappings, which the sentry does not see happen.
 *
 * A file system with a size has a store of that size on the host, so a fault past it gives SIGBUS
 * as on Linux. But the host knows nothing of files on the heap, nor of the
 * limit on all files together, and what passes that one would fill the sandbox's memory for
 * good. So while the mapped holes are more than would fit, the sentry counts them as often as it
 * must to catch a writer soon after the limit, and sends the signal itself. */
#include "fs/tmpfs/inode.h"

#include "kernel/container.h"
#include "kernel/signal.h"
#include "kernel/usage.h"
#include "mm/mm.h"

/* Faster than page faults fill memory. */
#define BYTES_PER_NS 4
#define INTERVAL_MIN NS_PER_MS
/* How far past a limit the sentry lets the host's own answer come first. */
#define TOLERANCE ((int64_t)MIB)
/* Between two counts, a writer may pass the limit by one part in so many of the memory limit. */
#define OVERRUN_SHARE 16

static struct list mapped = LIST_INIT(mapped);
static struct timer next_count;

static uint64_t holes_in(const struct tmp_inode *inode)
{
	uint64_t size = align_up(inode->inode.attr.size, PAGE_SIZE);

	return size - MIN(inode->usage, size);
}

/* Negative past a limit. */
static int64_t room_for(const struct tmp_inode *inode)
{
	return MIN(tmp_balance(tmp_superblock_of(inode)), account_balance(inode->data.mapper));
}

static uint64_t shared_memory_of(const struct task *task)
{
	AUTO(buffer_fini) struct buffer status = { 0 };

	return task_read_host_file(task, "status", &status) < 0
		       ? 0
		       : host_text_field(&status, "RssShmem:");
}

/* The host does not say who made a page. Of those who map the file, take who has touched most. */
static struct task *likely_writer(const struct tmp_inode *inode)
{
	struct task *writer = NULL;
	uint64_t most = 0;

	list_for_each(struct container, container, &containers, link) {
		list_for_each(struct process, process, &container->processes, container_link) {
			struct task *task = process_any_task(process);
			uint64_t touched = task && task->mm && mm_has_inode(task->mm, &inode->inode)
						   ? shared_memory_of(task)
						   : 0;

			if (touched > most) {
				most = touched;
				writer = task;
			}
		}
	}
	return writer;
}

static void check(struct tmp_inode *inode)
{
	tmp_data_recount(inode);

	bool overran = inode->data.grew_unseen && room_for(inode) < -TOLERANCE;
	struct task *writer = overran ? likely_writer(inode) : NULL;

	inode->data.grew_unseen = false;
	if (!writer)
		return;
	tmp_report_full(tmp_superblock_of(inode), writer, account_balance(inode->data.mapper) < 0);
	signal_force(writer, &(siginfo_t){ .si_signo = SIGBUS, .si_code = BUS_ADRERR });
}

static void count_all(struct timer *timer)
{
	uint64_t holes = 0, leeway = UINT64_MAX;
	int64_t least_room = INT64_MAX;

	list_for_each(struct tmp_inode, inode, &mapped, data.mapped_link) {
		check(inode);
		if (!holes_in(inode))
			continue;

		int64_t room = MAX(room_for(inode), 0);
		uint64_t memory =
			account_limit(inode->data.mapper) ?: tmp_superblock_of(inode)->quota->limit;

		holes += MIN(holes_in(inode), UINT64_MAX - holes);
		least_room = MIN(least_room, room);
		leeway = MIN(leeway, room + memory / OVERRUN_SHARE);
	}
	if (holes > (uint64_t)least_room)
		timer_arm(timer, clock_now() + MAX((int64_t)(leeway / BYTES_PER_NS), INTERVAL_MIN),
			  count_all);
}

void tmp_mapped_reconsider(void)
{
	int64_t soon = list_is_empty(&mapped) ? NO_DEADLINE : clock_now() + INTERVAL_MIN;

	if (soon < (next_count.armed ? next_count.deadline : NO_DEADLINE))
		timer_arm(&next_count, soon, count_all);
}

/* A memfd has no size limit on Linux either, and goes with the process that the host then kills. */
void tmp_mapped_begin(struct tmp_inode *inode)
{
	struct tmp_data *data = &inode->data;

	tmp_data_recount(inode);
	account_put(data->mapper);
	data->mapper = account_get(account_current());
	if (!memfd_is_one(inode) && !list_is_linked(&data->mapped_link))
		list_append(&mapped, &data->mapped_link);
	if (data->sparse)
		tmp_mapped_reconsider();
}

void tmp_mapped_end(struct inode *generic)
{
	struct tmp_inode *inode = tmp_inode_of(generic);
	const struct tmp_superblock *fs = tmp_superblock_of(inode);

	tmp_data_recount(inode);
	if (list_is_linked(&inode->data.mapped_link) && holes_in(inode) && tmp_balance(fs) <= 0)
		tmp_report_full(fs, task_current(), false);
	list_remove(&inode->data.mapped_link);
}
