#include "doctor/engines.h"

#include "base/auto.h"
#include "base/buffer.h"
#include "base/hostfile.h"
#include "doctor/toml.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>

#define PODMAN_FILE "/etc/containers/containers.conf.d/picket.conf"
#define DOCKER_FILE "/etc/docker/daemon.json"
#define IMPORTS "imports="

/* The plug-in that holds the CRI handlers in each version of containerd's configuration. The
 * handlers of an earlier version's plug-in are ignored without a word. */
static const struct format {
	const char *plugin, *sample;
} formats[] = {
	{ "cri", "containerd.toml" },
	{ "io.containerd.grpc.v1.cri", "containerd.toml" },
	{ "io.containerd.cri.v1.runtime", "containerd-v3.toml" },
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

static bool is_installed(const char *program)
{
	AUTO(buffer_fini) struct buffer search = { 0 };
	struct strv folders = { 0 };
	char path[PATH_MAX];
	bool found = false;

	buffer_printf(&search, "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:%s",
		      getenv("PATH") ?: "");
	strv_add_split(&folders, search.data ?: "", ':');
	for (size_t i = 0; i < folders.count && !found; i++) {
		snprintf(path, sizeof(path), "%s/%s", folders.items[i], program);
		found = access(path, X_OK) == 0;
	}
	strv_fini(&folders);
	return found;
}

static enum finding advise(const char *sample, const char *file, struct error *note)
{
	char path[PATH_MAX];

	return FIND(note, WARNING, "not set up for Picket; add %s to %s", sample_find(sample, path),
		    file);
}

static int read_toml(const char *path, struct strv *settings)
{
	AUTO(free) char *text = NULL;

	return hostfile_read(path, MIB, &text, NULL) ?: toml_flatten(text, settings);
}

static bool is_set(const struct strv *settings, const char *pattern)
{
	for (size_t i = 0; i < settings->count; i++)
		if (fnmatch(pattern, settings->items[i], 0) == 0)
			return true;
	return false;
}

enum finding engine_check_podman(struct error *note)
{
	enum finding finding = WARNING;
	glob_t files = { 0 };

	if (!is_installed("podman"))
		return FIND(note, WELL, "not installed");
	glob("{/etc,~/.config}/containers/containers.conf{,.d/*.conf}", GLOB_BRACE | GLOB_TILDE,
	     NULL, &files);
	for (size_t i = 0; i < files.gl_pathc && finding != WELL; i++) {
		struct strv settings = { 0 };

		read_toml(files.gl_pathv[i], &settings);
		if (is_set(&settings, "engine.runtime=*picket") ||
		    is_set(&settings, "engine.runtimes.*=*/picket"))
			finding = FIND(note, WELL, "%s names Picket", files.gl_pathv[i]);
		strv_fini(&settings);
	}
	globfree(&files);
	return finding == WELL ? WELL : advise("podman.conf", PODMAN_FILE, note);
}

enum finding engine_check_docker(struct error *note)
{
	AUTO(free) char *text = NULL;

	if (!is_installed("dockerd"))
		return FIND(note, WELL, "not installed");
	if (hostfile_read(DOCKER_FILE, MIB, &text, NULL) == 0 && strstr(text, "picket"))
		return FIND(note, WELL, DOCKER_FILE " names Picket");
	return advise("docker.json", DOCKER_FILE, note);
}

static const struct format *format_of(const struct strv *settings, const struct format *otherwise)
{
	unsigned long version = strtoul(strv_lookup(settings, "version") ?: "0", NULL, DECIMAL);

	return version ? &formats[MIN(version, ARRAY_SIZE(formats)) - 1] : otherwise;
}

static bool has_handler(const struct strv *settings, const struct format *format)
{
	static const char *const marks[] = { "runtime_type=io.containerd.picket.v1",
					     "options.BinaryName=*picket" };
	char pattern[NAME_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		snprintf(pattern, sizeof(pattern), "plugins.%s.containerd.runtimes.*.%s",
			 format->plugin, marks[i]);
		if (is_set(settings, pattern))
			return true;
	}
	return false;
}

/* Lists the file itself, and then those that it imports. */
static void list_files(const char *path, const struct strv *settings, glob_t *files)
{
	AUTO(free) char *copy = strdup(path);
	const char *folder = copy ? dirname(copy) : ".";
	char pattern[PATH_MAX];

	glob(path, GLOB_NOCHECK, NULL, files);
	for (size_t i = 0; i < settings->count; i++) {
		const char *name = settings->items[i];

		if (strncmp(name, IMPORTS, strlen(IMPORTS)) != 0)
			continue;
		name += strlen(IMPORTS);
		snprintf(pattern, sizeof(pattern), "%s%s%s", *name == '/' ? "" : folder,
			 *name == '/' ? "" : "/", name);
		glob(pattern, GLOB_APPEND, NULL, files);
	}
}

/* Leaves the note as it is if the file does not speak of Picket. */
static enum finding find_handler(const char *path, const struct format *inherited,
				 struct error *note)
{
	struct strv settings = { 0 };
	enum finding finding = WARNING;
	char sample[PATH_MAX];

	read_toml(path, &settings);

	const struct format *format = format_of(&settings, inherited);
	for (const struct format *other = formats; other < formats + ARRAY_SIZE(formats); other++)
		if (has_handler(&settings, other))
			finding = FIND(
				note, WARNING,
				"%s has Picket's handler under %s, which its version ignores; use %s",
				path, other->plugin, sample_find(format->sample, sample));
	if (has_handler(&settings, format))
		finding = FIND(note, WELL, "%s has a handler for Picket", path);
	strv_fini(&settings);
	return finding;
}

enum finding engine_check_containerd_file(const char *path, struct error *note)
{
	struct strv settings = { 0 };
	glob_t files = { 0 };
	int result = read_toml(path, &settings);
	const struct format *format = format_of(&settings, formats);
	enum finding finding = advise(format->sample, path, note);

	list_files(path, &settings, &files);
	for (size_t i = 0; i < files.gl_pathc && finding != WELL; i++)
		finding = find_handler(files.gl_pathv[i], format, note);
	if (result == -ENOENT)
		finding = FIND(note, WARNING,
			       "%s is missing; write it with `containerd config default`", path);
	else if (result < 0)
		finding = FIND(note, WARNING, "cannot read %s: %s", path, strerror(-result));
	else if (is_set(&settings, "disabled_plugins=cri") ||
		 is_set(&settings, "disabled_plugins=io.containerd.*cri*"))
		finding = FIND(note, WARNING,
			       "%s turns CRI off; for pods, take it out of disabled_plugins", path);
	globfree(&files);
	strv_fini(&settings);
	return finding;
}

enum finding engine_check_containerd(struct error *note)
{
	if (!is_installed("containerd"))
		return FIND(note, WELL, "not installed");
	return engine_check_containerd_file("/etc/containerd/config.toml", note);
}
