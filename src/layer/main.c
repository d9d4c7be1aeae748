/* picket-layer: reads stores and writes archives, so that no other program has to. client.h lists
 * its verbs. Three more are filters: `tar` turns a stream of changes into an OCI layer, `plain-tar`
 * into an archive in which no name has a meaning, and `untar` an archive into such a stream. */
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/io.h"
#include "layer/client.h"
#include "layer/confine.h"
#include "layer/packs.h"
#include "layer/seal.h"
#include "layer/survey.h"
#include "layer/tar.h"
#include "layer/untar.h"

struct work {
	struct source source;
	struct bases bases;
};

static int list_changes(struct work *work, struct error *error)
{
	return survey_write(&work->source, &work->bases, STDOUT_FILENO, false, error);
}

static int list_contents(struct work *work, struct error *error)
{
	return survey_write(&work->source, &work->bases, STDOUT_FILENO, true, error);
}

static int seal(struct work *work, struct error *error)
{
	AUTO(buffer_fini) struct buffer numbers = { 0 };

	return seal_write(&work->source, &numbers, error)
		       ?: io_write_all(STDOUT_FILENO, numbers.data, numbers.size);
}

static int sweep(struct work *work, struct error *error)
{
	return packs_sweep(&work->source, error);
}

static int verify(struct work *work, struct error *error)
{
	return packs_verify(&work->source, error);
}

static const struct verb {
	const char *name;
	int (*run)(struct work *work, struct error *error);
	bool compares, seals;
} verbs[] = {
	{ "changes", list_changes, .compares = true },
	{ "contents", list_contents, .compares = true },
	{ "seal", seal, .seals = true },
	{ "sweep", sweep, .seals = true },
	{ "verify", verify, .seals = false },
};

/* It does not return, since an exit handler would meet the filter. */
static _Noreturn void finish(int result, struct error *error)
{
	if (result < 0)
		fprintf(stderr, "picket-layer: %s\n",
			error->text[0] ? error->text : strerror(-result));
	_exit(result < 0 ? EXIT_FAILURE : result);
}

static int run_on_store(const struct verb *verb, struct error *error)
{
	static struct work work;
	static struct buffer bases;
	struct stat status;
	int top = fstat(LAYER_FD_TOP, &status) == 0 && S_ISDIR(status.st_mode) ? LAYER_FD_TOP : -1;
	int result = verb->compares ? io_read_all(STDIN_FILENO, &bases) : 0;

	result = result ?: bases_open(&work.bases, reader_of(bases.data, bases.size));
	result = result ?: layer_confine(top, LAYER_FD_SEALED, &work.bases, verb->seals, error);
	result = result ?: source_open(&work.source, top, LAYER_FD_SEALED, error);
	return result ?: verb->run(&work, error);
}

static int run_verb(const char *name, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (strcmp(name, verbs[i].name) == 0)
			return run_on_store(&verbs[i], error);
	return error_set(error, -EINVAL, "this program is a part of Picket; see oci-run --changes");
}

static int write_tar(int stream, bool is_layer, struct error *error)
{
	signal(SIGXFSZ, SIG_IGN);
	return layer_write(stream, STDOUT_FILENO, is_layer, error);
}

/* The process that reads the store does not get the archive's file. */
static int archive(struct error *error)
{
	int ends[2];
	pid_t reader = pipe(ends) < 0 ? -1 : fork();

	if (reader < 0)
		return error_errno(error, "cannot start the reader of the store");
	if (reader == 0) {
		close(ends[0]);
		finish(dup2(ends[1], STDOUT_FILENO) < 0 ? -errno : run_verb("contents", error),
		       error);
	}
	close(ends[1]);

	int result = write_tar(ends[0], true, error);
	kill(reader, SIGKILL);
	waitpid(reader, NULL, 0);
	return result;
}

int main(int argc, char **argv)
{
	/* At a shutdown, this is the work that must be finished. */
	signal(SIGTERM, SIG_IGN);

	const char *verb = argc == 2 ? argv[1] : "";
	struct error error = { 0 };

	/* An archive's names are UTF-8, whatever the user's locale is. */
	if (strstr(verb, "tar") || strcmp(verb, "archive") == 0)
		setlocale(LC_CTYPE, "C.UTF-8");
	if (strcmp(verb, "tar") == 0 || strcmp(verb, "plain-tar") == 0)
		finish(write_tar(STDIN_FILENO, strcmp(verb, "tar") == 0, &error), &error);
	if (strcmp(verb, "untar") == 0)
		finish(untar_write(STDIN_FILENO, STDOUT_FILENO, &error), &error);
	finish(strcmp(verb, "archive") == 0 ? archive(&error) : run_verb(verb, &error), &error);
}
