/*
 * Compiles `linux.seccomp` to BPF, which the sentry runs on each guest call.
 *
 * Only x86-64 rules are made, whatever `architectures` lists: the sentry refuses the
 * other entries outright.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>

#include "base/hostfile.h"
#include "oci/config_parts.h"
#include "oci/names.h"

#define ARGUMENT_COUNT 6
#define OPTIMIZE_AS_TREE 2

/* A tree of comparisons pays from about this many calls on. */
#define TREE_THRESHOLD 32

/* libseccomp's time grows faster than the profile, so its size has a limit. */
#define RULES_MAX 2048

static const char *const action_names[] = {
	"SCMP_ACT_KILL",  "SCMP_ACT_KILL_THREAD", "SCMP_ACT_KILL_PROCESS", "SCMP_ACT_TRAP",
	"SCMP_ACT_ERRNO", "SCMP_ACT_TRACE",	  "SCMP_ACT_LOG",	   "SCMP_ACT_ALLOW",
};

static const uint32_t action_values[ARRAY_SIZE(action_names)] = {
	SCMP_ACT_KILL,	   SCMP_ACT_KILL_THREAD, SCMP_ACT_KILL_PROCESS, SCMP_ACT_TRAP,
	SCMP_ACT_ERRNO(0), SCMP_ACT_TRACE(0),	 SCMP_ACT_LOG,		SCMP_ACT_ALLOW,
};

static const char *const operator_names[] = {
#define NAMED(operator) [operator] = #operator
	NAMED(SCMP_CMP_NE), NAMED(SCMP_CMP_LT), NAMED(SCMP_CMP_LE),	   NAMED(SCMP_CMP_EQ),
	NAMED(SCMP_CMP_GE), NAMED(SCMP_CMP_GT), NAMED(SCMP_CMP_MASKED_EQ),
#undef NAMED
};

/* Each holds without more ado, but for LOG. */
static const char *const flag_names[] = {
	"SECCOMP_FILTER_FLAG_TSYNC",
	"SECCOMP_FILTER_FLAG_SPEC_ALLOW",
	"SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV",
	"SECCOMP_FILTER_FLAG_LOG",
};

struct profile {
	scmp_filter_ctx filter;
	uint32_t default_action;
	int newest_call; /* the highest number that the profile names */
	size_t rule_count;
};

struct conditions {
	struct scmp_arg_cmp items[ARGUMENT_COUNT];
	unsigned count;
	bool alternatives; /* two speak of one argument, so any of them will do, as in runc */
};

static int names_append(struct strv *list, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (names[i] && strv_add(list, names[i]) < 0)
			return -ENOMEM;
	}
	return 0;
}

int oci_seccomp_action_names(struct strv *names)
{
	return names_append(names, action_names, ARRAY_SIZE(action_names));
}

int oci_seccomp_operator_names(struct strv *names)
{
	return names_append(names, operator_names, ARRAY_SIZE(operator_names));
}

int oci_seccomp_flag_names(struct strv *names)
{
	return names_append(names, flag_names, ARRAY_SIZE(flag_names));
}

static void flags_check(struct strv *warnings, const struct json *list)
{
	json_for_each(flag, list, JSON_ARRAY)
	{
		if (oci_name_read(flag, flag_names, ARRAY_SIZE(flag_names)) >= 0 &&
		    strcmp(flag->text, "SECCOMP_FILTER_FLAG_LOG") == 0)
			oci_warn(warnings, flag, "use Picket's audit log");
	}
}

static uint32_t action_read(const struct json *name, const struct json *code)
{
	int index = oci_name_read(name, action_names, ARRAY_SIZE(action_names));
	uint32_t action = index < 0 ? SCMP_ACT_KILL : action_values[index];

	if (action != SCMP_ACT_ERRNO(0) && action != SCMP_ACT_TRACE(0))
		return action;
	return action | (code ? json_unsigned(code, ERRNO_MAX - 1) : EPERM);
}

static void conditions_read(struct conditions *conditions, const struct json *list)
{
	unsigned seen = 0;

	json_for_each(node, list, JSON_ARRAY)
	{
		if (conditions->count == ARGUMENT_COUNT) {
			json_fail(list, "more than %d conditions", ARGUMENT_COUNT);
			return;
		}

		struct scmp_arg_cmp *condition = &conditions->items[conditions->count++];

		condition->arg = json_unsigned(json_get(node, "index"), ARGUMENT_COUNT - 1);
		condition->op = oci_name_read(json_require(node, "op"), operator_names,
					      ARRAY_SIZE(operator_names));
		condition->datum_a = json_unsigned(json_get(node, "value"), UINT64_MAX);
		condition->datum_b = json_unsigned(json_get(node, "valueTwo"), UINT64_MAX);
		conditions->alternatives |= seen >> condition->arg & 1;
		seen |= 1U << condition->arg;
	}
}

static int rule_add(struct profile *profile, uint32_t action, int call,
		    const struct conditions *conditions)
{
	int status = 0;

	if (++profile->rule_count > RULES_MAX)
		return -E2BIG;
	if (!conditions->alternatives)
		return seccomp_rule_add_array(profile->filter, action, call, conditions->count,
					      conditions->items);
	for (unsigned i = 0; i < conditions->count && status == 0; i++)
		status = seccomp_rule_add_array(profile->filter, action, call, 1,
						&conditions->items[i]);
	return status;
}

static void entry_read(struct profile *profile, const struct json *node)
{
	uint32_t action = action_read(json_require(node, "action"), json_get(node, "errnoRet"));
	struct conditions conditions = { 0 };

	conditions_read(&conditions, json_get(node, "args"));
	json_for_each(name, json_require(node, "names"), JSON_ARRAY)
	{
		if (!json_string(name) || json_status(name) < 0)
			return;

		/* Profiles name the calls of every architecture and kernel. */
		int call = seccomp_syscall_resolve_name(name->text);

		profile->newest_call = MAX(profile->newest_call, call);
		if (call < 0 || action == profile->default_action)
			continue;

		int status = rule_add(profile, action, call, &conditions);

		if (status < 0)
			json_fail(name, "cannot add a rule for %s: %s", name->text,
				  strerror(-status));
	}
}

/*
 * A call newer than all that an allowlist names gets ENOSYS, as in runc, so that a C library
 * falls back to an older one. Writes the instructions that say so.
 */
static int prologue_write(const struct profile *profile, int fd)
{
	const struct sock_filter prologue[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, profile->newest_call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
	};
	bool is_allowlist =
		(profile->default_action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO;

	if (!is_allowlist || profile->rule_count == 0)
		return 0;
	return write(fd, prologue, sizeof(prologue)) < 0 ? -errno : 0;
}

static int profile_export(const struct profile *profile, struct oci_config *config)
{
	AUTO(close) int fd = memfd_create("seccomp", MFD_CLOEXEC);
	int status = fd < 0 ? -errno : prologue_write(profile, fd);
	char *program = NULL;

	if (profile->rule_count > TREE_THRESHOLD)
		seccomp_attr_set(profile->filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE);
	if (status == 0)
		status = seccomp_export_bpf(profile->filter, fd);
	if (status == 0 && lseek(fd, 0, SEEK_SET) < 0)
		status = -errno;
	if (status == 0)
		status = hostfile_read_fd(fd, BPF_MAXINSNS * sizeof(struct sock_filter), &program,
					  &config->seccomp_size);
	config->seccomp = program;
	return status;
}

void oci_seccomp_read(struct oci_config *config, const struct json *node)
{
	const struct json *action = json_get(node, "defaultAction");
	const struct json *entries = json_get(node, "syscalls");

	/* Engines write an empty profile for "unconfined". */
	if (!json_first(entries, JSON_ARRAY) && (!json_string(action) || action->length == 0))
		return;

	struct profile profile = {
		.default_action = action_read(json_require(node, "defaultAction"),
					      json_get(node, "defaultErrnoRet")),
	};

	flags_check(&config->warnings, json_get(node, "flags"));
	profile.filter = seccomp_init(profile.default_action);
	if (!json_allocated(node, profile.filter != NULL))
		return;
	json_for_each(entry, entries, JSON_ARRAY) entry_read(&profile, entry);

	int status = json_status(node) == 0 ? profile_export(&profile, config) : 0;

	if (status < 0)
		json_fail(node, "cannot be compiled: %s", strerror(-status));
	seccomp_release(profile.filter);
}
