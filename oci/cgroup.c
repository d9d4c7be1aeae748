/* Finding, making, entering and removing cgroups. Limits are in cgroup_limits.c. */
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "base/io.h"
#include "oci/cgroup_parts.h"

#define FOLDER_MODE 0755
#define WALK_DESCRIPTORS 8
#define REMOVE_PATIENCE (10 * NS_PER_SECOND)
#define REMOVE_FIRST_PAUSE_US 100
#define REMOVE_LONGEST_PAUSE_US 20000

char *cgroup_file_read(const char *folder, const char *file)
{
	AUTO(free) char *path = NULL;
	char *text = NULL;

	if (folder && asprintf(&path, "%s/%s", folder, file) >= 0)
		hostfile_read(path, CGROUP_FILE_MAX, &text, NULL);
	return text;
}

int cgroup_file_write(const char *folder, const char *file, const char *text)
{
	AUTO(free) char *path = NULL;

	if (asprintf(&path, "%s/%s", folder, file) < 0)
		return -ENOMEM;
	return io_write_file(AT_FDCWD, path, text);
}

bool cgroup_host_is_v2(void)
{
	struct statfs status;

	return statfs(CGROUP_MOUNT, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
}

/* Returns the folder of entry `index`, or NULL if the entry before it has the same. */
static const char *folder_at(const struct cgroup *cgroup, size_t index)
{
	const char *folder = strchrnul(cgroup->folders.items[index], '=');

	if (!*folder ||
	    (index && !strcmp(folder, strchrnul(cgroup->folders.items[index - 1], '='))))
		return NULL;
	return folder + 1;
}

const char *cgroup_folder(const struct cgroup *cgroup, const char *controller, bool *is_v2)
{
	const char *folder = strv_lookup(&cgroup->folders, controller);
	bool unified = !folder && cgroup->folders.count == 1;

	if (is_v2)
		*is_v2 = unified;
	return unified ? strv_lookup(&cgroup->folders, CGROUP_UNIFIED) : folder;
}

/* Where the container goes, in each hierarchy. */
struct placement {
	const char *path; /* from the hierarchy's root if absolute, or else from our own cgroup */
	bool unified;
	bool limits_only; /* no engine will look, so skip hierarchies that limit nothing */
	bool bare; /* and of the others, all but memory and pids */
};

static bool controller_limits(const char *controller, bool bare)
{
	static const char *const useful[] = {
		"memory", "pids", "cpu", "cpuacct", "cpuset", "blkio"
	};

	for (size_t i = 0; i < (bare ? 2 : ARRAY_SIZE(useful)); i++) {
		if (strcmp(controller, useful[i]) == 0)
			return true;
	}
	return false;
}

/* Our own cgroup may lie outside what is mounted, as in a container: then the root stands in. */
static char *folder_choose(const char *mount, const char *own, const struct placement *placement)
{
	AUTO(free) char *base = NULL;
	char *folder;

	if (placement->path[0] == '/' || !own[1] || strstr(own, "/.."))
		own = "";
	if (asprintf(&base, "%s%s", mount, own) < 0)
		return NULL;
	/* On v2, a cgroup with processes cannot give controllers to children: go beside it. */
	if (*own && placement->unified)
		*strrchr(base, '/') = '\0';
	if (asprintf(&folder, "%s/%s", !*own || access(base, F_OK) == 0 ? base : mount,
		     placement->path + strspn(placement->path, "/")) < 0)
		return NULL;
	return folder;
}

/* Takes one line of /proc/self/cgroup, "4:cpu,cpuacct:/own". */
static int hierarchy_add(struct cgroup *cgroup, char *line, const struct placement *placement)
{
	char mount[sizeof(CGROUP_MOUNT) + NAME_MAX], v2[] = CGROUP_UNIFIED;

	strsep(&line, ":");

	char *controllers = strsep(&line, ":");

	if (!line || line[0] != '/' || (placement->unified && *controllers))
		return 0;
	if (!*controllers)
		controllers = v2;
	if (strncmp(controllers, "name=", strlen("name=")) == 0)
		controllers += strlen("name=");
	snprintf(mount, sizeof(mount), CGROUP_MOUNT "%s%.*s", placement->unified ? "" : "/",
		 placement->unified ? 0 : (int)strcspn(controllers, ","), controllers);
	if (access(mount, F_OK) < 0)
		return 0;

	AUTO(free) char *folder = folder_choose(mount, line, placement);
	int status = folder ? 0 : -ENOMEM;

	for (char *name; status == 0 && (name = strsep(&controllers, ","));) {
		if (placement->unified || !placement->limits_only ||
		    controller_limits(name, placement->bare))
			status = strv_assign(&cgroup->folders, name, folder);
	}
	return status;
}

static int folders_choose(struct cgroup *cgroup, struct placement placement, struct error *error)
{
	AUTO(free) char *own = NULL;
	int status = hostfile_read("/proc/self/cgroup", CGROUP_FILE_MAX, &own, NULL);

	placement.unified = cgroup_host_is_v2();
	for (char *rest = own, *line; status == 0 && (line = strsep(&rest, "\n"));)
		status = hierarchy_add(cgroup, line, &placement);
	return status < 0 ? error_wrap(error, status, "/proc/self/cgroup") : 0;
}

static int folder_has_members(const char *path, const struct stat *status UNUSED, int type,
			      struct FTW *place UNUSED)
{
	AUTO(free) char *members = type == FTW_D ? cgroup_file_read(path, "cgroup.procs") : NULL;

	return members && *members;
}

static bool folder_is_occupied(const char *folder)
{
	return nftw(folder, folder_has_members, WALK_DESCRIPTORS, FTW_PHYS | FTW_MOUNT) > 0;
}

static bool folder_exists(const char *folder)
{
	return access(folder, F_OK) == 0;
}

/* Deleting a container kills all that its cgroup holds, at any depth, so it must be its own. */
static int vacancy_check(struct cgroup *cgroup, bool (*is_taken)(const char *folder),
			 struct error *error)
{
	for (size_t i = 0; i < cgroup->folders.count; i++) {
		const char *folder = folder_at(cgroup, i);

		if (folder && is_taken(folder)) {
			error_set(error, 0, "container's cgroup is not empty: %s", folder);
			strv_fini(&cgroup->folders);
			return -EBUSY;
		}
	}
	return 0;
}

static bool path_climbs(const char *path)
{
	struct strv steps = { 0 };
	bool climbs = strv_add_split(&steps, path, '/') < 0 || steps.count == 0 ||
		      strv_contains(&steps, "..") || strv_contains(&steps, ".");

	strv_fini(&steps);
	return climbs;
}

static void name_choose(char name[NAME_MAX + 1], const struct cgroup_request *request)
{
	uint32_t number = 0;

	if (request->unique && getrandom(&number, sizeof(number), 0) == sizeof(number))
		snprintf(name, NAME_MAX + 1, "picket-%.*s-%08x", NAME_MAX / 2, request->id, number);
	else
		snprintf(name, NAME_MAX + 1, "picket-%s", request->id);
}

int cgroup_plan(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error)
{
	char fallback[sizeof("picket-") + NAME_MAX];
	struct placement placement = { .path = request->path };

	if (request->systemd)
		return scope_plan(cgroup, request, error);
	if (!request->path) {
		name_choose(fallback, request);
		placement = (struct placement){ .path = fallback,
						.limits_only = true,
						.bare = request->bare };
	}
	if (path_climbs(placement.path))
		return error_set(
			error, -EINVAL,
			"linux.cgroupsPath: \"%s\" must name a cgroup below the root, without dots",
			placement.path);

	int status = folders_choose(cgroup, placement, error);

	if (status == 0)
		status = vacancy_check(cgroup, request->path ? folder_is_occupied : folder_exists,
				       error);
	if (status != -EBUSY || request->path)
		return status;

	/* The same id is in use under another --root, if only by a container that has stopped. */
	snprintf(fallback, NAME_MAX + 1, "picket-%d-%s", getpid(), request->id);
	*error = (struct error){ 0 };
	status = folders_choose(cgroup, placement, error);
	return status < 0 ? status : vacancy_check(cgroup, folder_is_occupied, error);
}

/* The last of `paths` that is for this controller, or for all. */
static const char *path_for(const struct strv *paths, const char *controller)
{
	const char *found = "";

	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i], *colon = strchr(path, ':');
		AUTO(free) char *names = colon ? strndup(path, colon - path) : NULL;

		for (char *rest = names, *name; (name = strsep(&rest, ","));)
			if (strcmp(name, controller) == 0)
				found = colon + 1;
		if (!colon)
			found = path;
	}
	return found + strspn(found, "/");
}

int cgroup_descend(struct cgroup *cgroup, const struct strv *paths, struct error *error)
{
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		AUTO(free) char *first = strndup(path, strcspn(path, ",:"));

		if (strchr(path, ':') && first && !strv_lookup(&cgroup->folders, first))
			return error_set(error, -EINVAL, "unknown controller \"%s\"", first);
	}
	for (size_t i = 0; i < cgroup->folders.count; i++) {
		char **entry = &cgroup->folders.items[i], *below;
		AUTO(free) char *controller = strndup(*entry, strcspn(*entry, "="));
		const char *path = controller ? path_for(paths, controller) : NULL;

		if (path && !*path)
			continue;
		if (path && path_climbs(path))
			return error_set(error, -EINVAL, "%s is not a sub cgroup path", path);
		if (!path || asprintf(&below, "%s/%s", *entry, path) < 0)
			return -ENOMEM;
		free(*entry);
		*entry = below;
		if (!folder_exists(strchr(below, '=') + 1))
			return error_set(error, -EINVAL, "there is no %s", strchr(below, '=') + 1);
	}
	return 0;
}

/* Offers children every controller that `folder` has. One that is refused shows when needed. */
static void controllers_delegate(const char *folder)
{
	AUTO(free) char *available = cgroup_file_read(folder, "cgroup.controllers");
	AUTO(free) char *offered = cgroup_file_read(folder, "cgroup.subtree_control");
	char word[NAME_MAX];

	if (available && offered && strcmp(available, offered) == 0)
		return;
	for (char *rest = available, *name; (name = strsep(&rest, " \n")) && *name;) {
		snprintf(word, sizeof(word), "+%s", name);
		cgroup_file_write(folder, "cgroup.subtree_control", word);
	}
}

/* A new v1 cpuset has no CPUs and no memory nodes, and nothing can enter it. */
static void cpuset_inherit(const char *parent, const char *folder)
{
	static const char *const files[] = { "cpuset.cpus", "cpuset.mems" };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		AUTO(free) char *present = cgroup_file_read(folder, files[i]);
		AUTO(free)
		char *inherited =
			present && *present == '\n' ? cgroup_file_read(parent, files[i]) : NULL;

		if (inherited)
			cgroup_file_write(folder, files[i], inherited);
	}
}

/* Walks down from the mount, preparing each level for the next. */
static int folder_make(const struct cgroup *cgroup, const char *folder)
{
	const char *cpuset = strv_lookup(&cgroup->folders, "cpuset");
	bool is_cpuset = cpuset && strcmp(cpuset, folder) == 0;
	bool is_v2 = cgroup->folders.count == 1 && strv_lookup(&cgroup->folders, CGROUP_UNIFIED);

	if (!is_cpuset && !is_v2)
		return hostfile_make_folders(folder, FOLDER_MODE);
	for (const char *slash = folder + strlen(CGROUP_MOUNT); *slash;) {
		AUTO(free) char *parent = strndup(folder, slash - folder);

		slash = strchrnul(slash + 1, '/');

		AUTO(free) char *level = strndup(folder, slash - folder);

		if (!parent || !level ||
		    (access(level, F_OK) < 0 && mkdir(level, FOLDER_MODE) < 0 && errno != EEXIST))
			return -errno;
		if (is_cpuset)
			cpuset_inherit(parent, level);
		else if (!cgroup->unit)
			controllers_delegate(parent);
	}
	return 0;
}

/* Keeps the hierarchies that we may use. A limit that needs one of the others fails later. */
static int folders_make(struct cgroup *cgroup, struct error *error)
{
	struct strv usable = { 0 };
	int status = 0;

	for (size_t i = 0; i < cgroup->folders.count && status == 0; i++) {
		const char *folder = strchr(cgroup->folders.items[i], '=') + 1;

		status = folder_make(cgroup, folder);
		if (status == 0 && faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) < 0)
			status = -errno;
		if (status == 0)
			status = strv_add(&usable, cgroup->folders.items[i]);
		else if (status == -EACCES || status == -EPERM || status == -EROFS)
			status = 0;
		if (status < 0)
			error_wrap(error, status, "cannot make the cgroup %s", folder);
	}
	strv_fini(status < 0 ? &usable : &cgroup->folders);
	if (status == 0)
		cgroup->folders = usable;
	return status;
}

static int scope_create(struct cgroup *cgroup, const struct cgroup_request *request,
			struct error *error)
{
	char path[PATH_MAX];
	int status = scope_start(cgroup, request, path, error);

	return status < 0 ? status
			  : folders_choose(cgroup, (struct placement){ .path = path }, error);
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error)
{
	int status = cgroup->unit ? scope_create(cgroup, request, error) : 0;

	if (status == 0)
		status = folders_make(cgroup, error);
	return status < 0 ? status : cgroup_update(cgroup, request->resources, error);
}

/* On v1, moves the caller's one thread, which takes no global lock; moving a process does. */
static int folders_enter(const struct cgroup *cgroup, const char *born_in, struct error *error)
{
	const char *unified = strv_lookup(&cgroup->folders, CGROUP_UNIFIED);

	for (size_t i = 0; i < cgroup->folders.count; i++) {
		const char *folder = folder_at(cgroup, i);
		const char *file = folder == unified ? "cgroup.procs" : "tasks";
		int status = folder && folder != born_in ? cgroup_file_write(folder, file, "0") : 0;

		if (status < 0)
			return error_wrap(error, status, "cannot enter the cgroup %s", folder);
	}
	return 0;
}

static pid_t process_clone(const char *unified, uint64_t flags, struct error *error)
{
	AUTO(close) int fd = unified ? open(unified, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	struct clone_args arguments = {
		.flags = flags | (unified ? CLONE_INTO_CGROUP : 0),
		.exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD,
		.cgroup = unified ? fd : 0,
	};

	if (unified && fd < 0)
		return error_errno(error, "%s", unified);

	/* A container that we run in may filter clone3 out, so it is used only when needed. */
	long pid = unified ? syscall(SYS_clone3, &arguments, sizeof(arguments))
			   : syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);

	/* Moving between cgroups takes a right over their common ancestor. */
	if (pid < 0 && unified && errno == EACCES)
		return error_set(error, -EPERM, "cannot enter the cgroup %s from here; " CGROUP_FIX,
				 unified);
	return pid < 0 ? error_errno(error, "cannot start a process") : (pid_t)pid;
}

pid_t cgroup_clone(const struct cgroup *cgroup, uint64_t flags, int *entered, struct error *error)
{
	const char *born_in = strv_lookup(&cgroup->folders, CGROUP_UNIFIED);
	pid_t pid = process_clone(born_in, flags, error);

	/* No process can be born in a cgroup that is at its pids limit, but one can move there. */
	if (pid == -EAGAIN && born_in) {
		*error = (struct error){ 0 };
		born_in = NULL;
		pid = process_clone(born_in, flags, error);
	}
	if (pid == 0)
		*entered = folders_enter(cgroup, born_in, error);
	return pid;
}

pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, struct error *error)
{
	int entered = 0;
	int ends[2];

	if (cgroup->folders.count == 0)
		return process_clone(NULL, flags, error);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, "pipe");

	/* The child reports only a failure. */
	AUTO(close) int reader = ends[0];
	AUTO(close) int writer = ends[1];
	pid_t pid = cgroup_clone(cgroup, flags, &entered, error);

	if (entered < 0) {
		io_write_all(writer, error, sizeof(*error));
		_exit(EXIT_FAILURE);
	}
	fd_close(&writer);
	if (pid <= 0 || TEMP_FAILURE_RETRY(read(reader, error, sizeof(*error))) <= 0)
		return pid;
	waitpid(pid, NULL, 0);
	return -EPERM;
}

int cgroup_open_entrances(const struct cgroup *cgroup, struct channel_fds *fds, struct error *error)
{
	size_t before = fds->count;

	for (size_t i = 0; i < cgroup->folders.count; i++) {
		char path[PATH_MAX];

		if (!folder_at(cgroup, i))
			continue;
		if (fds->count == ARRAY_SIZE(fds->fds))
			return error_set(error, -EMFILE, "too many descriptors to pass");
		snprintf(path, sizeof(path), "%s/cgroup.procs", folder_at(cgroup, i));
		fds->fds[fds->count] = open(path, O_WRONLY | O_CLOEXEC);
		if (fds->fds[fds->count] < 0)
			return error_errno(error, "%s", path);
		fds->count++;
	}
	return (int)(fds->count - before);
}

static int folder_clear(const char *path, const struct stat *status UNUSED, int type,
			struct FTW *place UNUSED)
{
	if (type != FTW_DP || rmdir(path) == 0)
		return 0;

	AUTO(free) char *members = cgroup_file_read(path, "cgroup.procs");

	for (char *rest = members, *line; (line = strsep(&rest, "\n"));) {
		pid_t pid = (pid_t)strtol(line, NULL, DECIMAL);

		if (pid > 0 && pid != getpid())
			kill(pid, SIGKILL);
	}
	return 0;
}

static int folder_remove(const char *folder, struct error *error)
{
	int64_t deadline = clock_now() + REMOVE_PATIENCE;
	useconds_t pause = REMOVE_FIRST_PAUSE_US;

	while (rmdir(folder) < 0 && errno != ENOENT) {
		/* One that was planned but never made may be out of reach, or be someone else's. */
		if (errno == EACCES || errno == EPERM || errno == EROFS || errno == ENOTDIR ||
		    errno == ENAMETOOLONG)
			return 0;
		if (errno != EBUSY || clock_now() > deadline)
			return error_errno(error, "cannot remove the cgroup %s", folder);
		nftw(folder, folder_clear, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
		usleep(pause);
		pause = MIN(2 * pause, REMOVE_LONGEST_PAUSE_US);
	}
	return 0;
}

int cgroup_destroy(const struct cgroup *cgroup, struct error *error)
{
	const char *freezer = strv_lookup(&cgroup->folders, "freezer");
	int status = 0;

	if (freezer)
		cgroup_file_write(freezer, "freezer.state", "THAWED");
	if (cgroup->unit)
		scope_stop(cgroup);
	for (size_t i = 0; i < cgroup->folders.count && status == 0; i++) {
		if (folder_at(cgroup, i))
			status = folder_remove(folder_at(cgroup, i), error);
	}
	return status;
}

void cgroup_settle(struct cgroup *cgroup)
{
	if (cgroup->keeper <= 0)
		return;
	kill(cgroup->keeper, SIGKILL);
	waitpid(cgroup->keeper, NULL, 0);
	cgroup->keeper = 0;
}

int cgroup_copy(struct cgroup *copy, const struct cgroup *cgroup)
{
	*copy = (struct cgroup){ .unit = cgroup->unit ? strdup(cgroup->unit) : NULL };
	return cgroup->unit && !copy->unit ? -ENOMEM
					   : strv_extend(&copy->folders, &cgroup->folders);
}

void cgroup_fini(struct cgroup *cgroup)
{
	strv_fini(&cgroup->folders);
	free(TAKE(cgroup->unit));
}
