#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "picket/repeated.h"
#include "picket/reviewer.h"

struct diff {
	bool patch, json;
	char *tar, *path, *from;
};

static const struct option_spec options[] = {
	{ "patch", 0, &option_flag, offsetof(struct diff, patch), NULL,
	  "print a patch, for git apply or patch -p1" },
	{ "json", 0, &option_flag, offsetof(struct diff, json), NULL, "print the list as JSON" },
	{ "tar", 0, &option_string, offsetof(struct diff, tar), "FILE",
	  "write an OCI layer; - is standard output" },
	{ "path", 0, &option_string, offsetof(struct diff, path), "GUEST",
	  "only what is below this path; a patch's names start there" },
	{ "from", 0, &option_string, offsetof(struct diff, from), "SNAPSHOT",
	  "read this snapshot, in place of a container" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "diff [OPTIONS] ID|--from SNAPSHOT",
	.about = "Lists what a container has added (A), changed (C) and deleted (D) in its\n"
		 "overlays: its root, and each --mount HOST:GUEST:overlay.\n"
		 "\n"
		 "  oci-run --name job --detach --mount .:/work:overlay\n"
		 "  picket exec job make -C /work\n"
		 "  picket diff job",
	.options = options,
	.max_operands = 1,
};

/* An earlier file of that name stays until the new one is whole. */
static int replace_with_archive(struct review *review, const char *path, struct error *error)
{
	AUTO(buffer_fini) struct buffer draft = { 0 };
	AUTO(free) char *target = realpath(path, NULL);

	buffer_printf(&draft, "%s.%d.draft", target ?: path, getpid());

	AUTO(close)
	int file = open(draft.data ?: "", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
	if (file < 0)
		return error_errno(error, "--tar %s", path);

	int result = review_archive(review, file, error);
	if (result == 0 && (fsync(file) < 0 || rename(draft.data, target ?: path) < 0))
		result = error_errno(error, "--tar %s", path);
	if (result < 0)
		unlink(draft.data);
	return result;
}

static int write_archive(struct review *review, const char *path, struct error *error)
{
	bool is_standard = strcmp(path, "-") == 0;
	struct stat status;

	if (!is_standard && (stat(path, &status) < 0 || S_ISREG(status.st_mode)))
		return replace_with_archive(review, path, error);

	AUTO(close)
	int file = is_standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
			       : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	if (file < 0)
		return error_errno(error, "--tar %s", path);
	if (isatty(file))
		return error_set(error, -EINVAL, "--tar %s: that is a terminal", path);
	return review_archive(review, file, error);
}

static int diff_run(const struct diff *diff, struct review review, struct error *error)
{
	int result;

	if (!review.id == !review.snapshot)
		return error_set(error, -EINVAL, "give an ID or --from; usage: picket %s",
				 syntax.usage);
	if (diff->patch + diff->json + (diff->tar != NULL) > 1)
		return error_set(error, -EINVAL, "give only one of --patch, --json and --tar");
	if (diff->patch)
		result = review_patch(&review, stdout, isatty(STDOUT_FILENO), error);
	else if (diff->json)
		result = review_list_json(&review, stdout, error);
	else if (diff->tar)
		result = write_archive(&review, diff->tar, error);
	else
		result = review_list(&review, stdout, error);
	return result ?: reviewer_finish(&review, error);
}

int verb_diff(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct diff diff = { 0 };
	int status = verb_parse(&syntax, &diff, argc, argv, error);
	const char *id = status > 0 && status < argc ? argv[status] : NULL;

	if (status > 0)
		status = (id ? repeated_check(globals, id, error)
			     : repeated_refuse(globals, "diff", NULL, error))
				 ?: diff_run(&diff,
					     reviewer_start(globals, id, diff.from, diff.path),
					     error);
	options_release(options, &diff);
	return status;
}
