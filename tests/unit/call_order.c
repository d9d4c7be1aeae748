#include "unit.h"

#include "platform/lanes.h"

enum {
	THREADS = 3
};

static struct thread threads[THREADS];
static struct mailbox mailboxes[THREADS];
static int served[THREADS];
static size_t served_count;

static void own(void *argument)
{
	struct thread *thread = argument;

	thread_await(thread);
	served[served_count++] = (int)(thread - threads);
}

/* Otherwise one thread's close() could overtake another's use of the descriptor. */
UNIT_TEST(posted_calls_are_served_from_the_earliest)
{
	static const uint64_t posted_at[THREADS] = { 20, 30, 10 };

	lanes.cpu_count = 2;
	platform_allow_spinning(true);
	for (int i = 0; i < THREADS; i++) {
		threads[i] = (struct thread){ .mailbox = &mailboxes[i], .running = true };
		mailboxes[i].posted_at = posted_at[i];
		mailboxes[i].state = MAILBOX_POSTED;
		spin_listen(&threads[i]);
		ck_assert_ptr_nonnull(fiber_start(own, &threads[i]));
	}
	fibers_run();
	ck_assert_uint_eq(spin_take_posted(), THREADS);
	fibers_run();
	ck_assert(served_count == THREADS && served[0] == 2 && served[1] == 0 && served[2] == 1);
}
