/* The `process` object, which also stands alone as the process file of an exec. */
#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/stat.h>

#include "oci/config_parts.h"
#include "oci/names.h"

#define OOM_SCORE_LIMIT 1000
#define ID_MAX (UINT32_MAX - 1)

static const char *const rlimit_names[RLIM_NLIMITS] = {
#define NAMED(limit) [limit] = #limit
	NAMED(RLIMIT_CPU),	NAMED(RLIMIT_FSIZE), NAMED(RLIMIT_DATA),   NAMED(RLIMIT_STACK),
	NAMED(RLIMIT_CORE),	NAMED(RLIMIT_RSS),   NAMED(RLIMIT_NPROC),  NAMED(RLIMIT_NOFILE),
	NAMED(RLIMIT_MEMLOCK),	NAMED(RLIMIT_AS),    NAMED(RLIMIT_LOCKS),  NAMED(RLIMIT_SIGPENDING),
	NAMED(RLIMIT_MSGQUEUE), NAMED(RLIMIT_NICE),  NAMED(RLIMIT_RTPRIO), NAMED(RLIMIT_RTTIME),
#undef NAMED
};

static const struct {
	const char *key;
	size_t offset;
} capability_sets[] = {
	{ "bounding", offsetof(struct oci_capabilities, bounding) },
	{ "effective", offsetof(struct oci_capabilities, effective) },
	{ "inheritable", offsetof(struct oci_capabilities, inheritable) },
	{ "permitted", offsetof(struct oci_capabilities, permitted) },
	{ "ambient", offsetof(struct oci_capabilities, ambient) },
};

static uint64_t *capability_set(const struct oci_capabilities *capabilities, size_t index)
{
	return (uint64_t *)((char *)capabilities + capability_sets[index].offset);
}

int oci_capability_number(const char *name)
{
	cap_value_t number;

	/* libcap would also take a bare number, or a list. */
	if (strncasecmp(name, "CAP_", strlen("CAP_")) != 0 || strpbrk(name, ", =+-"))
		return -1;
	return cap_from_name(name, &number) == 0 && number < OCI_CAPABILITY_COUNT ? number : -1;
}

const char *oci_capability_name(int number, char name[OCI_CAPABILITY_NAME_SIZE])
{
	char *lower = cap_to_name(number);

	snprintf(name, OCI_CAPABILITY_NAME_SIZE, "%s", lower ? lower : "");
	cap_free(lower);
	for (char *letter = name; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	return name;
}

static uint64_t capability_set_read(const struct json *node, struct strv *warnings)
{
	uint64_t set = 0;

	json_for_each(member, node, JSON_ARRAY)
	{
		const char *name = json_string(member);
		int number = name ? oci_capability_number(name) : -1;

		if (number >= 0)
			set |= UINT64_C(1) << number;
		else
			oci_warn(warnings, member, "no such capability");
	}
	return set;
}

static void user_read(struct oci_process *process, const struct json *node)
{
	const struct json *groups = json_get(node, "additionalGids");

	process->uid = json_unsigned(json_get(node, "uid"), ID_MAX);
	process->gid = json_unsigned(json_get(node, "gid"), ID_MAX);
	process->umask = oci_number_read(json_get(node, "umask"), 0, ACCESSPERMS);
	process->groups = json_room(groups, JSON_ARRAY, sizeof(*process->groups));
	if (!process->groups)
		return;
	if (groups->length > NGROUPS_MAX)
		json_fail(groups, "more than %d groups", NGROUPS_MAX);
	json_for_each(group, groups, JSON_ARRAY) process->groups[process->group_count++] =
		json_unsigned(group, ID_MAX);
}

static void rlimit_read(struct oci_process *process, const struct json *node)
{
	int resource = oci_name_read(json_require(node, "type"), rlimit_names, RLIM_NLIMITS);
	struct oci_rlimit limit = {
		.set = true,
		.soft = json_unsigned(json_get(node, "soft"), UINT64_MAX),
		.hard = json_unsigned(json_get(node, "hard"), UINT64_MAX),
	};

	if (resource < 0)
		return;
	if (process->rlimits[resource].set)
		json_fail(node, "%s appears twice", rlimit_names[resource]);
	if (limit.soft > limit.hard)
		json_fail(node, "the soft limit is above the hard one");
	process->rlimits[resource] = limit;
}

/* An entry is never quoted, since it may be a secret. */
static void env_read(struct oci_process *process, const struct json *node)
{
	json_for_each(entry, node, JSON_ARRAY)
	{
		const char *text = json_string(entry);

		if (text && (text[0] == '=' || !strchr(text, '=')))
			json_fail(entry, "expected NAME=VALUE");
	}
	json_strings(node, &process->env);
}

static void scheduler_read(struct oci_process *process, const struct json *node)
{
	static const char *const policies[] = { "SCHED_OTHER" };
	static const char *const others[] = { "priority", "runtime", "deadline", "period" };

	oci_name_read(json_get(node, "policy"), policies, ARRAY_SIZE(policies));
	process->nice = oci_number_read(json_get(node, "nice"), PRIO_MIN, PRIO_MAX - 1);
	json_for_each(flag, json_get(node, "flags"), JSON_ARRAY) oci_name_read(flag, NULL, 0);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (json_unsigned(json_get(node, others[i]), UINT64_MAX))
			json_fail(json_get(node, others[i]), "SCHED_OTHER takes only \"nice\"");
}

/* A profile confines the sentry, where no rule for a guest's path, program or socket can match.
 * The engines' stock profiles have rules only for what a sandbox never has of the host. */
static char *apparmor_profile_read(const struct json *node)
{
	static const char *const accepted[] = {
		"",
		"unconfined",
		"docker-default",
		"containers-default-*",
		"crio-default*",
		"nerdctl-default",
		"cri-containerd.apparmor.d",
		"picket*",
	};
	const char *name = json_string(node);

	for (size_t i = 0; name && i < ARRAY_SIZE(accepted); i++)
		if (fnmatch(accepted[i], name, 0) == 0)
			return json_string_copy(node);
	if (name)
		json_fail(
			node,
			"AppArmor cannot apply the rules of \"%s\" to guests; use the annotations "
			"io.picket.deny-path and deny-exec, or name a profile for the sentry picket-*",
			name);
	return NULL;
}

void oci_process_read(struct oci_process *process, const struct json *node, struct strv *warnings)
{
	const struct json *args = json_require(node, "args");
	const struct json *capabilities = json_get(node, "capabilities");
	const struct json *size = json_get(node, "consoleSize");

	json_strings(args, &process->args);
	if (args && (process->args.count == 0 || !process->args.items[0][0]))
		json_fail(args, "must name a program");
	env_read(process, json_get(node, "env"));
	process->cwd = oci_path_read(json_require(node, "cwd"));
	user_read(process, json_get(node, "user"));
	process->has_capabilities = capabilities != NULL;
	for (size_t i = 0; i < ARRAY_SIZE(capability_sets); i++)
		*capability_set(&process->capabilities, i) = capability_set_read(
			json_get(capabilities, capability_sets[i].key), warnings);
	json_for_each(limit, json_get(node, "rlimits"), JSON_ARRAY) rlimit_read(process, limit);
	process->no_new_privileges = json_boolean(json_get(node, "noNewPrivileges"));
	process->terminal = json_boolean(json_get(node, "terminal"));
	process->rows = json_unsigned(json_get(size, "height"), UINT16_MAX);
	process->columns = json_unsigned(json_get(size, "width"), UINT16_MAX);
	process->oom_score_adj =
		oci_number_read(json_get(node, "oomScoreAdj"), -OOM_SCORE_LIMIT, OOM_SCORE_LIMIT);
	process->apparmor_profile = apparmor_profile_read(json_get(node, "apparmorProfile"));
	process->selinux_label = json_string_copy(json_get(node, "selinuxLabel"));
	scheduler_read(process, json_get(node, "scheduler"));
	oci_warn(warnings, json_get(node, "ioPriority"), "the sentry does a guest's I/O");
	oci_warn(warnings, json_get(node, "execCPUAffinity"), "use linux.resources.cpu.cpus");
}

int oci_process_load(struct oci_process *process, const char *path, struct strv *warnings,
		     struct error *error)
{
	AUTO(json_free) struct json *root = json_load(path, error);

	if (!root)
		return -EINVAL;
	oci_process_read(process, root, warnings);
	return json_status(root);
}

int oci_process_parse(struct oci_process *process, const char *text, size_t size,
		      struct strv *warnings, struct error *error)
{
	AUTO(json_free) struct json *root = json_parse("process", text ?: "", size, error);

	if (!root)
		return -EINVAL;
	oci_process_read(process, root, warnings);
	return json_status(root);
}

static void number_write(struct json_writer *writer, const char *key, struct oci_number number)
{
	if (number.set)
		json_put_signed(writer, key, number.value);
}

static void user_write(const struct oci_process *process, struct json_writer *writer)
{
	json_begin_object(writer, "user");
	json_put_unsigned(writer, "uid", process->uid);
	json_put_unsigned(writer, "gid", process->gid);
	number_write(writer, "umask", process->umask);
	json_begin_array(writer, "additionalGids");
	for (size_t i = 0; i < process->group_count; i++)
		json_put_unsigned(writer, NULL, process->groups[i]);
	json_end_array(writer);
	json_end_object(writer);
}

static void capabilities_write(const struct oci_process *process, struct json_writer *writer)
{
	char name[OCI_CAPABILITY_NAME_SIZE];

	json_begin_object(writer, "capabilities");
	for (size_t i = 0; i < ARRAY_SIZE(capability_sets); i++) {
		json_begin_array(writer, capability_sets[i].key);
		for (int number = 0; number < OCI_CAPABILITY_COUNT; number++) {
			if (*capability_set(&process->capabilities, i) >> number & 1)
				json_put_string(writer, NULL, oci_capability_name(number, name));
		}
		json_end_array(writer);
	}
	json_end_object(writer);
}

static void rlimits_write(const struct oci_process *process, struct json_writer *writer)
{
	json_begin_array(writer, "rlimits");
	for (size_t i = 0; i < RLIM_NLIMITS; i++) {
		if (!process->rlimits[i].set)
			continue;
		json_begin_object(writer, NULL);
		json_put_string(writer, "type", rlimit_names[i]);
		json_put_unsigned(writer, "soft", process->rlimits[i].soft);
		json_put_unsigned(writer, "hard", process->rlimits[i].hard);
		json_end_object(writer);
	}
	json_end_array(writer);
}

/* The terminal is left out: it belongs to one process, and an exec does not inherit it. */
void oci_process_write(const struct oci_process *process, struct json_writer *writer)
{
	if (process->args.count == 0)
		return;
	json_begin_object(writer, "process");
	json_put_strings(writer, "args", &process->args);
	json_put_strings(writer, "env", &process->env);
	json_put_string(writer, "cwd", process->cwd ? process->cwd : "/");
	user_write(process, writer);
	if (process->has_capabilities)
		capabilities_write(process, writer);
	rlimits_write(process, writer);
	json_put_boolean(writer, "noNewPrivileges", process->no_new_privileges);
	number_write(writer, "oomScoreAdj", process->oom_score_adj);
	json_begin_object(writer, "scheduler");
	number_write(writer, "nice", process->nice);
	json_end_object(writer);
	json_end_object(writer);
}

/* Replaces a borrowed pointer with one to a copy. Returns false if memory ran out. */
static bool string_own(char **text)
{
	return !*text || (*text = strdup(*text));
}

int oci_process_copy(struct oci_process *copy, const struct oci_process *process)
{
	bool whole = true;

	*copy = *process;
	copy->args = copy->env = (struct strv){ 0 };
	copy->groups = calloc(process->group_count + 1, sizeof(*copy->groups));
	for (size_t i = 0; copy->groups && i < process->group_count; i++)
		copy->groups[i] = process->groups[i];
	whole &= copy->groups != NULL;
	whole &= string_own(&copy->cwd);
	whole &= string_own(&copy->apparmor_profile);
	whole &= string_own(&copy->selinux_label);
	whole &= strv_extend(&copy->args, &process->args) == 0;
	whole &= strv_extend(&copy->env, &process->env) == 0;
	if (!whole)
		oci_process_fini(copy);
	return whole ? 0 : -ENOMEM;
}

void oci_process_fini(struct oci_process *process)
{
	strv_fini(&process->args);
	strv_fini(&process->env);
	free(process->cwd);
	free(process->groups);
	free(process->apparmor_profile);
	free(process->selinux_label);
	*process = (struct oci_process){ 0 };
}
