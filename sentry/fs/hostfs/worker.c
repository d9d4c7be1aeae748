/* The only threads in the sentry besides the kernel's own. The two queues below are all that they
 * share with it. They start when first needed, and sleep for good when there is nothing to do. */
#include "fs/hostfs/worker.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "base/list.h"
#include "base/loop.h"
#include "base/suspend.h"

#define WORKERS_MAX 4
#define WORKER_STACK_SIZE (64 * KIB)

struct job {
	struct list link;
	long (*work)(void *argument);
	void *argument;
	long result;
	struct fiber *fiber;
	bool done;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_waits = PTHREAD_COND_INITIALIZER;
static struct list waiting = LIST_INIT(waiting);
static struct list finished = LIST_INIT(finished);

static struct watch bell; /* an eventfd that a worker rings */
static unsigned workers;
static unsigned jobs_out;

static struct job *take_job(void)
{
	struct job *job;

	pthread_mutex_lock(&lock);
	while (!(job = list_first(&waiting, struct job, link)))
		pthread_cond_wait(&job_waits, &lock);
	list_remove(&job->link);
	pthread_mutex_unlock(&lock);
	return job;
}

static void *worker_main(UNUSED void *argument)
{
	for (;;) {
		struct job *job = take_job();

		job->result = job->work(job->argument);
		pthread_mutex_lock(&lock);
		list_append(&finished, &job->link);
		pthread_mutex_unlock(&lock);
		eventfd_write(bell.fd, 1);
	}
	return NULL;
}

static void collect(UNUSED struct watch *watch, UNUSED uint32_t events)
{
	eventfd_t rings;

	eventfd_read(bell.fd, &rings);
	pthread_mutex_lock(&lock);
	list_for_each_safe(struct job, job, &finished, link) {
		list_remove(&job->link);
		job->done = true;
		fiber_wake(job->fiber);
	}
	pthread_mutex_unlock(&lock);
}

static bool hang_bell(void)
{
	if (bell.active)
		return true;

	AUTO(close) int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (fd < 0 || watch_add(&bell, fd, EPOLLIN, collect) < 0)
		return false;
	fd_take(&fd);
	return true;
}

static void add_worker(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	if (!hang_bell() || pthread_attr_init(&attributes) != 0)
		return;
	pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
	if (pthread_create(&thread, &attributes, worker_main, NULL) == 0)
		workers++;
	pthread_attr_destroy(&attributes);
}

long worker_run(long (*work)(void *argument), void *argument)
{
	struct job job = { .work = work, .argument = argument, .fiber = fiber_current() };

	might_suspend();
	if (job.fiber && jobs_out >= workers && workers < WORKERS_MAX)
		add_worker();
	if (!job.fiber || workers == 0)
		return work(argument);

	jobs_out++;
	pthread_mutex_lock(&lock);
	list_append(&waiting, &job.link);
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&job_waits);
	while (!job.done)
		fiber_suspend();
	jobs_out--;
	return job.result;
}

bool worker_is_free(void)
{
	return jobs_out < WORKERS_MAX;
}
