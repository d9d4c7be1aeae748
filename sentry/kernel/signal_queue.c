/* Pending signals: queueing them, and taking them again. */
#include "kernel/signal_queue.h"

#include "kernel/charge.h"
#include "kernel/process_timer.h"

/* Faults are taken first, so that their handlers see the registers that caused them. */
#define SYNCHRONOUS                                                                            \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSYS))

void signal_queue_init(struct signal_queue *queue)
{
	queue->pending = 0;
	list_init(&queue->entries);
}

bool signal_queue_append(struct process *process, struct signal_queue *queue, const siginfo_t *info)
{
	struct signal_entry *entry = charged_alloc(sizeof(*entry));

	if (!entry)
		return false;
	entry->info = *info;
	list_append(&queue->entries, &entry->link);
	process->signals.queued++;
	queue->pending |= SIGNAL_BIT(info->si_signo);
	return true;
}

int signal_queue_add(struct process *process, struct signal_queue *queue, const siginfo_t *info)
{
	bool realtime = info->si_signo >= SIGNAL_FIRST_REALTIME;
	bool exempt = (!realtime && info->si_code >= 0) || info->si_code == SI_TIMER;
	bool has_room = process->signals.queued < process->limits[RLIMIT_SIGPENDING].rlim_cur;

	if (!realtime && info->si_code != SI_TIMER && (queue->pending & SIGNAL_BIT(info->si_signo)))
		return 0;
	if ((exempt || has_room) && signal_queue_append(process, queue, info))
		return 0;
	if (realtime && info->si_code != SI_USER)
		return -EAGAIN;
	queue->pending |= SIGNAL_BIT(info->si_signo);
	return 0;
}

static void entry_free(struct process *process, struct signal_entry *entry)
{
	list_remove(&entry->link);
	process->signals.queued--;
	charged_free(entry);
}

void signal_queue_discard(struct process *process, struct signal_queue *queue, uint64_t set)
{
	if (!(queue->pending & set))
		return;
	queue->pending &= ~set;
	list_for_each_safe(struct signal_entry, entry, &queue->entries, link)
		if (set & SIGNAL_BIT(entry->info.si_signo))
			entry_free(process, entry);
}

static int queue_take(struct process *process, struct signal_queue *queue, uint64_t set,
		      siginfo_t *info)
{
	uint64_t ready = queue->pending & set;
	bool found = false;

	if (!ready)
		return 0;

	int signo = __builtin_ctzll(ready & SYNCHRONOUS ? ready & SYNCHRONOUS : ready) + 1;
	*info = (siginfo_t){ .si_signo = signo, .si_code = SI_USER };
	list_for_each_safe(struct signal_entry, entry, &queue->entries, link) {
		if (entry->info.si_signo != signo)
			continue;
		if (found)
			return signo;
		*info = entry->info;
		entry_free(process, entry);
		found = true;
	}
	queue->pending &= ~SIGNAL_BIT(signo);
	return signo;
}

int signal_dequeue(struct task *task, uint64_t set, siginfo_t *info)
{
	struct process *process = task->process;
	int signo = queue_take(process, &task->signals.queue, set, info);

	if (!signo)
		signo = queue_take(process, &process->signals.queue, set, info);
	if (signo && info->si_code == SI_TIMER)
		posix_timer_signal_taken(process, info);
	return signo;
}

uint64_t signal_pending_set(const struct task *task)
{
	return task->signals.queue.pending | task->process->signals.queue.pending;
}

static bool is_from_timer(const siginfo_t *info, int timer_id)
{
	return info->si_code == SI_TIMER &&
	       (timer_id == SIGNAL_ANY_TIMER || info->si_timerid == timer_id);
}

siginfo_t *signal_find_timer(struct process *process, struct task *task, int timer_id)
{
	struct signal_queue *queue = task ? &task->signals.queue : &process->signals.queue;

	list_for_each(struct signal_entry, entry, &queue->entries, link)
		if (is_from_timer(&entry->info, timer_id))
			return &entry->info;
	return NULL;
}

static void queue_discard_timer(struct process *process, struct signal_queue *queue, int timer_id)
{
	uint64_t discarded = 0, kept = 0;

	list_for_each_safe(struct signal_entry, entry, &queue->entries, link) {
		if (is_from_timer(&entry->info, timer_id)) {
			discarded |= SIGNAL_BIT(entry->info.si_signo);
			entry_free(process, entry);
		} else {
			kept |= SIGNAL_BIT(entry->info.si_signo);
		}
	}
	queue->pending &= ~discarded | kept;
}

void signal_discard_timer(struct process *process, int timer_id)
{
	if (!process->signals.queued)
		return;
	queue_discard_timer(process, &process->signals.queue, timer_id);
	list_for_each(struct task, task, &process->tasks, sibling)
		queue_discard_timer(process, &task->signals.queue, timer_id);
}
