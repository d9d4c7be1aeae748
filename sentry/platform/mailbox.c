/* The mailbox lane: pages that one guest thread shares with the sentry.
 *
 * A thread gets one when its address space has made enough calls to repay the cost. Its GS base
 * points at it; a guest that uses GS itself just stays on notify. A mailbox never leaves its
 * address space, whose threads can speak for each other anyway. There it passes from thread to
 * thread. */
#include "base/auto.h"
#include "platform/lanes.h"

#include <linux/audit.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
	/* What a mailbox costs, and what one would have saved a call. */
	PRICE = 96,
	WORTH_WHILE_SPINNING = 48,
	WORTH_OF_STOP = 8,
	WORTH_OF_CARRIED = 4,
	WORTH_OF_UNPATCHED = 1,
	CACHE_LINE = 64
};

uint64_t mailbox_address(const struct thread *thread)
{
	return STUB_BASE + STUB_MAILBOXES_OFFSET +
	       (uint64_t)thread->mailbox_place * STUB_MAILBOX_SIZE;
}

static int map_in_guest(struct thread *thread, int fd)
{
	uint64_t address = mailbox_address(thread);
	struct host_loan loans[HOST_SLOTS] = { { .fd = fd }, { .fd = -1 }, { .fd = -1 } };
	struct host_call calls[] = {
		{ .number = SYS_mmap,
		  .args = { address, STUB_MAILBOX_SIZE, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_FIXED, HOST_SLOT_FIRST } },
		{ .number = SYS_madvise, .args = { address, STUB_MAILBOX_SIZE, MADV_DONTFORK } },
	};

	thread->new_mailbox = address;

	int result = (int)thread_host_calls(thread, calls, ARRAY_SIZE(calls), loans);
	thread->new_mailbox = 0;
	return result;
}

static void take_place(struct thread *thread, unsigned place)
{
	thread->process->space->taken |= UINT64_C(1) << place;
	thread->mailbox_place = place;
}

void mailbox_inherit(struct thread *thread)
{
	const struct host_space *space = thread->process->space;

	for (unsigned place = 0; place < STUB_MAILBOXES && !thread->mailbox; place++) {
		if (space->mailboxes[place] && !(space->taken >> place & 1)) {
			take_place(thread, place);
			thread->mailbox = space->mailboxes[place];
			memset(thread->mailbox, 0, offsetof(struct mailbox, input));
		}
	}
}

static void mailbox_make(struct thread *thread)
{
	struct host_space *space = thread->process->space;
	unsigned place = 0;

	while (place < STUB_MAILBOXES && (space->mailboxes[place] || space->taken >> place & 1))
		place++;
	if (place == STUB_MAILBOXES)
		return;

	AUTO(close) int fd = memfd_create("picket-mailbox", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, STUB_MAILBOX_SIZE) < 0)
		return;

	void *pages = mmap(NULL, STUB_MAILBOX_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (pages == MAP_FAILED)
		return;
	take_place(thread, place);
	if (map_in_guest(thread, fd) < 0 || thread->dead)
		munmap(pages, STUB_MAILBOX_SIZE);
	else
		thread->mailbox = space->mailboxes[place] = pages;
}

static unsigned worth_of_call(const struct thread *thread)
{
	if (lanes.spinning)
		return WORTH_WHILE_SPINNING;
	if (thread->stopped)
		return WORTH_OF_STOP;
	return thread->in_stub ? WORTH_OF_CARRIED : WORTH_OF_UNPATCHED;
}

void mailbox_consider(struct thread *thread)
{
	struct host_space *space = thread->process->space;

	if (!lanes.mailbox || !thread->in_call || thread->mailbox || thread->had_mailbox_offer ||
	    thread->watched)
		return;
	space->savings = MIN(space->savings + worth_of_call(thread), PRICE);
	if (space->savings < PRICE)
		return;
	thread->had_mailbox_offer = true;
	if (thread->stopped)
		mailbox_inherit(thread);
	if (!thread->mailbox)
		mailbox_make(thread);
}

struct answers *thread_answers(const struct thread *thread)
{
	return thread->mailbox && !lanes.trace_direct ? &thread->mailbox->answers : NULL;
}

struct answer_data *thread_answer_data(const struct thread *thread)
{
	return &thread->mailbox->lent;
}

static void close_windows(struct thread *thread)
{
	thread->input.size = 0;
	thread->output.size = 0;
	thread->output_used = 0;
}

static struct window window_of(const struct mailbox_window *claimed, size_t capacity)
{
	uint64_t size = atomic_load_explicit(&claimed->size, memory_order_relaxed);

	return (struct window){ atomic_load_explicit(&claimed->address, memory_order_relaxed),
				MIN(size, capacity) };
}

void mailbox_detach(struct thread *thread)
{
	if (!thread->mailbox)
		return;
	spin_forget(thread);
	close_windows(thread);
	thread->mailbox = NULL;
}

void mailbox_release(struct thread *thread)
{
	if (thread->mailbox)
		thread->process->space->taken &= ~(UINT64_C(1) << thread->mailbox_place);
	mailbox_detach(thread);
	thread->had_mailbox_offer = false;
}

void mailboxes_free(struct host_space *space)
{
	for (unsigned place = 0; place < STUB_MAILBOXES; place++)
		if (space->mailboxes[place])
			munmap(space->mailboxes[place], STUB_MAILBOX_SIZE);
}

static bool awaits_report(const struct thread *thread)
{
	return thread->scripting && thread->in_mailbox && !thread->stopped;
}

bool mailbox_is_due(const struct thread *thread)
{
	return atomic_load_explicit(&thread->mailbox->state, memory_order_acquire) ==
		       MAILBOX_POSTED &&
	       (awaits_report(thread) ||
		(thread->running && !thread->interrupt_sent && !thread->has_status));
}

bool mailbox_take(struct thread *thread)
{
	struct mailbox *mailbox = thread->mailbox;

	if (!mailbox_is_due(thread))
		return false;
	if (awaits_report(thread)) {
		thread->scripting = false;
		thread_wake_owner(thread);
		return true;
	}

	/* The guest has just written these. Fetch them together, and not each when it is needed. */
	__builtin_prefetch(mailbox->input);
	__builtin_prefetch(mailbox->input + CACHE_LINE);
	thread->call.number = atomic_load_explicit(&mailbox->number, memory_order_relaxed);
	for (int i = 0; i < CALL_ARGS; i++)
		thread->call.args[i] =
			atomic_load_explicit(&mailbox->args[i], memory_order_relaxed);
	thread->call.ip = stub_address(stub_plain_called);
	thread->call.arch = AUDIT_ARCH_X86_64;
	thread_take_call(thread, true);
	thread->in_mailbox = true;
	thread->input = window_of(&mailbox->input_window, MAILBOX_INPUT_MAX);
	thread->output = window_of(&mailbox->output_window, MAILBOX_OUTPUT_MAX);
	return true;
}

void mailbox_answer(struct thread *thread, long result)
{
	atomic_store_explicit(&thread->mailbox->output_size, thread->output_used,
			      memory_order_relaxed);
	atomic_store_explicit(&thread->mailbox->result, result, memory_order_relaxed);
	atomic_store_explicit(&thread->mailbox->state, MAILBOX_ANSWERED, memory_order_release);
}

void mailbox_flush(struct thread *thread)
{
	if (thread->output_used && host_copy(thread, true, thread->mailbox->output,
					     thread->output.address, thread->output_used) < 0)
		thread->result = -EFAULT;
	close_windows(thread);
}

static bool overlaps(uint64_t address, size_t size, uint64_t other, size_t other_size)
{
	return size && other_size && (address - other < other_size || other - address < size);
}

void thread_settle(struct thread *thread, bool write, uint64_t address, size_t size)
{
	if (thread->in_call &&
	    (overlaps(address, size, thread->output.address, thread->output_used) ||
	     (write && overlaps(address, size, thread->input.address, thread->input.size))))
		mailbox_flush(thread);
}

size_t thread_copy_carried(struct thread *thread, bool write, void *local, uint64_t address,
			   size_t size)
{
	if (!thread->in_call || !thread->mailbox)
		return 0;
	if (write) {
		uint64_t offset = address - thread->output.address;

		/* The stub copies one run, from the start of the window. */
		if (offset > thread->output_used || size > thread->output.size - offset)
			return 0;
		memcpy(thread->mailbox->output + offset, local, size);
		thread->output_used = MAX(thread->output_used, offset + size);
		return size;
	}

	uint64_t offset = address - thread->input.address;
	if (offset >= thread->input.size ||
	    overlaps(address, size, thread->output.address, thread->output_used))
		return 0;
	size = MIN(size, thread->input.size - offset);
	memcpy(local, thread->mailbox->input + offset, size);
	return size;
}
