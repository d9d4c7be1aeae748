/* The features document, made from the tables that the readers use. */
#include "oci/features.h"

#include "base/json_writer.h"
#include "oci/names.h"

static void names_write(struct json_writer *writer, const char *key, const char *const *names,
			size_t count)
{
	json_begin_array(writer, key);
	for (size_t i = 0; i < count; i++)
		json_put_string(writer, NULL, names[i]);
	json_end_array(writer);
}

static void gathered_write(struct json_writer *writer, const char *key,
			   int (*gather)(struct strv *names))
{
	struct strv names = { 0 };

	writer->failed |= gather(&names) < 0;
	json_put_strings(writer, key, &names);
	strv_fini(&names);
}

static void switch_write(struct json_writer *writer, const char *key, bool enabled)
{
	json_begin_object(writer, key);
	json_put_boolean(writer, "enabled", enabled);
	json_end_object(writer);
}

static void seccomp_write(struct json_writer *writer)
{
	static const char *const architectures[] = { "SCMP_ARCH_X86_64" };

	json_begin_object(writer, "seccomp");
	json_put_boolean(writer, "enabled", true);
	gathered_write(writer, "actions", oci_seccomp_action_names);
	gathered_write(writer, "operators", oci_seccomp_operator_names);
	gathered_write(writer, "knownFlags", oci_seccomp_flag_names);
	names_write(writer, "archs", architectures, ARRAY_SIZE(architectures));
	json_end_object(writer);
}

static void memory_policy_write(struct json_writer *writer)
{
	static const char *const modes[] = { "MPOL_DEFAULT" };

	json_begin_object(writer, "memoryPolicy");
	names_write(writer, "modes", modes, ARRAY_SIZE(modes));
	names_write(writer, "flags", NULL, 0);
	json_end_object(writer);
}

static void linux_write(struct json_writer *writer)
{
	char name[OCI_CAPABILITY_NAME_SIZE];

	json_begin_object(writer, "linux");
	names_write(writer, "namespaces", oci_namespace_names, OCI_NS_COUNT);
	json_begin_array(writer, "capabilities");
	for (int number = 0; number < OCI_CAPABILITY_COUNT; number++)
		json_put_string(writer, NULL, oci_capability_name(number, name));
	json_end_array(writer);
	json_begin_object(writer, "cgroup");
	json_put_boolean(writer, "v1", true);
	json_put_boolean(writer, "v2", true);
	json_put_boolean(writer, "systemd", true);
	json_put_boolean(writer, "systemdUser", true);
	json_put_boolean(writer, "rdma", false);
	json_end_object(writer);
	seccomp_write(writer);
	switch_write(writer, "apparmor", false);
	switch_write(writer, "selinux", true);
	switch_write(writer, "intelRdt", false);
	switch_write(writer, "netDevices", false);
	memory_policy_write(writer);
	json_begin_object(writer, "mountExtensions");
	switch_write(writer, "idmap", true);
	json_end_object(writer);
	json_end_object(writer);
}

char *oci_features_to_json(void)
{
	struct json_writer writer;

	json_writer_init(&writer, true);
	json_begin_object(&writer, NULL);
	json_put_string(&writer, "ociVersionMin", "1.0.0");
	json_put_string(&writer, "ociVersionMax", OCI_VERSION);
	names_write(&writer, "hooks", oci_hook_stage_names, OCI_HOOK_STAGE_COUNT);
	gathered_write(&writer, "mountOptions", oci_mount_option_names);
	linux_write(&writer);
	json_begin_object(&writer, "annotations");
	json_put_string(&writer, "io.picket.version", PACKAGE_VERSION);
	json_put_string(&writer, "io.picket.labels",
			"AppArmor and SELinux labels apply to the sentry, not to each guest");
	json_end_object(&writer);
	json_end_object(&writer);
	return json_writer_finish(&writer);
}
