#include "oci-run/arguments.h"

#include <errno.h>
#include <stdlib.h>

#define FIELD(name) offsetof(struct arguments, name)

static const struct option_spec options[] = {
	{ "image", 0, &option_string, FIELD(image), "REF",
	  "start from this image; see picket image --help" },
	{ "entrypoint", 0, &option_string, FIELD(entrypoint), "PROGRAM",
	  "with --image: in place of its own; '' for none" },
	{ "rootfs", 0, &option_string, FIELD(rootfs), "DIR", "use this root file system" },
	{ "bundle", 'b', &option_string, FIELD(bundle), "DIR", "run this OCI bundle" },
	{ "from", 0, &option_string, FIELD(snapshot), "SNAPSHOT", "resume a snapshot" },
	{ "files-only", 0, &option_flag, FIELD(files_only), NULL,
	  "with --from: take its files, and none of its processes" },
	{ "fork", 0, &option_flag, FIELD(fork), NULL,
	  "with --from: accept that copies share their random state" },
	{ "no-inherit", 0, &option_flag, FIELD(no_inherit), NULL,
	  "with --from: use only the settings given now" },
	{ "resume", 0, &option_string, FIELD(resumed), "NAME",
	  "start a stopped sandbox again, on its files" },
	{ "here", 0, &option_flag, FIELD(here), NULL,
	  "work as yourself, on an overlay of this folder" },
	{ "mount", 0, &option_list, FIELD(mounts), "HOST[:GUEST][:ro|rw|overlay]",
	  "share a host path (ro)" },
	{ "env", 'e', &option_list, FIELD(environment), "NAME[=VALUE]",
	  "set a variable, or pass on yours" },
	{ "workdir", 'w', &option_string, FIELD(workdir), "DIR", "start here (/)" },
	{ "user", 'u', &option_string, FIELD(user), "USER[:GROUP]", "run as this user (root)" },
	{ "name", 0, &option_string, FIELD(name), "NAME", "the id that `picket` knows it by" },
	{ "detach", 'd', &option_flag, FIELD(detach), NULL,
	  "leave it running, and print its name" },
	{ "changes", 0, &option_string, FIELD(changes), "FILE.tar",
	  "write what changed, as an OCI layer" },
	{ "root", 0, &option_string, FIELD(state_root), "DIR",
	  "keep state here, as picket --root" },
	{ "data-root", 0, &option_string, FIELD(data_root), "DIR",
	  "keep files and images here, as picket --data-root" },
	{ "version", 'v', &option_flag, FIELD(version), NULL, "print the version" },
	{ 0 },
};

static void print_help(const struct arguments_help *help)
{
	printf("%s\n\nOptions:\n", help->usage);
	options_print(options, stdout);
	puts("\nSettings:");
	options_print(settings_options, stdout);
	printf("\nExamples:\n%s\n", help->examples);
}

static int check(const struct arguments *arguments, struct error *error)
{
	if (arguments->bundle && (arguments->rootfs || arguments->snapshot))
		return error_set(error, -EINVAL, "--bundle goes with neither --rootfs nor --from");
	if (arguments->image && (arguments->bundle || arguments->rootfs))
		return error_set(error, -EINVAL, "--image goes with neither --rootfs nor --bundle");
	if (arguments->entrypoint && (!arguments->image || arguments->snapshot))
		return error_set(error, -EINVAL, "--entrypoint needs --image, without --from");
	if ((arguments->files_only || arguments->fork || arguments->no_inherit) &&
	    !arguments->snapshot)
		return error_set(error, -EINVAL, "--%s needs --from SNAPSHOT",
				 arguments->files_only ? "files-only"
				 : arguments->fork     ? "fork"
						       : "no-inherit");
	if (arguments->resumed &&
	    (arguments->bundle || arguments->rootfs || arguments->snapshot || arguments->name ||
	     arguments->image || arguments->mounts.count || arguments->settings.policy))
		return error_set(
			error, -EINVAL,
			"--resume keeps the sandbox's name, root, mounts and policy, and takes no others");
	if (arguments->here && (arguments->bundle || arguments->snapshot || arguments->resumed))
		return error_set(
			error, -EINVAL,
			"--here is for a new sandbox, and not for --bundle, --from or --resume");
	if (arguments->workdir && arguments->workdir[0] != '/')
		return error_set(error, -EINVAL, "--workdir: \"%s\" is not an absolute path",
				 arguments->workdir);
	return 0;
}

int arguments_parse(struct arguments *arguments, const struct arguments_help *help, int argc,
		    char **argv, struct error *error)
{
	const struct option_group groups[] = { { options, arguments },
					       { settings_options, &arguments->settings },
					       { 0 } };
	int first = options_parse(groups, argc, argv, OPTIONS_FIRST, error);

	if (first < 0)
		return first;
	if (first == OPTIONS_HELP) {
		print_help(help);
		return 0;
	}
	/* Elsewhere -v makes a mount. A success would pass for the command's. */
	if (arguments->version && first < argc)
		return error_set(error, -EINVAL,
				 "-v is --version, which runs nothing; did you mean --mount?");
	if (arguments->version) {
		puts("oci-run version " PACKAGE_VERSION);
		return 0;
	}
	arguments->command = argv + first;

	int result = check(arguments, error);
	/* The settings of a sandbox that is resumed have the policy file's in them already. */
	if (result == 0 && !arguments->resumed)
		result = settings_resolve(&arguments->settings, OVERLAY_AUTO, error);
	return result ?: 1;
}

void arguments_fini(struct arguments *arguments)
{
	options_release(options, arguments);
	settings_fini(&arguments->settings);
}
