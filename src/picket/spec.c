#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"
#include "picket/verb.h"

struct spec {
	char *bundle;
	bool rootless;
};

static const struct option_spec options[] = {
	{ "bundle", 'b', &option_string, offsetof(struct spec, bundle), "DIR",
	  "where to write it (the working folder)" },
	{ "rootless", 0, &option_flag, offsetof(struct spec, rootless), NULL,
	  "for this user, without privileges" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "spec [OPTIONS]",
	.about = "Writes a config.json that runs sh in the folder ./rootfs.\n\n"
		 "  mkdir rootfs && tar -C rootfs -xf image.tar && picket spec && picket run shell",
	.options = options,
};

static int spec_write(const struct spec *spec, struct error *error)
{
	AUTO(free) char *text = oci_config_template(spec->rootless);

	if (!text)
		return error_set(error, -ENOMEM, "out of memory");
	if (spec->bundle && *spec->bundle && chdir(spec->bundle) < 0)
		return error_errno(error, "bundle %s", spec->bundle);

	AUTO(close)
	int fd = open("config.json", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);

	if (fd < 0 && errno == EEXIST)
		return error_set(error, -EEXIST, "File config.json exists. Remove it first");

	int status = fd < 0 ? -errno : io_write_all(fd, text, strlen(text));

	if (status < 0 && fd >= 0)
		unlink("config.json");
	return status < 0 ? error_wrap(error, status, "config.json") : 0;
}

int verb_spec(struct globals *globals UNUSED, int argc, char **argv, struct error *error)
{
	struct spec spec = { 0 };
	int status = verb_parse(&syntax, &spec, argc, argv, error);

	if (status > 0)
		status = spec_write(&spec, error);
	options_release(options, &spec);
	return status;
}
