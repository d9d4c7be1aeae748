/*
 * Checks the host by trying each thing that a sandbox needs. A check says what it found and,
 * when that is not well, how to mend it. Only a failure makes the exit status 1.
 */
#include <fcntl.h>
#include <libgen.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/auto.h"
#include "base/hostfile.h"
#include "base/part.h"
#include "oci/helper.h"
#include "picket/verb.h"

#define OLDEST_KERNEL "5.15"
#define SANDBOX_PATIENCE_SECONDS 20

enum finding {
	WELL,
	WARNING,
	FAILURE
};

static const char *const finding_names[] = { "ok", "warn", "FAIL" };

static const struct verb_syntax syntax = {
	.usage = "doctor",
	.about =
		"Checks the kernel, namespaces, cgroups and engines of this host, and says how to fix\n"
		"each problem. Exits with 1 if sandboxes cannot run.",
};

/* Sets the words of a finding, and returns it. */
#define FIND(note, finding, ...) (error_set(note, 0, __VA_ARGS__), (finding))

static enum finding check_kernel(struct globals *globals UNUSED, struct error *note)
{
	struct utsname host;

	uname(&host);
	if (strverscmp(host.release, OLDEST_KERNEL) < 0)
		return FIND(note, FAILURE, "Linux %s; upgrade to " OLDEST_KERNEL " or later",
			    host.release);
	return FIND(note, WELL, "Linux %s", host.release);
}

static bool seccomp_has(uint32_t action)
{
	return syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
}

static enum finding check_seccomp(struct globals *globals UNUSED, struct error *note)
{
	if (!seccomp_has(SECCOMP_RET_TRAP))
		return FIND(note, FAILURE, "no filters; use a kernel with CONFIG_SECCOMP_FILTER=y");
	if (!seccomp_has(SECCOMP_RET_USER_NOTIF))
		return FIND(note, WARNING,
			    "no user notification, so the slower --platform ptrace is used");
	return FIND(note, WELL, "filters and user notification");
}

static int try_ptrace(const void *context UNUSED, struct error *error)
{
	return ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0 ? error_errno(error, "ptrace") : 0;
}

static enum finding check_ptrace(struct globals *globals UNUSED, struct error *note)
{
	if (helper_run(&(struct helper){ .enter = try_ptrace }, note) < 0)
		return FIND(
			note, FAILURE,
			"a parent may not trace its child; set kernel.yama.ptrace_scope to 1 or 0, and allow ptrace in any container around Picket");
	return FIND(note, WELL, "a parent may trace its child");
}

static int try_namespaces(const void *context UNUSED, struct error *error)
{
	int flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;

	if (unshare(flags | (geteuid() ? CLONE_NEWUSER : 0)) < 0)
		return error_errno(error, "unshare");
	return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ? error_errno(error, "mount")
								   : 0;
}

static enum finding check_namespaces(struct globals *globals UNUSED, struct error *note)
{
	if (helper_run(&(struct helper){ .enter = try_namespaces }, note) == 0)
		return FIND(note, WELL, "this user can make them");
	if (geteuid() == 0)
		return FIND(note, FAILURE, "root cannot make them; run Picket with CAP_SYS_ADMIN");
	return FIND(
		note, FAILURE,
		"this user cannot make them; raise user.max_user_namespaces, and set kernel.unprivileged_userns_clone=1 (Debian) or kernel.apparmor_restrict_unprivileged_userns=0 (Ubuntu)");
}

static enum finding check_landlock(struct globals *globals UNUSED, struct error *note)
{
	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	if (version < 0)
		return FIND(
			note, WARNING,
			"absent, so mounts alone confine the sentry's files; add landlock to the kernel's lsm= list");
	return FIND(note, WELL, "version %ld", version);
}

static enum finding check_cgroups(struct globals *globals, struct error *note)
{
	char id[sizeof("doctor-2147483647")];
	struct oci_resources limits = { .memory_limit = { true, GIB }, .pids_limit = { true, 1 } };
	struct cgroup_request request = { .id = id,
					  .resources = &limits,
					  .systemd = globals->systemd_cgroup };
	struct cgroup cgroup = { 0 };
	struct error ignored = { 0 };

	snprintf(id, sizeof(id), "doctor-%d", getpid());

	int status = cgroup_plan(&cgroup, &request, note);

	if (status == 0)
		status = cgroup_create(&cgroup, &request, note);
	cgroup_settle(&cgroup);
	cgroup_destroy(&cgroup, &ignored);
	cgroup_fini(&cgroup);
	if (status < 0)
		return WARNING;
	return FIND(note, WELL, "v%d; limits can be set", cgroup_host_is_v2() ? 2 : 1);
}

static enum finding check_state(struct globals *globals, struct error *note)
{
	int status = hostfile_make_folders(globals->root, S_IRWXU);

	if (status < 0 || access(globals->root, W_OK) < 0)
		return FIND(note, FAILURE, "cannot write to %s; choose another --root",
			    globals->root);
	return FIND(note, WELL, "%s", globals->root);
}

static enum finding check_policy(struct globals *globals, struct error *note)
{
	struct settings *settings = &globals->settings;

	if (settings_resolve(settings, OVERLAY_NONE, note) < 0)
		return FAILURE;
	if (settings->audit_key && access(settings->audit_key, R_OK) < 0)
		return FIND(note, FAILURE, "cannot read the audit key; run picket audit keygen %s",
			    settings->audit_key);
	return FIND(note, WELL, "%zu egress rules, auditing %s", settings->allow.count,
		    settings->audit ? "on" : "off");
}

static enum finding check_parts(struct globals *globals UNUSED, struct error *note)
{
	static const char *const parts[] = { "picket-sentry", "picket-audit", "picket-broker",
					     "picket-layer", "oci-run" };
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (part_path(parts[i], path, note) < 0)
			return FIND(note, FAILURE, "%s is missing; install Picket again", parts[i]);
	}
	return FIND(note, WELL, "all installed");
}

static int try_sandbox(const void *context UNUSED, struct error *error)
{
	char path[PATH_MAX];

	if (part_path("oci-run", path, error) < 0)
		return -ENOENT;
	execl(path, path, "--policy", "/dev/stdin", "--", "true", NULL);
	return error_errno(error, "%s", path);
}

static enum finding check_sandbox(struct globals *globals UNUSED, struct error *note)
{
	struct helper helper = { .input = "{}",
				 .timeout = SANDBOX_PATIENCE_SECONDS,
				 .enter = try_sandbox };

	if (helper_run(&helper, note) < 0)
		return FIND(note, FAILURE, "`oci-run true` failed: %s", note->text);
	return FIND(note, WELL, "one ran `true`");
}

struct engine {
	const char *name, *program;
	const char *sample; /* in contrib/ */
	const char *files[3]; /* the sample belongs in the first */
};

static const struct engine engines[] = {
	{ "podman",
	  "podman",
	  "podman.conf",
	  { "/etc/containers/containers.conf.d/picket.conf", "/etc/containers/containers.conf" } },
	{ "containerd", "containerd", "containerd.toml", { "/etc/containerd/config.toml" } },
	{ "docker", "dockerd", "docker.json", { "/etc/docker/daemon.json" } },
};

/* Finds a file of contrib/, from PREFIX/bin or from a build folder. */
static const char *sample_find(const char *name, char found[PATH_MAX])
{
	static const char *const places[] = { "../share/picket/contrib", "../contrib" };
	AUTO(free) char *program = realpath("/proc/self/exe", NULL);
	const char *folder = program ? dirname(program) : ".";
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		snprintf(path, sizeof(path), "%s/%s/%s", folder, places[i], name);
		if (realpath(path, found))
			return found;
	}
	return name;
}

static bool program_is_installed(const char *program)
{
	struct strv folders = { 0 };
	char path[PATH_MAX];
	bool found = false;

	strv_add_split(&folders, "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin", ':');
	for (size_t i = 0; i < folders.count && !found; i++) {
		snprintf(path, sizeof(path), "%s/%s", folders.items[i], program);
		found = access(path, X_OK) == 0;
	}
	strv_fini(&folders);
	return found;
}

static enum finding check_engine(const struct engine *engine, struct error *note)
{
	char sample[PATH_MAX];

	if (!program_is_installed(engine->program))
		return FIND(note, WELL, "not installed");
	for (const char *const *file = engine->files; *file; file++) {
		AUTO(free) char *text = NULL;

		if (hostfile_read(*file, MIB, &text, NULL) == 0 && strstr(text, "picket"))
			return FIND(note, WELL, "%s names Picket", *file);
	}
	return FIND(note, WARNING, "not set up for Picket; add %s to %s",
		    sample_find(engine->sample, sample), engine->files[0]);
}

static const struct {
	const char *name;
	enum finding (*run)(struct globals *globals, struct error *note);
} checks[] = {
	{ "kernel", check_kernel },	{ "seccomp", check_seccomp },
	{ "ptrace", check_ptrace },	{ "namespaces", check_namespaces },
	{ "landlock", check_landlock }, { "cgroups", check_cgroups },
	{ "state", check_state },	{ "policy", check_policy },
	{ "programs", check_parts },	{ "sandbox", check_sandbox },
};

static bool finding_print(const char *name, enum finding finding, const struct error *note)
{
	printf("%-5s %-11s %s\n", finding_names[finding], name, note->text);
	fflush(stdout);
	return finding == FAILURE;
}

int verb_doctor(struct globals *globals, int argc, char **argv, struct error *error)
{
	int status = verb_parse(&syntax, NULL, argc, argv, error);
	bool failed = false;

	if (status <= 0)
		return status;
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		struct error note = { 0 };

		failed |= finding_print(checks[i].name, checks[i].run(globals, &note), &note);
	}
	for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
		struct error note = { 0 };

		failed |= finding_print(engines[i].name, check_engine(&engines[i], &note), &note);
	}
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
