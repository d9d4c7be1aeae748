#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/hostfile.h"
#include "oci/state.h"
#include "unit.h"

#define PROCESS_WITH(member) "\"process\": {\"args\": [\"a\"], \"cwd\": \"/\", " member "}"
#define MOUNT_WITH(type, option)                                                       \
	"\"mounts\": [{\"destination\": \"/a\", \"source\": \"/s\", \"type\": \"" type \
	"\", \"options\": [\"" option "\"]}]"

static struct oci_config config;
static struct error error;

static void sample_parse(void)
{
	AUTO(free) char *text = NULL;
	size_t size = 0;

	ck_assert_int_eq(
		hostfile_read(unit_source_path("tests/samples/config.json"), MIB, &text, &size), 0);
	ck_assert_msg(oci_config_parse(&config, "/b", text, size, &error) == 0, "%s", error.text);
}

UNIT_TEST(the_process_becomes_numbers)
{
	sample_parse();
	ck_assert_str_eq(config.root, "/b/rootfs");
	ck_assert_uint_eq(config.process.groups[1], 6);
	ck_assert_int_eq(config.process.umask.value, 077);
	ck_assert_uint_eq(config.process.capabilities.bounding, 1 << 0 | 1 << 5);
	ck_assert_uint_eq(config.process.rlimits[RLIMIT_NOFILE].hard, UINT64_MAX);
	ck_assert_str_eq(config.warnings.items[0], "ignoring CAP_FLY: no such capability");
	ck_assert_str_eq(oci_config_pod(&config), "pod");
}

UNIT_TEST(mount_options_become_flags_and_data)
{
	sample_parse();
	ck_assert_uint_eq(config.mounts[0].flags, MS_NOSUID);
	ck_assert_uint_eq(config.mounts[0].propagation, MS_PRIVATE | MS_REC);
	ck_assert_str_eq(config.mounts[0].data, "size=1m,mode=1777");
	ck_assert(config.mounts[0].copy_up);
	ck_assert_str_eq(config.mounts[1].type, "bind");
	ck_assert_str_eq(config.mounts[1].destination, "/data");
	ck_assert_str_eq(config.mounts[1].source, "/b/data");
	ck_assert_uint_eq(config.mounts[1].flags, MS_BIND | MS_REC | MS_RDONLY);
}

UNIT_TEST(the_linux_part_is_read)
{
	sample_parse();
	ck_assert_uint_eq(config.devices[0].mode, S_IFCHR | 0600);
	ck_assert_str_eq(oci_pairs_get(&config.sysctls, "net.ipv4.ping_group_range"), "0 0");
	ck_assert_int_eq(config.resources.memory_swap.value, -1);
	ck_assert(!config.resources.memory_swappiness.set);
	ck_assert_str_eq(config.resources.lines[0].v2_text, "8:0 rbps=600");
	ck_assert_str_eq(config.resources.lines[1].v2_file, "memory.high");
}

UNIT_TEST(the_seccomp_profile_means_the_same_to_linux)
{
	sample_parse();

	struct sock_fprog program = { config.seccomp_size / sizeof(struct sock_filter),
				      config.seccomp };

	ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	ck_assert_int_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
	ck_assert(getpgid(0) == -1 && errno == ENOSYS);
	ck_assert(getsid(1) == -1 && errno == EPERM);
	ck_assert(getsid(2) == -1 && errno == EPERM);
	ck_assert_int_ge(getsid(0), 0);
}

UNIT_TEST(what_cannot_be_honoured_is_refused_by_name)
{
	static const char *const cases[][2] = {
		{ "\"process\": {\"args\": [\"a\"], \"cwd\": \"tmp\"}",
		  "config.json: process.cwd: \"tmp\" is not an absolute path" },
		{ "\"process\": {\"args\": [], \"cwd\": \"/\"}",
		  "process.args: must name a program" },
		{ "\"process\": {\"args\": [\"a\"], \"cwd\": \"/\", \"env\": [\"hunter2\"]}",
		  "process.env[0]: expected NAME=VALUE" },
		{ "\"ociVersion\": \"2.0.0\"", "ociVersion: \"2.0.0\" is not supported" },
		{ "\"mounts\": [{\"destination\": \"/a\", \"type\": \"ext4\"}]",
		  "mounts[0]: the sandbox cannot" },
		{ "\"hooks\": {\"prestart\": [{\"path\": \"/a\", \"timeout\": 0}]}",
		  "prestart[0].timeout" },
		{ "\"linux\": {\"namespaces\": [{\"type\": \"pid\"}, {\"type\": \"pid\"}]}",
		  "appears twice" },
		{ "\"linux\": {\"namespaces\": [{\"type\": \"netwrk\"}]}",
		  "did you mean network?" },
		{ "\"linux\": {\"sysctl\": {\"vm.swappiness\": \"1\"}}",
		  "\"vm.swappiness\" is not in" },
		{ "\"linux\": {\"memoryPolicy\": {\"mode\": \"MPOL_BIND\", \"nodes\": \"0\"}}",
		  "linux.memoryPolicy: only MPOL_DEFAULT" },
		{ "\"linux\": {\"personality\": {\"domain\": \"LINUX\", \"flags\": [\"X\"]}}",
		  "linux.personality.flags[0]" },
		{ "\"linux\": {\"namespaces\": [{\"type\": \"time\", \"path\": \"/t\"}]}",
		  "a time namespace cannot be joined" },
		{ "\"linux\": {\"rootfsPropagation\": \"ro\"}", "linux.rootfsPropagation" },
		{ "\"linux\": {\"seccomp\": {\"defaultAction\": \"SCMP_ACT_LOG\", \"flags\": [\"X\"]}}",
		  "linux.seccomp.flags[0]" },
		{ PROCESS_WITH("\"apparmorProfile\": \"deny-etc\""), "process.apparmorProfile" },
		{ PROCESS_WITH("\"scheduler\": {\"priority\": 3}"), "process.scheduler.priority" },
		{ PROCESS_WITH("\"scheduler\": {\"flags\": [\"SCHED_FLAG_RECLAIM\"]}"),
		  "process.scheduler.flags[0]" },
		{ MOUNT_WITH("sysfs", "size=1"), "sysfs has no option \"size=1\"" },
		{ MOUNT_WITH("devpts", "colour=red"), "devpts has no option \"colour=red\"" },
		{ MOUNT_WITH("tmpfs", "remount"), "\"remount\" is not supported" },
		{ MOUNT_WITH("tmpfs", "idmap"), "only a bind mount" },
		{ MOUNT_WITH("bind", "idmap"), "idmap needs uidMappings" },
		{ "\"linux\": {\"intelRdt\": {}}", "linux.intelRdt: not supported" },
		{ "\"linux\": {\"devices\": [{\"path\": \"/dev/kvm\", \"type\": \"c\", \"major\": 10}]}",
		  "linux.devices[0]: /dev/kvm" },
		{ "\"linux\": {\"resources\": {\"unified\": {\"../memory.max\": \"1\"}}}",
		  "a file name" },
		{ "\"linux\": {\"seccomp\": {\"defaultAction\": \"SCMP_ACT_NOTIFY\"}}",
		  "linux.seccomp.defaultAction: \"SCMP_ACT_NOTIFY\" is not supported" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *text = NULL;
		int size = asprintf(&text, "{\"root\": {\"path\": \"r\"}, %s}", cases[i][0]);

		ck_assert_int_eq(oci_config_parse(&config, "/b", text, size, &error), -EINVAL);
		ck_assert_msg(strstr(error.text, cases[i][1]), "%s", error.text);
		ck_assert_ptr_null(strstr(error.text, "hunter2"));
		oci_config_fini(&config);
	}
}

UNIT_TEST(what_is_ignored_is_named_in_a_warning)
{
	static const char *const cases[][2] = {
		{ MOUNT_WITH("bind", "mode=755"), "\"mode=755\" of /a" },
		{ MOUNT_WITH("bind", "dirsync"), "\"dirsync\" of /a" },
		{ MOUNT_WITH("bind", "tmpcopyup"), "\"tmpcopyup\" of /a" },
		{ MOUNT_WITH("tmpfs", "mand"), "\"mand\" of /a" },
		{ MOUNT_WITH("tmpfs", "huge=always"), "\"huge=always\" of /a" },
		{ MOUNT_WITH("cgroup2", "nsdelegate"), "\"nsdelegate\" of /a" },
		{ "\"vm\": {}", "ignoring vm" },
		{ "\"linux\": {\"namespaces\": [{\"type\": \"ipc\"}]}", "has no pid" },
		{ "\"linux\": {\"resources\": {\"memory\": {\"kernel\": 5}}}", "ignoring kernel" },
		{ "\"linux\": {\"resources\": {\"blockIO\": {\"leafWeight\": 10}}}", "leafWeight" },
		{ "\"linux\": {\"seccomp\": {\"defaultAction\": \"SCMP_ACT_LOG\", "
		  "\"flags\": [\"SECCOMP_FILTER_FLAG_LOG\"]}}",
		  "SECCOMP_FILTER_FLAG_LOG" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *text = NULL;
		int size = asprintf(&text, "{\"root\": {\"path\": \"r\"}, %s}", cases[i][0]);

		ck_assert_msg(oci_config_parse(&config, "/b", text, size, &error) == 0, "%s",
			      error.text);
		ck_assert_msg(config.warnings.count == 1, "%s", text);
		ck_assert_msg(strstr(config.warnings.items[0], cases[i][1]), "%s",
			      config.warnings.items[0]);
		ck_assert(config.mount_count == 0 || !config.mounts[0].data);
		oci_config_fini(&config);
	}
}

UNIT_TEST(the_state_sample_of_version_1_is_read)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;

	ck_assert_int_eq(
		oci_state_open(&state, unit_source_path("tests/samples"), "state-1", false, &error),
		0);
	/* Pid 1 lives, but is not the process that started at that time. */
	ck_assert_int_eq(state.status, OCI_STOPPED);
	ck_assert_str_eq(state.sandbox, "pod");
	ck_assert_str_eq(cgroup_folder(&state.cgroup, "memory", NULL),
			 "/sys/fs/cgroup/memory/jobs/box");
	ck_assert_uint_eq(state.process.uid, 12);
	ck_assert_str_eq(state.hooks[OCI_HOOK_POSTSTOP].items[0].path, "/bin/true");
}

UNIT_TEST(a_state_is_claimed_saved_and_removed)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(oci_state_fini) struct oci_state twin = OCI_STATE_INIT;
	AUTO(oci_state_fini) struct oci_state loaded = OCI_STATE_INIT;
	char root[] = "/tmp/picket-state-XXXXXX";

	sample_parse();
	ck_assert_ptr_nonnull(mkdtemp(root));
	ck_assert_int_eq(oci_state_create(&state, root, "../x", NULL, &config, &error), -EINVAL);
	ck_assert_int_eq(oci_state_create(&state, root, "a", NULL, &config, &error), 0);
	ck_assert_int_eq(oci_state_create(&twin, root, "a", NULL, &config, &error), -EEXIST);
	state.status = OCI_PAUSED;
	state.stand_in = oci_pid_of(getpid());
	ck_assert_int_eq(oci_state_save(&state, &error), 0);

	ck_assert_int_eq(oci_state_open(&loaded, root, "a", false, &error), 0);
	ck_assert_int_eq(loaded.status, OCI_PAUSED);
	ck_assert_uint_eq(loaded.process.capabilities.effective, 1 << 5);
	ck_assert_uint_eq(loaded.process.rlimits[RLIMIT_NOFILE].hard, UINT64_MAX);
	ck_assert_int_eq(loaded.hooks[OCI_HOOK_POSTSTOP].items[0].timeout.value, 3);

	ck_assert_int_eq(oci_state_remove(&state, &error), 0);
	ck_assert(oci_state_is_removed(&state));
	ck_assert_int_eq(rmdir(root), 0);
}
