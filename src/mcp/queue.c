#include "mcp/queue.h"

#include <stdio.h>
#include <sys/eventfd.h>

#define JOBS_MAX 64

struct job {
	struct list link;
	struct queue *queue;
	struct rpc_message *message;
	struct tool_use use;
	bool has_given_way;
};

void client_send(char *line)
{
	if (!line)
		return;
	flockfile(stdout);
	puts(line);
	fflush(stdout);
	funlockfile(stdout);
	free(line);
}

int queue_init(struct queue *queue, struct session *session, struct error *error)
{
	*queue = (struct queue){ session, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
				 .emptied = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	list_init(&queue->jobs);
	return queue->emptied < 0 ? error_errno(error, "eventfd") : 0;
}

static bool may_begin(const struct job *job)
{
	list_for_each(struct job, earlier, &job->queue->jobs, link) {
		if (earlier == job)
			break;
		if (!earlier->has_given_way || job->message->tool->runs_alone)
			return false;
	}
	return true;
}

static void job_await_turn(struct job *job)
{
	struct queue *queue = job->queue;

	pthread_mutex_lock(&queue->lock);
	while (!may_begin(job) && !tool_is_cancelled(&job->use))
		pthread_cond_wait(&queue->changed, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
}

static void job_give_way(struct tool_use *use)
{
	struct job *job = container_of(use, struct job, use);

	pthread_mutex_lock(&job->queue->lock);
	job->has_given_way = true;
	pthread_cond_broadcast(&job->queue->changed);
	pthread_mutex_unlock(&job->queue->lock);
}

static void job_show_progress(struct tool_use *use, uint64_t seconds)
{
	client_send(rpc_progress(container_of(use, struct job, use)->message, seconds));
}

static char *job_perform(struct job *job)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	struct tool_use *use = &job->use;
	struct error error = { 0 };
	int result = job->message->tool->run(use, &error);

	if (result < 0)
		buffer_printf(&text, "%s\n", *error.text ? error.text : strerror(-result));
	buffer_add(&text, use->text.data, use->text.size);
	if (text.failed || use->text.failed)
		return rpc_error(job->message, RPC_INTERNAL_ERROR, "out of memory");
	return rpc_tool_result(job->message, text.data, text.size, result < 0 || use->has_failed);
}

/* With the lock held. */
static void job_free(struct job *job)
{
	struct queue *queue = job->queue;

	list_remove(&job->link);
	fd_close(&job->use.cancellation);
	buffer_fini(&job->use.text);
	free(job);
	if (--queue->count == 0)
		eventfd_write(queue->emptied, 1);
	pthread_cond_broadcast(&queue->changed);
}

static void *job_run(void *argument)
{
	struct job *job = argument;
	struct queue *queue = job->queue;

	job_await_turn(job);

	char *answer = tool_is_cancelled(&job->use) ? NULL : job_perform(job);

	if (tool_is_cancelled(&job->use))
		free(answer);
	else
		client_send(answer);
	pthread_mutex_lock(&queue->lock);
	rpc_message_free(job->message);
	job_free(job);
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

/* With the lock held. */
static bool job_start(struct queue *queue, struct rpc_message *message)
{
	struct job *job = queue->count < JOBS_MAX ? malloc(sizeof(*job)) : NULL;
	pthread_t thread;

	if (!job)
		return false;
	*job = (struct job){ .queue = queue,
			     .message = message,
			     .use = { queue->session, json_get(message->params, "arguments"),
				      eventfd(0, EFD_CLOEXEC), job_give_way,
				      .show_progress = job_show_progress } };
	list_append(&queue->jobs, &job->link);
	queue->count++;
	if (job->use.cancellation >= 0 && pthread_create(&thread, NULL, job_run, job) == 0) {
		pthread_detach(thread);
		return true;
	}
	job_free(job);
	return false;
}

void queue_add(struct queue *queue, struct rpc_message *message)
{
	static const char busy[] = "too many tool calls are under way; wait for one, and try again";

	pthread_mutex_lock(&queue->lock);
	bool has_started = job_start(queue, message);
	pthread_mutex_unlock(&queue->lock);
	if (has_started)
		return;
	client_send(rpc_tool_result(message, busy, strlen(busy), true));
	rpc_message_free(message);
}

void queue_cancel(struct queue *queue, const struct json *id)
{
	pthread_mutex_lock(&queue->lock);
	list_for_each(struct job, job, &queue->jobs, link)
		if (!id || rpc_is_same_id(id, job->message->id))
			eventfd_write(job->use.cancellation, 1);
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
}

bool queue_is_empty(struct queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	bool is_empty = queue->count == 0;
	pthread_mutex_unlock(&queue->lock);
	return is_empty;
}
