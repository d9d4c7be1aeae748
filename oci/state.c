#include "oci/state.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "oci/config_parts.h"
#include "protocol/status.h"

#define STATE_VERSION 1
#define STATE_FILE "state.json"
/* It holds a command line of up to 6 MiB, and JSON may take six bytes to spell one. */
#define STATE_SIZE_MAX (64 * MIB)
#define LOCK_FILE "lock"
#define SYSTEM_ROOT "/run/picket"
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
#define REMOVE_TRIES 16
#define LOCK_RETRY_US 2000

static const char *const status_names[] = {
	[OCI_CREATING] = "creating", [OCI_CREATED] = "created", [OCI_RUNNING] = "running",
	[OCI_PAUSED] = "paused",     [OCI_STOPPED] = "stopped",
};

const char *oci_status_name(enum oci_status status)
{
	return status_names[status];
}

char *oci_state_default_root(void)
{
	const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
	char *root;

	if (hostfile_is_host_root())
		return strdup(SYSTEM_ROOT);
	if (runtime && runtime[0] == '/' && access(runtime, W_OK) == 0)
		return oci_path_join(runtime, "picket");
	return asprintf(&root, "/tmp/picket-%u", geteuid()) < 0 ? NULL : root;
}

static bool id_is_valid(const char *id)
{
	return *id && !id[strspn(id, ID_CHARACTERS)] && strlen(id) <= NAME_MAX &&
	       strcmp(id, ".") != 0 && strcmp(id, "..") != 0;
}

/* Anyone can make a name in /tmp first, and the state holds commands that we will run. */
static int root_check(const char *root, struct error *error)
{
	struct stat status;

	if (lstat(root, &status) == 0 && status.st_uid != geteuid() && status.st_uid != 0 &&
	    !hostfile_is_host_root())
		return error_set(error, -EPERM, "%s belongs to another user; choose another --root",
				 root);
	return 0;
}

static int state_name(struct oci_state *state, const char *root, const char *id,
		      struct error *error)
{
	if (!id_is_valid(id))
		return error_raise(
			error, ERROR_INVALID,
			"invalid container ID format: \"%s\"; use letters, digits and _+-.", id);

	AUTO(free) char *here = root[0] == '/' ? strdup("/") : getcwd(NULL, 0);
	AUTO(free) char *whole = here ? oci_path_join(here, root) : NULL;

	state->id = strdup(id);
	state->folder = whole ? oci_path_join(whole, id) : NULL;
	if (!state->id || !state->folder)
		return error_errno(error, "%s", root);
	return root_check(root, error);
}

static int lock_open(const struct oci_state *state, int flags)
{
	AUTO(free) char *path = oci_path_join(state->folder, LOCK_FILE);
	int fd = path ? open(path, flags | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;

	return fd < 0 ? -errno : fd;
}

bool oci_state_is_removed(const struct oci_state *state)
{
	struct stat status;

	return fstat(state->lock_fd, &status) == 0 && status.st_nlink == 0;
}

static int lock_take(int fd, int64_t deadline)
{
	struct flock lock = { .l_type = F_WRLCK };

	while (fcntl(fd, deadline == NO_DEADLINE ? F_OFD_SETLKW : F_OFD_SETLK, &lock) < 0) {
		if (errno != EAGAIN && errno != EINTR)
			return -errno;
		if (clock_now() >= deadline)
			return -ETIMEDOUT;
		usleep(LOCK_RETRY_US);
	}
	return 0;
}

/* Fails with -ENOENT if the container is deleted first. */
static int state_lock(struct oci_state *state, int64_t deadline)
{
	state->lock_fd = lock_open(state, O_RDWR | O_CREAT);

	int status = state->lock_fd < 0 ? state->lock_fd : lock_take(state->lock_fd, deadline);

	state->locked = status == 0;
	return status ?: oci_state_is_removed(state) ? -ENOENT : 0;
}

void oci_state_unlock(struct oci_state *state)
{
	struct flock lock = { .l_type = F_UNLCK };

	if (state->locked)
		fcntl(state->lock_fd, F_OFD_SETLK, &lock);
	state->locked = false;
}

static bool creator_is_at_work(const struct oci_state *state)
{
	if (state->locked)
		return false;

	struct flock lock = { .l_type = F_WRLCK };
	AUTO(close) int fd = lock_open(state, O_RDONLY);

	return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static char *timestamp_format(int64_t time)
{
	char seconds[sizeof("2000-01-01T00:00:00")];
	struct timespec now = ns_to_timespec(time);
	struct tm fields;
	char *text;

	strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&now.tv_sec, &fields));
	return asprintf(&text, "%s.%09ldZ", seconds, now.tv_nsec) < 0 ? NULL : text;
}

/* A container that is in no pod is its own sandbox. */
static int sandbox_locate(struct oci_state *state)
{
	int root_length = (int)(strlen(state->folder) - strlen(state->id));

	if (!state->sandbox)
		state->sandbox = strdup(state->id);
	if (state->sandbox && asprintf(&state->sandbox_folder, "%.*s%s", root_length, state->folder,
				       state->sandbox) >= 0)
		return 0;
	state->sandbox_folder = NULL;
	return -ENOMEM;
}

static int state_fill(struct oci_state *state, const struct oci_config *config)
{
	const struct oci_pairs *annotations = &config->annotations;
	int status = oci_process_copy(&state->process, &config->process);

	for (size_t i = 0; i < annotations->count && status == 0; i++)
		status = oci_pairs_add(&state->annotations, annotations->items[i].key,
				       annotations->items[i].value);
	for (size_t i = 0; i < OCI_HOOK_STAGE_COUNT && status == 0; i++)
		status = oci_hooks_copy(&state->hooks[i], &config->hooks[i]);
	state->bundle = strdup(config->bundle ? config->bundle : "");
	state->rootfs = strdup(config->root ? config->root : "");
	state->created = timestamp_format(clock_read(CLOCK_REALTIME));
	return state->bundle && state->rootfs && state->created ? status : -ENOMEM;
}

int oci_state_create(struct oci_state *state, const char *root, const char *id, const char *pod,
		     const struct oci_config *config, struct error *error)
{
	int status = hostfile_make_folders(root, S_IRWXU);

	if (status < 0)
		return error_wrap(error, status, "cannot make the state folder %s", root);
	status = state_name(state, root, id, error);
	if (status < 0)
		return status;
	state->sandbox = strdup(pod ? pod : id);
	if (!state->sandbox || sandbox_locate(state) < 0 || state_fill(state, config) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	if (mkdir(state->folder, S_IRWXU) < 0) {
		if (errno == EEXIST)
			return error_raise(error, ERROR_EXISTS, "container with id exists: %s", id);
		return error_errno(error, "cannot make %s", state->folder);
	}
	status = state_lock(state, NO_DEADLINE);
	if (status < 0)
		rmdir(state->folder);
	return status < 0 ? error_wrap(error, status, "cannot lock %s", state->folder) : 0;
}

static void pid_write(struct json_writer *writer, const char *key, const struct oci_pid *process)
{
	json_begin_object(writer, key);
	json_put_signed(writer, "pid", process->pid);
	json_put_unsigned(writer, "startTime", process->start_time);
	json_end_object(writer);
}

static struct oci_pid pid_read(const struct json *node)
{
	return (struct oci_pid){
		.pid = (pid_t)json_signed(json_get(node, "pid"), 0, INT32_MAX),
		.start_time = json_unsigned(json_get(node, "startTime"), UINT64_MAX),
	};
}

static void description_write(const struct oci_state *state, struct json_writer *writer)
{
	json_put_string(writer, "status", oci_status_name(state->status));
	json_put_string(writer, "bundle", state->bundle ? state->bundle : "");
	json_put_string(writer, "rootfs", state->rootfs);
	json_put_string(writer, "created", state->created);
	if (state->annotations.count == 0)
		return;
	json_begin_object(writer, "annotations");
	for (size_t i = 0; i < state->annotations.count; i++)
		json_put_string(writer, state->annotations.items[i].key,
				state->annotations.items[i].value);
	json_end_object(writer);
}

int oci_state_save(const struct oci_state *state, struct error *error)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_unsigned(&writer, "version", STATE_VERSION);
	description_write(state, &writer);
	json_put_string(&writer, "sandbox", state->sandbox);
	json_put_string(&writer, "home", state->home);
	json_put_string(&writer, "changes", state->changes);
	json_put_string(&writer, "workFolder", state->work_folder);
	pid_write(&writer, "standIn", &state->stand_in);
	pid_write(&writer, "warden", &state->warden);
	json_put_strings(&writer, "cgroup", &state->cgroup.folders);
	json_put_string(&writer, "unit", state->cgroup.unit);
	json_put_strings(&writer, "sentryCgroup", &state->sentry_cgroup.folders);
	json_put_string(&writer, "sentryUnit", state->sentry_cgroup.unit);
	oci_process_write(&state->process, &writer);
	oci_hooks_write(state->hooks, &writer);
	json_end_object(&writer);

	AUTO(free) char *text = json_writer_finish(&writer);
	AUTO(free) char *path = oci_path_join(state->folder, STATE_FILE);
	int status = text && path ? hostfile_replace(path, text, S_IRUSR | S_IWUSR) : -ENOMEM;

	return status < 0 ? error_wrap(error, status, "cannot save the state in %s", state->folder)
			  : 0;
}

static int state_read(struct oci_state *state, const struct json *root)
{
	const struct json *version = json_require(root, "version");

	if (json_unsigned(version, UINT32_MAX) != STATE_VERSION && version)
		json_fail(version, "this Picket reads version %d", STATE_VERSION);

	int status = oci_name_read(json_require(root, "status"), status_names, OCI_STOPPED);

	state->status = status < 0 ? OCI_STOPPED : status;
	state->bundle = json_string_copy(json_get(root, "bundle"));
	state->rootfs = json_string_copy(json_get(root, "rootfs"));
	state->home = json_string_copy(json_get(root, "home"));
	state->changes = json_string_copy(json_get(root, "changes"));
	state->work_folder = json_string_copy(json_get(root, "workFolder"));
	state->created = json_string_copy(json_get(root, "created"));
	state->sandbox = json_string_copy(json_require(root, "sandbox"));
	state->stand_in = pid_read(json_get(root, "standIn"));
	state->warden = pid_read(json_get(root, "warden"));
	json_strings(json_get(root, "cgroup"), &state->cgroup.folders);
	state->cgroup.unit = json_string_copy(json_get(root, "unit"));
	json_strings(json_get(root, "sentryCgroup"), &state->sentry_cgroup.folders);
	state->sentry_cgroup.unit = json_string_copy(json_get(root, "sentryUnit"));
	oci_pairs_read(&state->annotations, json_get(root, "annotations"));
	oci_process_read(&state->process, json_get(root, "process"), NULL);
	oci_hooks_read(state->hooks, json_get(root, "hooks"));
	return json_status(root);
}

/* A folder with no state file is one that has only just been claimed. */
static int state_load(struct oci_state *state, struct error *error)
{
	AUTO(free) char *path = oci_path_join(state->folder, STATE_FILE);
	AUTO(free) char *text = NULL;
	size_t size = 0;
	int status = path ? hostfile_read(path, STATE_SIZE_MAX, &text, &size) : -ENOMEM;

	if (status == -ENOENT && access(state->folder, F_OK) == 0)
		return 0;
	if (status < 0)
		return status;

	AUTO(json_free) struct json *root = json_parse_own(path, text, size, error);

	return root && state_read(state, root) == 0 ? 0 : -EBADMSG;
}

/* A warden writes down the end before it lets the stand-in go, so one that lives and has not was
 * overtaken by a SIGKILL. */
static void life_load(struct oci_state *state)
{
	bool warden_lives = state->status == OCI_STOPPED && oci_pid_lives(&state->warden);

	oci_life_load(&state->life, state->folder);
	if (warden_lives && !*state->life.reason)
		state->life = (struct oci_life){ .reason = "signal", .status = STATUS_KILLED };
}

/* With a deadline of 0, no lock is taken. */
static int state_open(struct oci_state *state, const char *root, const char *id, int64_t deadline,
		      struct error *error)
{
	int status = state_name(state, root, id, error);

	if (status < 0)
		return status;
	if (deadline)
		status = state_lock(state, deadline);
	if (status == -ETIMEDOUT)
		status = 0;

	/* Asked first: a creator that finishes in between must not pass for a dead one. */
	bool at_work = status == 0 && creator_is_at_work(state);

	if (status == 0)
		status = state_load(state, error);
	if ((status == 0 || status == -EBADMSG) && sandbox_locate(state) < 0)
		status = -ENOMEM;
	if (status == -ENOENT)
		return error_raise(error, ERROR_NOT_FOUND, "container does not exist: %s", id);
	if (status < 0)
		return error_wrap(error, status, "container %s", id);
	state->is_unfinished = state->status == OCI_CREATING && !at_work;
	if (state->status == OCI_CREATING ? !at_work : !oci_pid_lives(&state->stand_in))
		state->status = OCI_STOPPED;
	life_load(state);
	return 0;
}

int oci_state_open(struct oci_state *state, const char *root, const char *id, bool lock,
		   struct error *error)
{
	return state_open(state, root, id, lock ? NO_DEADLINE : 0, error);
}

int oci_state_seize(struct oci_state *state, const char *root, const char *id, int64_t deadline,
		    struct error *error)
{
	return state_open(state, root, id, deadline, error);
}

int oci_state_remove(struct oci_state *state, struct error *error)
{
	int result, tries = 0;

	/* An operation that comes in meanwhile makes a new lock file. */
	do
		result = hostfile_remove_tree(state->folder);
	while (result == -ENOTEMPTY && ++tries < REMOVE_TRIES);

	if (result < 0)
		return error_wrap(error, result, "cannot remove %s", state->folder);
	oci_state_unlock(state);
	return 0;
}

static void life_write(const struct oci_state *state, struct json_writer *writer)
{
	const struct oci_life *life = &state->life;

	if (state->status != OCI_STOPPED) {
		AUTO(free)
		char *deadline = life->deadline ? timestamp_format(life->deadline) : NULL;

		json_put_string(writer, "deadline", deadline);
		return;
	}
	if (*life->reason)
		json_put_signed(writer, "exitStatus", life->status);
	json_put_string(writer, "reason", *life->reason ? life->reason : "unknown");
}

void oci_state_write(const struct oci_state *state, struct json_writer *writer)
{
	json_put_string(writer, "ociVersion", OCI_VERSION);
	json_put_string(writer, "id", state->id);
	json_put_signed(writer, "pid", state->status == OCI_STOPPED ? 0 : state->stand_in.pid);
	description_write(state, writer);
	life_write(state, writer);
}

char *oci_state_to_json(const struct oci_state *state, bool indented)
{
	struct json_writer writer;

	json_writer_init(&writer, indented);
	json_begin_object(&writer, NULL);
	oci_state_write(state, &writer);
	json_end_object(&writer);
	return json_writer_finish(&writer);
}

void oci_state_fini(struct oci_state *state)
{
	/* A child that another thread is starting may share the descriptor for a moment. */
	oci_state_unlock(state);
	fd_close(&state->lock_fd);
	for (size_t i = 0; i < OCI_HOOK_STAGE_COUNT; i++)
		oci_hooks_fini(&state->hooks[i]);
	oci_process_fini(&state->process);
	oci_pairs_fini(&state->annotations);
	cgroup_fini(&state->cgroup);
	cgroup_fini(&state->sentry_cgroup);
	free(state->id);
	free(state->folder);
	free(state->sandbox);
	free(state->sandbox_folder);
	free(state->bundle);
	free(state->rootfs);
	free(state->home);
	free(state->work_folder);
	free(state->changes);
	free(state->created);
	*state = (struct oci_state)OCI_STATE_INIT;
}

static int entry_is_container(const struct dirent *entry)
{
	return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
	       id_is_valid(entry->d_name);
}

int oci_state_list(const char *root, struct strv *ids, struct error *error)
{
	struct dirent **entries;
	int count = scandir(root, &entries, entry_is_container, alphasort);
	int status = 0;

	if (count < 0)
		return errno == ENOENT ? 0 : error_errno(error, "%s", root);
	for (int i = 0; i < count; i++) {
		if (status == 0)
			status = strv_add(ids, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return status < 0 ? error_wrap(error, status, "%s", root) : 0;
}
