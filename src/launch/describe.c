#include "launch/describe.h"

#include "base/auto.h"
#include "base/hash.h"
#include "images/catalog.h"
#include "launch/grant.h"
#include "launch/idmap.h"
#include "launch/mask.h"
#include "oci/config.h"
#include "oci/userns.h"
#include "policy/settings.h"

#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#define DEFAULT_UMASK 022

void describe_boot(struct buffer *body, const struct sandbox_request *request)
{
	const struct oci_process *process = &request->config->process;
	const struct settings *settings = request->settings;
	struct boot_spec boot = {
		.force_notify = settings->platform == PLATFORM_CHOICE_NOTIFY,
		.force_ptrace = settings->platform == PLATFORM_CHOICE_PTRACE,
		.mailbox = settings->mailbox == MAILBOX_CHOICE_ON,
		.restored = extras_restoration(&request->extras) == RESTORE_ALL,
		.has_oom_score = process->oom_score_adj.set,
		/* No guest's can be higher than 1,000, and each must rank far above the sentry. */
		.oom_score = (int32_t)MIN(process->oom_score_adj.value, 0),
		.rootless = idmap_is_single(request->config),
		.is_scratch = request->extras.is_scratch,
	};

	buffer_add(body, &boot, sizeof(boot));
	buffer_pack_string(body, process->apparmor_profile);
	buffer_pack_string(body, process->selinux_label);
}

static uint64_t limit_of(struct oci_number number)
{
	return number.set ? (uint64_t)MAX(number.value, 0) : LIMIT_NOT_GIVEN;
}

struct limits_spec describe_limits(const struct oci_resources *resources)
{
	return (struct limits_spec){
		.memory = limit_of(resources->memory_limit),
		.pids = limit_of(resources->pids_limit),
		.cpu_quota = limit_of(resources->cpu_quota),
		.cpu_period = limit_of(resources->cpu_period),
	};
}

struct scope_spec describe_scope(const struct settings *settings)
{
	if (!settings)
		return (struct scope_spec){ 0 };
	return (struct scope_spec){
		.deny_path = settings->deny_path,
		.deny_exec = settings->deny_exec,
		.deny_syscall = settings->deny_syscall,
	};
}

static void describe_privileges(struct process_numbers *numbers, const struct oci_process *process)
{
	numbers->uid = process->uid;
	numbers->gid = process->gid;
	numbers->bounding = process->capabilities.bounding;
	numbers->effective = process->capabilities.effective;
	numbers->inheritable = process->capabilities.inheritable;
	numbers->permitted = process->capabilities.permitted;
	numbers->ambient = process->capabilities.ambient;
	numbers->no_new_privileges = process->no_new_privileges;
	for (size_t i = 0; i < ARRAY_SIZE(numbers->rlimits); i++) {
		const struct oci_rlimit *limit = &process->rlimits[i];

		numbers->rlimits[i] = (struct rlimit_spec){ limit->set, limit->soft, limit->hard };
	}
}

void describe_process(struct buffer *body, const struct oci_process *process,
		      const struct process_setting *setting)
{
	struct process_spec spec = {
		.args = process->args,
		.env = process->env,
		.cwd = process->cwd ?: "/",
		.groups = { process->groups, process->group_count * sizeof(*process->groups) },
		.scope = setting->scope,
		.numbers = {
			.umask = process->umask.set ? process->umask.value : DEFAULT_UMASK,
			.nice = (int32_t)process->nice.value,
			.oom_score_adj = (int32_t)process->oom_score_adj.value,
			.terminal = setting->terminal,
			.rows = setting->rows ?: process->rows,
			.columns = setting->columns ?: process->columns,
			.fd_count = setting->fd_count,
			.cgroup_fd_count = setting->cgroup_fd_count,
			.timeout = setting->timeout,
		},
	};

	describe_privileges(&spec.numbers, process);
	process_spec_code(&(struct codec){ .out = body }, &spec);
}

/* Mounts with the same id mapping get the same number. */
static uint32_t id_mapping_number(const struct oci_config *config, const struct oci_mount *mount)
{
	const struct oci_id_map *users = mount->uid_map.count ? &mount->uid_map : &config->uid_map;
	const struct oci_id_map *groups = mount->gid_map.count ? &mount->gid_map : &config->gid_map;

	if (mount->id_mapping == OCI_ID_MAPPING_NONE)
		return 0;

	uint64_t hash = hash_stable_bytes(users->ranges, users->count * sizeof(*users->ranges), 0);

	return (uint32_t)hash_stable_bytes(groups->ranges, groups->count * sizeof(*groups->ranges),
					   hash) |
	       1;
}

static struct mount_spec *describe_mounts(const struct oci_config *config)
{
	struct mount_spec *specs = calloc(config->mount_count + 1, sizeof(*specs));

	for (size_t i = 0; specs && i < config->mount_count; i++) {
		const struct oci_mount *mount = &config->mounts[i];
		bool is_hosts = oci_mount_is_hosts(mount);

		specs[i] = (struct mount_spec){
			.destination = mount->destination,
			.type = grant_mount_type(mount),
			.source = is_hosts ? NULL : mount->source,
			.data = is_hosts ? NULL : mount->data,
			.flags = (uint32_t)mount->flags,
			.id_mapping = id_mapping_number(config, mount),
			.copy_up = mount->copy_up,
			.overlay = mount->overlay,
		};
	}
	return specs;
}

static struct device_spec *describe_devices(const struct oci_config *config)
{
	struct device_spec *specs = calloc(config->device_count + 1, sizeof(*specs));

	for (size_t i = 0; specs && i < config->device_count; i++) {
		const struct oci_device *device = &config->devices[i];

		specs[i].path = device->path;
		specs[i].numbers =
			(struct device_numbers){ device->mode, device->major, device->minor,
						 device->uid, device->gid };
	}
	return specs;
}

static struct container_numbers container_numbers(const struct sandbox_request *request,
						  unsigned slot,
						  const uint32_t tied_runs[POD_TIE_COUNT])
{
	bool overlay = request->settings->overlay != OVERLAY_NONE;
	const struct oci_config *config = request->config;
	bool has_own_user =
		request->extras.plain_files_only && !config->bundle && config->process.uid != 0;

	return (struct container_numbers){
		.slot = slot,
		.root_read_only =
			request->config->root_readonly || (request->extras.host_root && !overlay),
		.root_overlay = overlay,
		.on_disk = request->settings->overlay == OVERLAY_DISK,
		.public_only = request->extras.host_root,
		.needed_only = request->extras.host_root && !request->config->wide_host_root,
		.plain_files_only = request->extras.plain_files_only,
		.makes_home = has_own_user && overlay,
		.is_callers_user = has_own_user && config->process.uid == geteuid(),
		.root_is_image = catalog_is_root(config->root, NULL),
		.mortal_init = request->extras.mortal_init,
		.idle_init = request->extras.idle_init,
		.restored = extras_restoration(&request->extras),
		.share_pids = tied_runs[POD_TIE_PIDS],
		.share_ipc = tied_runs[POD_TIE_IPC],
		.share_uts = tied_runs[POD_TIE_UTS],
		.disk = request->settings->disk,
		.limits = describe_limits(&request->config->resources),
	};
}

void describe_container(struct buffer *body, const struct sandbox_request *request, unsigned slot,
			const uint32_t tied_runs[POD_TIE_COUNT])
{
	const struct oci_config *config = request->config;
	AUTO(buffer_fini) struct buffer uid_map = { 0 };
	AUTO(buffer_fini) struct buffer gid_map = { 0 };
	struct container_spec spec = {
		.uid_map = oci_id_map_print(&config->uid_map, &uid_map),
		.gid_map = oci_id_map_print(&config->gid_map, &gid_map),
		.id = request->ref.id,
		.hostname = config->hostname,
		.domainname = config->domainname,
		.mounts = describe_mounts(config),
		.mount_count = config->mount_count,
		.devices = describe_devices(config),
		.device_count = config->device_count,
		.masked_paths = config->masked_paths,
		.seccomp = { config->seccomp, config->seccomp_size },
		.numbers = container_numbers(request, slot, tied_runs),
	};
	int result = spec.mounts && spec.devices ? 0 : -ENOMEM;

	/* A read-only path is a mount, which stays whatever becomes of the name. */
	result = result ?: strv_extend(&spec.readonly_paths, &config->readonly_paths);
	result = result ?: masks_list_in_guest(&spec.readonly_paths, request);
	if (request->extras.guest_pids)
		spec.numbers.limits.pids = request->extras.guest_pids;
	for (size_t i = 0; result == 0 && i < config->sysctls.count; i++)
		result = strv_assign(&spec.sysctls, config->sysctls.items[i].key,
				     config->sysctls.items[i].value);
	if (result == 0)
		container_spec_code(&(struct codec){ .out = body }, &spec);
	else
		body->failed = true;
	strv_fini(&spec.sysctls);
	strv_fini(&spec.readonly_paths);
	free(spec.mounts);
	free(spec.devices);
}
