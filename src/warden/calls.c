#include "warden/calls.h"

#include "base/auto.h"
#include "base/io.h"
#include "sandbox/calls.h"
#include "warden/life.h"
#include "warden/sentry.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct record {
	struct list link;
	uint32_t run, container;
	char *id;
	bool is_confirmed;
	int64_t start_time;
	struct call_result result;
	struct list watchers;
	int file; /* for the result, or -1 */
};

/* Those that have ended are in the order of their ends. */
static struct list records = LIST_INIT(records);

static bool has_ended(const struct record *record)
{
	return record->result.facts.flags & CALL_ENDED;
}

static void record_free(struct record *record)
{
	list_remove(&record->link);
	call_result_fini(&record->result);
	free(record->id);
	free(record);
}

static struct record *record_of(const struct run *run)
{
	list_for_each(struct record, record, &records, link)
		if (record->run == run->number)
			return record;
	return NULL;
}

static struct record *record_named(const char *id, const char *name)
{
	list_for_each(struct record, record, &records, link)
		if (strcmp(record->result.facts.name, name) == 0 && strcmp(record->id, id) == 0)
			return record;
	return NULL;
}

static struct record *record_new(const struct run *run)
{
	struct record *record = malloc(sizeof(*record));
	char *id = strdup(run->id);

	if (!record || !id) {
		free(record);
		free(id);
		return NULL;
	}
	*record = (struct record){ .run = run->number,
				   .container = run->container,
				   .id = id,
				   .start_time = clock_now(),
				   .file = -1 };
	list_init(&record->watchers);
	list_append(&records, &record->link);
	return record;
}

static size_t records_count(uint32_t container, bool only_ended)
{
	size_t count = 0;

	list_for_each(struct record, record, &records, link)
		count += record->container == container && (!only_ended || has_ended(record));
	return count;
}

static void records_trim(uint32_t container)
{
	size_t ended = records_count(container, true);

	list_for_each_safe(struct record, record, &records, link)
		if (record->container == container && has_ended(record) && ended-- > CALLS_KEPT)
			record_free(record);
}

int call_reserve(const struct run *run, const char *name, struct error *error)
{
	if (call_name_check(name, error) < 0)
		return -EINVAL;
	if (record_named(run->id, name))
		return error_raise(error, ERROR_EXISTS, "there is a call named %s already", name);
	if (records_count(run->container, false) >= CALLS_MAX / 2)
		return error_set(error, -EAGAIN, "a container can have at most %d calls",
				 CALLS_MAX / 2);

	struct record *record = record_new(run);

	if (!record)
		return -ENOMEM;
	memcpy(record->result.facts.name, name, strlen(name));
	return 0;
}

/* The name, and the limits that the warden has seen, are not the sentry's to change. */
static int record_update(struct record *record, struct reader *body)
{
	struct call_facts own = record->result.facts;
	int result = call_result_unpack(body, &record->result);

	if (own.name[0])
		memcpy(record->result.facts.name, own.name, sizeof(own.name));
	record->result.facts.limits |= own.limits;
	record->is_confirmed = true;
	return result;
}

int call_confirm(const struct run *run, const struct message *reply)
{
	struct record *record = record_of(run);

	if (!record || record->is_confirmed)
		return 0;

	struct reader body = reply ? message_reader(reply) : reader_of(NULL, 0);
	int result = record_update(record, &body);

	if (result == 0 && !has_ended(record))
		return 0;
	record_free(record);
	return result ?: -EBADMSG;
}

/* Takes the sentry's answer about `run`. Returns 1 if there may be more. */
static int recover(struct run *run, const struct message *reply)
{
	struct reader body = message_reader(reply);
	struct record *record = body.left ? record_new(run) : NULL;
	int result = record ? record_update(record, &body) : body.left ? -ENOMEM : 0;

	if (!record || result < 0 || has_ended(record)) {
		if (record && result < 0)
			record_free(record);
		run_free(run);
		return result ?: record != NULL;
	}

	const struct call_facts *facts = &record->result.facts;

	record->start_time -= (int64_t)facts->elapsed;
	run->numbers.timeout = facts->timeout;
	run_go_on(run, (int64_t)facts->elapsed);
	return 1;
}

int calls_recover_all(uint32_t container, struct error *error)
{
	int result = 1;

	for (int count = 0; result > 0 && count <= CALLS_MAX; count++) {
		AUTO(message_release) struct message reply = { 0 };
		const struct run *first = run_find(container);
		struct run *run =
			first ? run_new(first->id, first, &(struct run_spec){ 0 }, -1) : NULL;

		if (!run)
			return first ? -ENOMEM : -ESRCH;

		uint32_t number = run->number;
		struct message request = { .header = { .type = MESSAGE_CALL_RECOVER,
						       .run = container,
						       .value = (int32_t)number } };

		result = sentry_call(&request, &reply,
				     clock_now() + message_patience(MESSAGE_CALL_RECOVER), error);
		run = run_find(number);
		result = result ?: run ? recover(run, &reply) : -EBADMSG;
	}
	records_trim(container);
	return result > 0 ? -EBADMSG : result;
}

const char *call_name_of(const struct run *run)
{
	const struct record *record = record_of(run);

	return record ? record->result.facts.name : NULL;
}

/* The sentry is told too, for its snapshots. */
void call_note_limit(const struct run *run, enum call_limit limit)
{
	struct record *record = record_of(run);
	AUTO(message_release)
	struct message note = {
		.header = { .type = MESSAGE_CALL_LIMITS, .run = run->container, .value = limit }
	};

	if (!record)
		return;
	record->result.facts.limits |= limit;
	buffer_pack_u32(&note.body, run->number);
	sentry_post(&note);
}

static void write_result(struct record *record)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	if (record->file < 0)
		return;
	call_result_format(&text, &record->result);
	/* Cutting it there gives back any room that was reserved. */
	if (io_write_all(record->file, text.data, text.size) == 0)
		(void)!ftruncate(record->file, lseek(record->file, 0, SEEK_CUR));
	fd_close(&record->file);
}

static void hand_out(struct record *record)
{
	AUTO(message_release) struct message news = { .header.type = MESSAGE_EXITED };

	write_result(record);
	call_result_pack(&news.body, &record->result);
	list_for_each_safe(struct call_watcher, watcher, &record->watchers, link) {
		message_send(watcher->socket, &news, MSG_DONTWAIT);
		list_remove(&watcher->link);
	}
}

bool call_finish(const struct run *run, struct reader *body)
{
	struct record *record = record_of(run);

	if (!record)
		return true;
	if (record_update(record, body) < 0 || !has_ended(record))
		return false;
	hand_out(record);
	list_remove(&record->link);
	list_append(&records, &record->link);
	records_trim(run->container);
	return true;
}

static void note_elapsed(struct record *record)
{
	if (!has_ended(record))
		record->result.facts.elapsed = clock_now() - record->start_time;
}

int call_watch(const char *id, const char *name, struct call_watcher *watcher, int file,
	       struct buffer *reply, struct error *error)
{
	AUTO(close) int owned = file;
	struct record *record = record_named(id, name);

	if (!record || !record->is_confirmed)
		return run_find_container(id)
			       ? call_not_found(name, error)
			       : error_raise(error, ERROR_NOT_RUNNING, "container not running");
	if (list_is_linked(&watcher->link) || (file >= 0 && record->file >= 0))
		return -EBUSY;
	if (file >= 0)
		record->file = fd_take(&owned);
	if (has_ended(record))
		write_result(record);
	else if (file < 0)
		list_append(&record->watchers, &watcher->link);
	note_elapsed(record);
	call_result_pack(reply, &record->result);
	return 0;
}

static void save(const struct run *container, const struct buffer *results)
{
	AUTO(free) char *path = life_path(container, CALLS_FILE);
	AUTO(close)
	int file =
		path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;

	if (file >= 0)
		(void)io_write_all(file, results->data, results->size);
}

void calls_conclude(const struct run *container)
{
	AUTO(buffer_fini) struct buffer results = { 0 };

	list_for_each_safe(struct record, record, &records, link) {
		if (record->container != container->number)
			continue;
		if (!has_ended(record)) {
			note_elapsed(record);
			call_result_cut_off(&record->result);
		}
		hand_out(record);
		if (record->is_confirmed)
			call_result_pack(&results, &record->result);
		record_free(record);
	}
	if (results.size)
		save(container, &results);
}
