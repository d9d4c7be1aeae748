#include "serve/core/life.h"

#include "base/clock.h"
#include "base/hostfile.h"
#include "picket/report.h"
#include "policy/rule.h"
#include "serve/core/boot.h"
#include "serve/core/record.h"
#include "serve/core/terms.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>

#define MEMORY_FOLDER "sandboxes/%s/memory"
#define MEMORY_MANIFEST MEMORY_FOLDER "/manifest"

/* The server ends or pauses a sandbox on time. This much later its warden stops it, in case there
 * is no server. That leaves the files, so a pause then loses only the memory. */
#define END_GRACE (2 * NS_PER_SECOND)
#define PAUSE_GRACE (300 * NS_PER_SECOND)

#define WOKEN_TIMEOUT_MIN (300 * NS_PER_SECOND)
#define STOP_PATIENCE_MS 30000
#define REQUESTS_SHARE 4 /* one sandbox can have a quarter of the connections */
#define OWNERS_RESERVE 4 /* and a quarter of those is kept for its owner */

DEFINE_AUTO(DIR *, closedir)

static uint64_t created; /* atomic */

static struct instance *turn_take(struct instance *instance)
{
	pthread_mutex_lock(&instance->turn);
	return instance;
}

static void turn_end_auto(struct instance **instance)
{
	pthread_mutex_unlock(&(*instance)->turn);
}

int instance_not_found(struct error *error)
{
	return error_raise(error, ERROR_NOT_FOUND, "The sandbox was not found");
}

static void state_set(struct instance *instance, enum instance_state state)
{
	instances_lock();
	instance->state = state;
	if (state == INSTANCE_GONE && list_is_linked(&instance->link))
		instances_remove(instance);
	instances_unlock();
}

/* Takes a place among the running. */
static int place_take(const struct server *server, struct instance *instance, struct error *error)
{
	bool is_new = instance->state == INSTANCE_STARTING;

	instances_lock();

	size_t running = instances_count(INSTANCE_RUNNING) + instances_count(INSTANCE_STARTING) +
			 instances_count(INSTANCE_RESUMING);
	bool has_place = running < server->options.sandboxes_max;

	if (has_place)
		instance->state = is_new ? INSTANCE_STARTING : INSTANCE_RESUMING;
	if (has_place && is_new)
		instances_add(instance);
	instances_unlock();
	return has_place
		       ? 0
		       : error_set(
				 error, REFUSAL(MHD_HTTP_TOO_MANY_REQUESTS),
				 "%zu sandboxes are running, which is this server's --max-sandboxes",
				 running);
}

static int check_room_to_pause(const struct server *server, struct error *error)
{
	instances_lock();

	size_t paused = instances_count(INSTANCE_PAUSED);

	instances_unlock();
	return paused < server->options.paused_max
		       ? 0
		       : error_set(error, REFUSAL(MHD_HTTP_TOO_MANY_REQUESTS),
				   "%zu sandboxes are paused, which is this server's --max-paused",
				   paused);
}

static uint64_t warden_timeout(const struct instance *instance, uint64_t timeout)
{
	return ns_add((int64_t)timeout, instance->pauses_at_end ? PAUSE_GRACE : END_GRACE);
}

static void clock_restart(struct instance *instance, uint64_t timeout)
{
	instances_lock();
	instance->timeout = timeout;
	instance->end = ns_add(clock_read(CLOCK_REALTIME), (int64_t)timeout);
	instances_unlock();
}

/* The record comes first, so that no container is ever without one. */
static int launch(const struct server *server, struct instance *instance,
		  const struct blueprint *blueprint, uint64_t timeout, struct error *error)
{
	struct strv rules = { 0 }, allow = { 0 }, deny = { 0 }, secrets = { 0 };
	struct boot_request request = {
		instance->id, blueprint, &allow,
		&secrets,     &deny,	 .timeout = warden_timeout(instance, timeout)
	};
	struct oci_pid stand_in;
	int result = terms_allow(server, &instance->network, &rules, error);

	for (size_t i = 0; result == 0 && i < rules.count; i++) {
		bool denies = *rules.items[i] == *RULE_DENIAL_MARK;

		result = strv_add(denies ? &deny : &allow, rules.items[i] + denies);
	}
	if (result == 0 && instance->state == INSTANCE_STARTING) {
		request.is_transient = !instance->pauses_at_end;
		clock_restart(instance, timeout);
		result = instance_save(server, instance, INSTANCE_RUNNING, error);
	}
	result = result ?: strv_extend(&secrets, &server->settings.secret);
	result = result ?: terms_secrets(server, instance->id, &instance->network, &secrets, error);
	if (result == 0 && instance->state == INSTANCE_RESUMING)
		terms_tidy(server, instance->id, &secrets);
	result = result ?: boot(server, &request, &stand_in, error);
	strv_fini(&rules);
	strv_fini(&allow);
	strv_fini(&deny);
	strv_fini(&secrets);
	if (result < 0)
		return result;
	clock_restart(instance, timeout);
	instances_lock();
	instance->stand_in = stand_in;
	instances_unlock();
	return 0;
}

/* The container goes last but for the folder, whose name is all that leads to it. */
static int remains_remove(const struct server *server, const char *id, struct error *error)
{
	AUTO(free) char *folder = server_path(server, "sandboxes/%s", id);
	AUTO(free) char *record = server_path(server, "sandboxes/%s/record.json", id);

	if (!folder || !record)
		return -ENOMEM;
	if (unlink(record) < 0 && errno != ENOENT)
		return error_errno(error, "cannot remove the sandbox's record");
	return sandbox_delete(&server->host, id, DELETE_FORCE, error)
		       ?: hostfile_remove_tree(folder);
}

static int end(const struct server *server, struct instance *instance, struct error *error)
{
	int result = remains_remove(server, instance->id, error);

	if (result == 0)
		state_set(instance, INSTANCE_GONE);
	return result;
}

int instance_start(const struct server *server, struct instance *instance,
		   const struct blueprint *blueprint, bool is_private, struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);
	int result = token_make(instance->id, ID_SIZE, error)
			     ?: token_make(instance->token, TOKEN_SIZE, error);

	if (result == 0 && is_private)
		result = token_make(instance->traffic_token, TOKEN_SIZE, error);
	/* An automatic pause is never refused, since that would lose the sandbox. */
	if (result == 0 && instance->pauses_at_end)
		result = check_room_to_pause(server, error);
	instance->started = clock_read(CLOCK_REALTIME);
	result = result ?: place_take(server, instance, error);
	if (result < 0)
		return result;
	result = launch(server, instance, blueprint, instance->timeout, error);
	if (result < 0)
		remains_remove(server, instance->id, &(struct error){ 0 });
	else
		__atomic_add_fetch(&created, 1, __ATOMIC_RELAXED);
	state_set(instance, result < 0 ? INSTANCE_GONE : INSTANCE_RUNNING);
	return result;
}

uint64_t instances_created(void)
{
	return __atomic_load_n(&created, __ATOMIC_RELAXED);
}

static bool has_memory(const struct server *server, const char *id)
{
	AUTO(free) char *manifest = server_path(server, MEMORY_MANIFEST, id);

	return manifest && access(manifest, F_OK) == 0;
}

/* A snapshot that came back after a power cut would take the sandbox back in time. */
static int memory_forget(const struct server *server, const char *id)
{
	AUTO(free) char *manifest = server_path(server, MEMORY_MANIFEST, id);
	AUTO(free) char *folder = server_path(server, MEMORY_FOLDER, id);

	if (!manifest || !folder)
		return -ENOMEM;
	if (unlink(manifest) == 0)
		hostfile_sync_parent(manifest);
	return hostfile_remove_tree(folder);
}

static int files_sync(const char *work_folder, struct error *error)
{
	AUTO(close) int folder = open(work_folder ?: "", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return folder < 0 || syncfs(folder) < 0
		       ? error_errno(error, "cannot save the sandbox's files")
		       : 0;
}

/* Its warden has closed the store by the time that it exits. */
static int stop(const struct server *server, const char *id, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(&server->host, id, &state, error);

	if (result == 0 && state.status != OCI_STOPPED)
		result = sandbox_kill(&server->host, id, SIGKILL, true, error);
	if (result < 0 && error->kind != ERROR_NOT_RUNNING)
		return result;
	*error = (struct error){ 0 };
	if (oci_pid_wait(&state.warden, STOP_PATIENCE_MS) &&
	    oci_pid_wait(&state.stand_in, STOP_PATIENCE_MS)) {
		/* It is paused by now, whatever comes of this. */
		struct error failure = { 0 };

		if (files_sync(state.work_folder, &failure) < 0)
			report(REPORT_WARNING, "%s: %s", id, failure.text);
		return 0;
	}
	return error_raise(error, ERROR_NO_ANSWER, "the sandbox does not stop");
}

/* If its container is found running, a record that says "paused" does not count. */
static int suspend(const struct server *server, struct instance *instance, bool with_memory,
		   struct error *error)
{
	AUTO(free) char *folder = server_path(server, MEMORY_FOLDER, instance->id);
	struct checkpoint_request request = { instance->id, folder, .leave_running = false };
	int result = folder ? instance_save(server, instance, INSTANCE_PAUSED, error) : -ENOMEM;

	if (result < 0 && (with_memory || !instance->pauses_at_end))
		return result;
	result = with_memory ? sandbox_checkpoint(&server->host, &request, error)
			     : stop(server, instance->id, error);
	if (result == 0 ||
	    (has_memory(server, instance->id) && !oci_pid_lives(&instance->stand_in))) {
		state_set(instance, INSTANCE_PAUSED);
		return 0;
	}
	memory_forget(server, instance->id);
	instance_save(server, instance, INSTANCE_RUNNING, &(struct error){ 0 });
	return result;
}

static int resume(const struct server *server, struct instance *instance, uint64_t timeout,
		  bool with_memory, struct error *error)
{
	AUTO(free) char *folder = server_path(server, MEMORY_FOLDER, instance->id);
	struct blueprint blueprint = { folder, .files_only = !with_memory,
				       .profile = instance->profile };
	bool is_snapshot = has_memory(server, instance->id);
	int result = folder ? place_take(server, instance, error) : -ENOMEM;

	if (result < 0)
		return result;
	/* A pause or a resume that was cut short may have left a container. */
	if (is_snapshot)
		result = sandbox_delete(&server->host, instance->id, DELETE_FORCE, error);
	result =
		result ?: launch(server, instance, is_snapshot ? &blueprint : NULL, timeout, error);
	if (result < 0 && error->kind == ERROR_CANNOT_RESUME)
		error_wrap(error, result, "connect with memory:false, to start on its files");
	state_set(instance, result < 0 ? INSTANCE_PAUSED : INSTANCE_RUNNING);
	return result ?: memory_forget(server, instance->id)
		?: instance_save(server, instance, INSTANCE_RUNNING, error);
}

bool instance_is_due(struct instance *instance)
{
	instances_lock();

	bool runs = instance->state == INSTANCE_RUNNING;
	bool is_over = instance->end <= clock_read(CLOCK_REALTIME);
	struct oci_pid stand_in = instance->stand_in;

	instances_unlock();
	return runs && (is_over || !oci_pid_lives(&stand_in));
}

static int pause_at_end(const struct server *server, struct instance *instance, struct error *error)
{
	struct error failure = { 0 };

	if (instance->pause_keeps_memory && oci_pid_lives(&instance->stand_in)) {
		if (suspend(server, instance, true, &failure) == 0)
			return 0;
		report(REPORT_WARNING, "%s is paused with only its files: %s", instance->id,
		       failure.text);
	}

	int result = suspend(server, instance, false, error);

	/* The operator has deleted its container. */
	return result < 0 && error->kind == ERROR_NOT_FOUND ? end(server, instance, error) : result;
}

static int settle(const struct server *server, struct instance *instance, struct error *error)
{
	int result = !instance_is_due(instance) ? 0
		     : instance->pauses_at_end	? pause_at_end(server, instance, error)
						: end(server, instance, error);

	return result ?: instance->state == INSTANCE_GONE ? instance_not_found(error) : 0;
}

static int settle_running(const struct server *server, struct instance *instance,
			  struct error *error)
{
	int result = settle(server, instance, error);

	return result == 0 && instance->state == INSTANCE_PAUSED
		       ? error_raise(error, ERROR_WRONG_STATUS, "the sandbox is paused")
		       : result;
}

int instance_settle(const struct server *server, struct instance *instance, struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);

	return settle(server, instance, error);
}

static int timeout_set(const struct server *server, struct instance *instance, uint64_t timeout,
		       struct error *error)
{
	struct amend_request request = { instance->id, .sets_timeout = true,
					 .timeout = warden_timeout(instance, timeout) };
	int result = sandbox_amend(&server->host, &request, error);

	if (result < 0)
		return result;
	clock_restart(instance, timeout);
	return instance_save(server, instance, INSTANCE_RUNNING, error);
}

int instance_set_timeout(const struct server *server, struct instance *instance, uint64_t timeout,
			 struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);

	return settle_running(server, instance, error)
		       ?: timeout_set(server, instance, timeout, error);
}

int instance_connect(const struct server *server, struct instance *instance, uint64_t timeout,
		     bool with_memory, struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);
	int result = settle(server, instance, error);

	if (result < 0)
		return result;
	if (instance->state == INSTANCE_PAUSED)
		return resume(server, instance, timeout, with_memory, error) ?: 1;
	return ns_add(clock_read(CLOCK_REALTIME), (int64_t)timeout) > instance->end
		       ? timeout_set(server, instance, timeout, error)
		       : 0;
}

int instance_pause(const struct server *server, struct instance *instance, bool with_memory,
		   struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);

	return settle_running(server, instance, error) ?: check_room_to_pause(server, error)
		?: suspend(server, instance, with_memory, error);
}

int instance_checkpoint(const struct server *server, struct instance *instance, const char *folder,
			struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);
	struct checkpoint_request request = { instance->id, folder, .leave_running = true };

	return settle_running(server, instance, error)
		       ?: sandbox_checkpoint(&server->host, &request, error);
}

static void network_swap(struct instance *instance, struct network *network)
{
	struct network old = instance->network;

	instances_lock();
	instance->network = *network;
	instances_unlock();
	*network = old;
}

int instance_set_network(const struct server *server, struct instance *instance,
			 struct network *network, struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);
	struct strv allow = { 0 };
	int result = settle(server, instance, error);

	if (result == 0)
		result = instance->state == INSTANCE_PAUSED
				 ? terms_allow(server, network, &allow, error)
				 : terms_amend(server, instance->id, network, error);
	strv_fini(&allow);
	if (result < 0)
		return result;
	network_swap(instance, network);
	return instance_save(server, instance, instance->state, error);
}

int instance_kill(const struct server *server, struct instance *instance, struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);
	bool had_ended = instance->state == INSTANCE_GONE ||
			 (!instance->pauses_at_end && instance_is_due(instance));

	return end(server, instance, error) ?: had_ended ? instance_not_found(error) : 0;
}

/* A request that comes during a pause or a checkpoint waits for the outcome. */
static int wake(const struct server *server, struct instance *instance, enum standing standing,
		struct error *error)
{
	AUTO(turn_end) struct instance *turn = turn_take(instance);
	uint64_t timeout = MAX(instance->timeout, (uint64_t)WOKEN_TIMEOUT_MIN);
	int result = settle(server, instance, error);

	if (result < 0 || instance->state == INSTANCE_RUNNING)
		return result;
	if (!instance->resumes_on_request || standing == STANDING_STRANGER)
		return error_raise(error, ERROR_NOT_FOUND, "The sandbox is paused");
	return resume(server, instance, MIN(timeout, server->settings.timeout), true, error);
}

int instance_enter(struct request *request, struct instance *instance, enum standing standing,
		   struct error *error)
{
	uint64_t whole = MAX(request->server->options.connections_max / REQUESTS_SHARE, 1);
	uint64_t share = whole - (standing == STANDING_OWNER ? 0 : whole / OWNERS_RESERVE);

	if (!instance) {
		instance_not_found(error);
		return REFUSAL(MHD_HTTP_BAD_GATEWAY);
	}
	if (__atomic_add_fetch(&instance_hold(instance)->requests, 1, __ATOMIC_RELAXED) > share) {
		instance_leave(instance);
		return error_set(error, REFUSAL(MHD_HTTP_TOO_MANY_REQUESTS),
				 "too many requests to this sandbox are under way");
	}

	int result = wake(request->server, instance, standing, error);

	if (result == 0) {
		request->instance = instance;
		return 0;
	}
	instance_leave(instance);
	return error->kind == ERROR_NOT_FOUND ? REFUSAL(MHD_HTTP_BAD_GATEWAY) : result;
}

void instance_leave(struct instance *instance)
{
	__atomic_sub_fetch(&instance->requests, 1, __ATOMIC_RELAXED);
	instance_put(instance);
}

/* Tells from the disk what state a sandbox is in. `instance` has the state of its record. */
static int state_recover(const struct server *server, struct instance *instance,
			 struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(&server->host, instance->id, &state, error);
	bool was_paused = instance->state == INSTANCE_PAUSED;

	if (result < 0 && error->kind != ERROR_NOT_FOUND)
		return result;
	if (result == 0 && (state.status == OCI_RUNNING || state.status == OCI_PAUSED)) {
		instance->state = INSTANCE_RUNNING;
		instance->stand_in = state.stand_in;
		/* The server died in a change of the timeout, or in a resume. */
		if (state.life.deadline)
			instance->end =
				MAX(instance->end, state.life.deadline -
							   (int64_t)warden_timeout(instance, 0) -
							   END_GRACE);
		return memory_forget(server, instance->id);
	}
	instance->state = INSTANCE_PAUSED;
	if (has_memory(server, instance->id))
		return 0;
	if (result == 0 && state.work_folder && (was_paused || instance->pauses_at_end))
		return state.status == OCI_STOPPED ? 0 : stop(server, instance->id, error);
	return -ENOENT;
}

/* One that cannot be understood is left as it is, for a person to look at. */
static void recover(const struct server *server, const char *id)
{
	AUTO(instance_put) struct instance *instance = instance_new();
	struct error error = { 0 };
	int result = instance ? instance_load(server, id, instance, &error) : -ENOMEM;

	result = result ?: state_recover(server, instance, &error);
	if (result == 0) {
		instances_lock();
		instances_add(instance);
		instances_unlock();
		return;
	}
	if (result == -ENOENT) {
		error = (struct error){ 0 };
		result = remains_remove(server, id, &error);
	}
	if (result < 0)
		report(REPORT_WARNING, "sandbox %s is left out: %s", id,
		       *error.text ? error.text : strerror(-result));
}

int instances_recover(const struct server *server, struct error *error)
{
	AUTO(free) char *path = server_path(server, "sandboxes");
	AUTO(closedir) DIR *folder = path ? opendir(path) : NULL;

	if (!folder)
		return errno == ENOENT ? 0 : error_errno(error, "%s/sandboxes", server->folder);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (token_is_well_formed(entry->d_name, ID_SIZE))
			recover(server, entry->d_name);
	return 0;
}
