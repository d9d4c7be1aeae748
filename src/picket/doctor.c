/*
 * Checks the host by trying each thing that a sandbox needs. A check says what it found and,
 * when that is not well, how to mend it. What looks well must also carry a real sandbox. Only a
 * failure makes the exit status 1.
 */
#include <fcntl.h>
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
#include "base/sysctl.h"
#include "doctor/engines.h"
#include "doctor/trial.h"
#include "host/restriction.h"
#include "oci/helper.h"
#include "picket/verb.h"

#define OLDEST_KERNEL "5.15"

static const char *const finding_names[] = { "ok", "?", "warn", "FAIL" };

static const struct verb_syntax syntax = {
	.usage = "doctor",
	.about =
		"Checks the kernel, namespaces, cgroups and engines of this host, and says how to fix\n"
		"each problem. Exits with 1 if sandboxes cannot run.",
};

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
	long scope = sysctl_number("kernel/yama/ptrace_scope", 0);

	if (scope > 2)
		return FIND(
			note, FAILURE,
			"kernel.yama.ptrace_scope is %ld; set it to 2 or less, which takes a reboot",
			scope);
	if (scope < 2 && helper_run(&(struct helper){ .enter = try_ptrace }, note) < 0)
		return FIND(
			note, FAILURE,
			"a parent may not trace its child; allow ptrace in any container around Picket, and turn SELinux's deny_ptrace off");
	if (scope == 2)
		return FIND(note, WELL,
			    "kernel.yama.ptrace_scope is 2, so the sentry keeps CAP_SYS_PTRACE");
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
	return FIND(note, FAILURE, "this user cannot make them: %s",
		    restriction_on_user_namespaces() ?: note->text);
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
	static const char *const parts[] = { "picket-creator", "picket-sentry", "picket-audit",
					     "picket-broker",  "picket-layer",	"oci-run" };
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (part_path(parts[i], path, note) < 0)
			return FIND(note, FAILURE, "%s is missing; install Picket again", parts[i]);
	}
	return FIND(note, WELL, "all installed");
}

#define FLAGS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define NO_FLAGS ((const char *const[]){ NULL })

static enum finding prove(const char *const *flags, enum finding otherwise, struct error *note)
{
	struct error error = { 0 };

	if (trial_run(flags, &error) == 0)
		return WELL;
	return FIND(note, otherwise, "a sandbox with %s failed: %s", flags[0], error.text);
}

static enum finding prove_ptrace(struct globals *globals UNUSED, struct error *note)
{
	return prove(FLAGS("--platform=ptrace"), FAILURE, note);
}

static enum finding prove_seccomp(struct globals *globals UNUSED, struct error *note)
{
	return prove(FLAGS("--platform=notify"), WARNING, note);
}

static enum finding prove_cgroups(struct globals *globals UNUSED, struct error *note)
{
	return prove(FLAGS("--memory=1G", "--pids=16"), WARNING, note);
}

static enum finding prove_state(struct globals *globals, struct error *note)
{
	AUTO(free) char *root = realpath(globals->root, NULL);

	return prove(FLAGS("--root", root ?: globals->root), FAILURE, note);
}

static enum finding prove_parts(struct globals *globals UNUSED, struct error *note)
{
	return prove(FLAGS("--audit=audit.jsonl", "--changes=changes.tar"), FAILURE, note);
}

/* For what every sandbox uses. */
static enum finding proven_already(struct globals *globals UNUSED, struct error *note UNUSED)
{
	return WELL;
}

static const struct check {
	const char *name;
	enum finding (*look)(struct globals *globals, struct error *note);
	/* Is called once a plain sandbox has run. It keeps the note if all is well. */
	enum finding (*prove)(struct globals *globals, struct error *note);
} checks[] = {
	{ "kernel", check_kernel, proven_already },
	{ "seccomp", check_seccomp, prove_seccomp },
	{ "ptrace", check_ptrace, prove_ptrace },
	{ "namespaces", check_namespaces, proven_already },
	{ "landlock", check_landlock, proven_already },
	{ "cgroups", check_cgroups, prove_cgroups },
	{ "state", check_state, prove_state },
	{ "policy", check_policy, proven_already },
	{ "programs", check_parts, prove_parts },
};

static const struct {
	const char *name;
	enum finding (*check)(struct error *note);
} engines[] = {
	{ "podman", engine_check_podman },
	{ "containerd", engine_check_containerd },
	{ "docker", engine_check_docker },
};

static enum finding check_sandbox(struct error *note)
{
	if (trial_run(NO_FLAGS, note) < 0)
		return FIND(note, FAILURE, "none can run: %s", note->text);
	return FIND(note, WELL, "one forked, took a signal, and read and wrote a file");
}

static bool finding_print(const char *name, enum finding finding, const struct error *note)
{
	printf("%-5s %-11s %s\n", finding_names[finding], name, note->text);
	fflush(stdout);
	return finding == FAILURE;
}

int verb_doctor(struct globals *globals, int argc, char **argv, struct error *error)
{
	int status = verb_parse(&syntax, NULL, argc, argv, error);
	struct error trial = { 0 };

	if (status <= 0)
		return status;

	enum finding sandbox = check_sandbox(&trial);
	bool failed = finding_print("sandbox", sandbox, &trial);

	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		struct error note = { 0 };
		enum finding finding = check->look(globals, &note);

		if (finding == WELL)
			finding = sandbox == WELL ? check->prove(globals, &note) : UNPROVEN;
		failed |= finding_print(check->name, finding, &note);
	}
	for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
		struct error note = { 0 };

		failed |= finding_print(engines[i].name, engines[i].check(&note), &note);
	}
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
