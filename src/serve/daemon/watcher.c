/* Watchers of a folder. Events wait in the sentry until a stream or a poll takes them, so a watcher
 * needs no thread and no queue here. */
#include "base/clock.h"
#include "sandbox/file_watch.h"
#include "serve/daemon/entry.h"
#include "serve/daemon/fault.h"
#include "serve/daemon/filesystem.h"

/* Of those that are polled. A stream is bounded by its connection. */
#define WATCHERS_MAX 1024
#define WATCHERS_OF_A_SANDBOX_MAX 64
/* A poll that has gathered so much leaves the rest for the next. */
#define POLL_ENOUGH (4 * MIB)
#define EVENT_FRAME_SIZE 48

struct watcher {
	struct visit visit;
	struct file_watch watch;
	char *path;
	bool includes_entries;

	/* For one that is polled. The table's lock guards the first. */
	struct list link;
	unsigned references;
	char id[ID_SIZE], sandbox[ID_SIZE];
	pthread_mutex_t turn;
};

/* One collection of events. */
struct harvest {
	struct watcher *watcher;
	struct rpc *rpc;
	size_t size;
};

static struct {
	pthread_mutex_t lock;
	struct list all;
} polled = { PTHREAD_MUTEX_INITIALIZER, LIST_INIT(polled.all) };

static const char *const event_names[] = {
	[FILE_CREATE] = "EVENT_TYPE_CREATE", [FILE_WRITE] = "EVENT_TYPE_WRITE",
	[FILE_REMOVE] = "EVENT_TYPE_REMOVE", [FILE_RENAME] = "EVENT_TYPE_RENAME",
	[FILE_CHMOD] = "EVENT_TYPE_CHMOD",
};

static void watcher_put(struct watcher *watcher)
{
	if (__atomic_sub_fetch(&watcher->references, 1, __ATOMIC_ACQ_REL))
		return;
	file_watch_fini(&watcher->watch);
	visit_end(&watcher->visit);
	pthread_mutex_destroy(&watcher->turn);
	free(watcher->path);
	free(watcher);
}
DEFINE_AUTO(struct watcher *, watcher_put)

/* Stores a reference, even after a failure. */
static int watcher_open(struct rpc *rpc, bool waits, struct watcher **made, struct error *error)
{
	struct watcher *watcher = *made = malloc(sizeof(*watcher));
	bool is_recursive = json_boolean(json_get(rpc->message, "recursive"));

	if (!watcher)
		return -ENOMEM;
	*watcher = (struct watcher){ .visit = VISIT_INIT,
				     .includes_entries =
					     json_boolean(json_get(rpc->message, "includeEntry")),
				     .references = 1,
				     .turn = PTHREAD_MUTEX_INITIALIZER };

	int result = visit_begin_at(&watcher->visit, rpc->request, rpc->message, "path",
				    &watcher->path, error);

	if (result < 0)
		return result;
	result = file_watch_open(&watcher->watch, &watcher->visit.files, watcher->path,
				 is_recursive, waits);
	watcher->visit.files.deadline = 0;
	return fault_on_file(result, watcher->path, error);
}

/* Returns about how many bytes it took. */
static size_t put_event(struct watcher *watcher, struct json_writer *writer, const char *key,
			enum file_event event, const char *path, const char *name)
{
	bool has_entry = watcher->includes_entries && event != FILE_REMOVE && event != FILE_RENAME;

	json_begin_object(writer, key);
	json_put_string(writer, "name", name);
	json_put_string(writer, "type", event_names[event]);

	long size = has_entry ? entry_put(&watcher->visit, path, writer, "entry", NULL) : 0;

	json_end_object(writer);
	return EVENT_FRAME_SIZE + strlen(name) + MAX(size, 0);
}

static int stream_event(void *context, enum file_event event, const char *path, const char *name)
{
	struct harvest *harvest = context;
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	put_event(harvest->watcher, &writer, "filesystem", event, path, name);
	json_end_object(&writer);
	return rpc_send(harvest->rpc, &writer);
}

int watcher_stream(struct rpc *rpc, struct error *error)
{
	AUTO(watcher_put) struct watcher *watcher = NULL;
	int result =
		watcher_open(rpc, true, &watcher, error) ?: rpc_send_text(rpc, "{\"start\":{}}");
	struct harvest harvest = { watcher, rpc, 0 };

	while (result == 0) {
		result = fault_on_file(file_watch_request(&watcher->watch), watcher->path, error)
				 ?: rpc_await(rpc, watcher->visit.files.channel, error);
		result = result
				 ?: fault_on_file(file_watch_collect(&watcher->watch, stream_event,
								     &harvest),
						  watcher->path, error);
	}
	return result;
}

/* With the lock. Nothing comes from an idle servant, unless it has gone. */
static bool is_orphan(const struct watcher *watcher)
{
	return __atomic_load_n(&watcher->references, __ATOMIC_ACQUIRE) == 1 &&
	       (watcher->visit.files.channel < 0 ||
		poll(&(struct pollfd){ watcher->visit.files.channel, POLLIN, 0 }, 1, 0) > 0);
}

/* Those whose sandboxes have ended make room. */
static int watcher_publish(struct watcher *watcher, struct error *error)
{
	struct list orphans = LIST_INIT(orphans);
	size_t count = 0, siblings = 0;

	pthread_mutex_lock(&polled.lock);
	list_for_each_safe(struct watcher, other, &polled.all, link) {
		if (is_orphan(other)) {
			list_remove(&other->link);
			list_append(&orphans, &other->link);
			continue;
		}
		count++;
		siblings += strcmp(other->sandbox, watcher->sandbox) == 0;
	}

	bool fits = count < WATCHERS_MAX && siblings < WATCHERS_OF_A_SANDBOX_MAX;

	if (fits) {
		watcher->references++;
		list_append(&polled.all, &watcher->link);
	}
	pthread_mutex_unlock(&polled.lock);
	list_for_each_safe(struct watcher, orphan, &orphans, link)
		watcher_put(orphan);
	return fits ? 0
		    : error_set(error, -EAGAIN,
				"a sandbox can have %d watchers, and the server %d; stop one",
				WATCHERS_OF_A_SANDBOX_MAX, WATCHERS_MAX);
}

static void watcher_withdraw(struct watcher *watcher)
{
	pthread_mutex_lock(&polled.lock);
	/* The caller has another reference. */
	if (list_is_linked(&watcher->link))
		__atomic_sub_fetch(&watcher->references, 1, __ATOMIC_ACQ_REL);
	list_remove(&watcher->link);
	pthread_mutex_unlock(&polled.lock);
}

int watcher_create(struct rpc *rpc, struct error *error)
{
	AUTO(watcher_put) struct watcher *watcher = NULL;
	int result = watcher_open(rpc, false, &watcher, error)
			     ?: token_make(watcher->id, ID_SIZE, error);

	if (result < 0)
		return result;
	memcpy(watcher->sandbox, rpc->request->instance->id, ID_SIZE);
	json_put_string(rpc->reply, "watcherId", watcher->id);
	return watcher_publish(watcher, error);
}

static int watcher_lost(struct error *error)
{
	return error_set(
		error, -ENOENT,
		"there is no such watcher; none outlasts a pause, or a restart of the server");
}

static int watcher_get(const struct rpc *rpc, struct watcher **found, struct error *error)
{
	const char *id = json_string(json_get(rpc->message, "watcherId")) ?: "";

	pthread_mutex_lock(&polled.lock);
	list_for_each(struct watcher, watcher, &polled.all, link) {
		if (strcmp(watcher->sandbox, rpc->request->instance->id) == 0 &&
		    strcmp(watcher->id, id) == 0) {
			__atomic_add_fetch(&watcher->references, 1, __ATOMIC_RELAXED);
			*found = watcher;
		}
	}
	pthread_mutex_unlock(&polled.lock);
	return json_status(rpc->message) ?: *found ? 0 : watcher_lost(error);
}

static int gather_event(void *context, enum file_event event, const char *path, const char *name)
{
	struct harvest *harvest = context;

	harvest->size += put_event(harvest->watcher, harvest->rpc->reply, NULL, event, path, name);
	return harvest->size > ENTRIES_SIZE_MAX ? -E2BIG : 0;
}

int watcher_poll(struct rpc *rpc, struct error *error)
{
	AUTO(watcher_put) struct watcher *watcher = NULL;
	int result = watcher_get(rpc, &watcher, error);
	struct harvest harvest = { watcher, rpc, 0 };

	if (result < 0 || !watcher)
		return result;
	pthread_mutex_lock(&watcher->turn);
	json_begin_array(rpc->reply, "events");
	while (result == 0 && harvest.size < POLL_ENOUGH)
		result = file_watch_collect(&watcher->watch, gather_event, &harvest);
	json_end_array(rpc->reply);
	pthread_mutex_unlock(&watcher->turn);
	if (result == 0 || result == -EAGAIN)
		return 0;
	/* It has lost events, so it must not seem to go on. */
	watcher_withdraw(watcher);
	return result == -ENOTCONN ? watcher_lost(error)
				   : fault_on_file(result, watcher->path, error);
}

int watcher_remove(struct rpc *rpc, struct error *error)
{
	AUTO(watcher_put) struct watcher *watcher = NULL;
	int result = watcher_get(rpc, &watcher, error);

	if (result == 0 && watcher)
		watcher_withdraw(watcher);
	return result;
}
