#include "serve/template/build.h"

#include "base/clock.h"
#include "base/hostfile.h"
#include "serve/core/terms.h"
#include "serve/http/request.h"
#include "serve/template/build_log.h"
#include "serve/template/steps.h"

#include <signal.h>

#define REPLACED "a later build has taken its place"
#define ACTIVE_MAX 8
#define REMEMBERED_MAX 32
/* After this, one that still waits gives its place up to a new one. */
#define WAITING_PATIENCE (600 * NS_PER_SECOND)

enum build_status {
	BUILD_WAITING,
	BUILD_RUNNING,
	BUILD_READY,
	BUILD_FAILED,
};

struct build {
	const struct server *server;
	char name[TEMPLATE_NAME_SIZE];
	struct build_ticket ticket;
	uint64_t memory, cpus;

	/* Its thread's alone, while that runs. */
	struct buffer plan;
	struct built_template base;
	char step[sizeof("18446744073709551615")]; /* as the SDK counts them, to blame a line */
	struct error failure;

	/* Under the lock. */
	struct list link;
	enum build_status status;
	bool is_cancelled;
	int64_t last_heard;
	uint64_t uploaded;
	struct build_log log;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list builds = LIST_INIT(builds); /* oldest first */

static int not_found(const char *name, struct error *error)
{
	return error_raise(
		error, ERROR_NOT_FOUND,
		"template '%s' has no such build; a later build or a restart of the server ends one",
		name);
}

/* With the lock. NULL for the id finds the one that waits, and for the name any. */
static struct build *find(const char *name, const char *id)
{
	list_for_each(struct build, build, &builds, link)
		if ((!name || strcmp(build->name, name) == 0) &&
		    (id ? strcmp(build->ticket.id, id) == 0 : build->status == BUILD_WAITING))
			return build;
	return NULL;
}

static void remove_folder(const struct build *build)
{
	AUTO(free)
	char *folder = server_path(build->server, WORKSHOPS_FOLDER "/%s", build->ticket.id);

	if (folder)
		hostfile_remove_tree(folder);
}

/* With the lock, for one that waits. */
static void give_up(struct build *build, const char *reason)
{
	build->status = BUILD_FAILED;
	error_raise(&build->failure, ERROR_OTHER, "%s", reason);
	remove_folder(build);
}

/* With the lock. The thread of one that runs sees to the rest. */
static void cancel(struct build *build)
{
	build->is_cancelled = true;
	if (build->status == BUILD_WAITING)
		give_up(build, REPLACED);
}

/* With the lock. Returns how many are under way, and stores the id of a container to kill. */
static size_t make_room(const char *name, char running[static ID_SIZE])
{
	struct build *oldest_ended = NULL;
	size_t count = 0, active = 0;

	list_for_each(struct build, build, &builds, link) {
		bool is_replaced = strcmp(build->name, name) == 0 && build->status <= BUILD_RUNNING;

		if (is_replaced && build->status == BUILD_RUNNING)
			memcpy(running, build->ticket.id, ID_SIZE);
		if (is_replaced || (build->status == BUILD_WAITING &&
				    clock_now() > build->last_heard + WAITING_PATIENCE))
			cancel(build);
		if (build->status > BUILD_RUNNING && !oldest_ended)
			oldest_ended = build;
		active += build->status <= BUILD_RUNNING;
		count++;
	}
	if (count >= REMEMBERED_MAX && oldest_ended) {
		list_remove(&oldest_ended->link);
		build_log_fini(&oldest_ended->log);
		free(oldest_ended);
	}
	return active;
}

int build_request(const struct server *server, const char *name, const struct profile *size,
		  struct build_ticket *ticket, struct error *error)
{
	AUTO(free) struct build *build = malloc(sizeof(*build));
	char running[ID_SIZE] = "";
	int result = token_make(ticket->id, sizeof(ticket->id), error)
			     ?: token_make(ticket->token, sizeof(ticket->token), error);

	if (result < 0 || !build)
		return result ?: -ENOMEM;
	*build = (struct build){ server,     .ticket = *ticket, size->memory,
				 size->cpus, .step = "base",	.last_heard = clock_now() };
	snprintf(build->name, sizeof(build->name), "%s", name);
	pthread_mutex_lock(&lock);
	if (make_room(name, running) < ACTIVE_MAX)
		list_append(&builds, &TAKE(build)->link);
	pthread_mutex_unlock(&lock);
	if (*running)
		sandbox_kill(&server->host, running, SIGKILL, false, &(struct error){ 0 });
	return build ? error_set(error, REFUSAL(MHD_HTTP_TOO_MANY_REQUESTS),
				 "%d builds are under way already", ACTIVE_MAX)
		     : 0;
}

int build_find_waiting(const char *name, struct build_ticket *ticket, struct error *error)
{
	pthread_mutex_lock(&lock);

	const struct build *build = find(name, NULL);

	if (build)
		*ticket = build->ticket;
	pthread_mutex_unlock(&lock);
	return build ? 0 : not_found(name, error);
}

bool build_charge(const char *id, uint64_t size, uint64_t limit)
{
	pthread_mutex_lock(&lock);

	struct build *build = find(NULL, id);
	bool fits = build && build->status == BUILD_WAITING && size <= limit - build->uploaded;

	if (fits) {
		build->uploaded += size;
		build->last_heard = clock_now();
	}
	pthread_mutex_unlock(&lock);
	return fits;
}

static void build_say(void *context, const char *line)
{
	struct build *build = context;

	pthread_mutex_lock(&lock);
	build_log_add(&build->log, line);
	pthread_mutex_unlock(&lock);
}

static int check_wanted(struct build *build, struct error *error)
{
	pthread_mutex_lock(&lock);
	bool is_cancelled = build->is_cancelled;
	pthread_mutex_unlock(&lock);
	return is_cancelled ? error_set(error, -ECANCELED, REPLACED) : 0;
}

/* A build has no way to ask for egress, so it gets all that its client could ask for. */
static int open_workshop(struct build *build, struct workshop *workshop, struct error *error)
{
	const struct settings *settings = &build->server->settings;
	struct blueprint *base = &build->base.blueprint;
	struct strv rules = { 0 };
	struct boot_request request = { build->ticket.id, base, &rules,
					.timeout = settings->timeout };

	base->files_only = base->snapshot;
	base->profile.memory = build->memory ?: base->profile.memory;
	base->profile.cpus = build->cpus ?: base->profile.cpus;

	int result = terms_widest(build->server, &rules, error)
			     ?: workshop_open(workshop, &request, error);

	strv_fini(&rules);
	return result;
}

static int take_steps(struct build *build, struct workshop *workshop, const struct json *steps,
		      struct error *error)
{
	size_t number = 0;

	json_for_each(step, steps, JSON_ARRAY)
	{
		AUTO(buffer_fini) struct buffer title = { 0 };

		snprintf(build->step, sizeof(build->step), "%zu", ++number);
		buffer_printf(&title, "[%zu/%zu] ", number, steps->length);
		step_describe(step, &title);
		build_say(build, title.data ?: "");

		int result = check_wanted(build, error) ?: step_take(workshop, step, error);

		if (result < 0)
			return error_wrap(error, result, "%s", title.data ?: "");
	}
	return 0;
}

static int finalize(struct build *build, struct workshop *workshop, const struct json *plan,
		    struct error *error)
{
	struct built_template built = {
		.blueprint = { .snapshot = workshop->snapshot,
			       .profile = workshop->instance->profile },
		.start_command = (char *)json_string(json_get(plan, "startCmd"))
					 ?: build->base.start_command,
		.ready_command = (char *)json_string(json_get(plan, "readyCmd"))
					 ?: build->base.ready_command,
	};

	strcpy(build->step, "finalize");
	memcpy(built.build, build->ticket.id, ID_SIZE);
	return check_wanted(build, error) ?: step_finalize(workshop, built.start_command, built.ready_command, error)
		?: workshop_seal(workshop, error) ?: check_wanted(build, error) ?: shelf_put(build->server, build->name, &built, error);
}

static int make(struct build *build, struct error *error)
{
	AUTO(workshop_close)
	struct workshop workshop = { build->server, .log = build_say, .context = build };
	AUTO(json_free)
	struct json *plan = json_parse("plan", build->plan.data, build->plan.size, error);
	int64_t deadline =
		ns_add(clock_now(), (int64_t)build->server->settings.timeout ?: NO_DEADLINE);

	if (!plan)
		return -ENOMEM;

	int result = open_workshop(build, &workshop, error) ?: take_steps(build, &workshop, json_get(plan, "steps"), error)
		?: finalize(build, &workshop, plan, error);

	if (result < 0 && clock_now() >= deadline)
		error_wrap(error, result, "the build has taken longer than the server's --timeout");
	return result < 0 ? check_wanted(build, error) ?: result : 0;
}

static void *build_run(void *argument)
{
	struct build *build = argument;
	int result = make(build, &build->failure);

	if (result < 0 && !*build->failure.text)
		error_wrap(&build->failure, result, "the build");
	remove_folder(build);
	buffer_fini(&build->plan);
	built_template_fini(&build->base);
	pthread_mutex_lock(&lock);
	build->status = result < 0 ? BUILD_FAILED : BUILD_READY;
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* With the lock. */
static int start(struct build *build, struct buffer *plan, struct built_template *base,
		 struct error *error)
{
	pthread_t thread;

	if (build->status != BUILD_WAITING)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "that build does not wait for its steps any more");
	build->plan = *plan;
	build->base = *base;

	int result = -pthread_create(&thread, NULL, build_run, build);

	if (result < 0)
		return error_wrap(error, result, "cannot start the build");
	pthread_detach(thread);
	build->status = BUILD_RUNNING;
	*plan = (struct buffer){ 0 };
	*base = (struct built_template){ 0 };
	return 0;
}

int build_start(const char *name, const char *id, struct buffer *plan, struct built_template *base,
		struct error *error)
{
	pthread_mutex_lock(&lock);

	struct build *build = find(name, id);
	int result = build ? start(build, plan, base, error) : not_found(name, error);

	pthread_mutex_unlock(&lock);
	return result;
}

void build_give_up(const char *name, const char *id, const struct error *reason)
{
	pthread_mutex_lock(&lock);

	struct build *build = find(name, id);

	if (build && build->status == BUILD_WAITING)
		give_up(build, reason->text);
	pthread_mutex_unlock(&lock);
}

static void describe(const struct build *build, uint64_t offset, struct json_writer *writer)
{
	static const char *const statuses[] = { [BUILD_WAITING] = "waiting",
						[BUILD_RUNNING] = "building",
						[BUILD_READY] = "ready",
						[BUILD_FAILED] = "error" };

	json_put_string(writer, "status", statuses[build->status]);
	json_put_raw(writer, "logs", "[]");
	build_log_write(&build->log, offset, writer, "logEntries");
	if (build->status != BUILD_FAILED)
		return;
	json_begin_object(writer, "reason");
	json_put_text(writer, "message", build->failure.text, strlen(build->failure.text));
	json_put_string(writer, "step", build->step);
	json_end_object(writer);
}

int build_describe(const struct server *server, const char *name, const char *id, uint64_t offset,
		   struct json_writer *writer, struct error *error)
{
	AUTO(built_template_fini) struct built_template built = { 0 };

	pthread_mutex_lock(&lock);

	const struct build *build = find(name, id);

	if (build)
		describe(build, offset, writer);
	pthread_mutex_unlock(&lock);
	if (build)
		return 0;
	if (shelf_load(server, name, &built, &(struct error){ 0 }) < 0 ||
	    strcmp(built.build, id) != 0)
		return not_found(name, error);
	describe(&(struct build){ .status = BUILD_READY }, 0, writer);
	return 0;
}
