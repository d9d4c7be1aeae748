/* picket-unpack: verifies an image and unpacks it, so that no other program reads one. See
 * protocol.h. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/option.h"
#include "unpack/confine.h"
#include "unpack/layers.h"

enum {
	ARGUMENT_FORM = 1,
	ARGUMENT_LIMIT,
	ARGUMENT_TAG,
	ARGUMENT_COUNT
};

/* A child leads its own process group, which Ctrl-C does not reach. A caller that is dead already
 * has closed the pipe. */
static int follow_caller(void)
{
	struct pollfd output = { .fd = STDOUT_FILENO };

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&output, 1, 0) < 0)
		return -errno;
	return output.revents & POLLERR ? -EPIPE : 0;
}

static int fetch(char **command, struct error *error)
{
	execvp(command[0], command);
	if (errno == ENOENT)
		return error_set(
			error, -ENOENT,
			"fetching it needs %s: install that, or give an OCI layout or an archive",
			command[0]);
	return error_errno(error, "%s", command[0]);
}

/* A folder's descriptor would be a way out of the confinement, so its blobs are opened first. Only
 * their JSON is read until then. */
static int open_source(struct contents *contents, const char *form, const char *tag, uint64_t limit,
		       struct error *error)
{
	static struct image_source source = { .fd = UNPACK_FD_SOURCE };
	struct stat status;

	if (fstat(source.fd, &status) < 0)
		return -errno;
	source.is_folder = S_ISDIR(status.st_mode);
	if (!source.is_folder)
		return unpack_confine(UNPACK_FD_ROOT, error)
			?: image_source_index(&source, UNPACK_FD_SPOOL, limit, error)
			?: contents_read(contents, &source, form, tag, error);

	int result = contents_read(contents, &source, form, tag, error);

	fd_close(&source.fd);
	return result ?: unpack_confine(UNPACK_FD_ROOT, error);
}

static int unpack(const char *form, const char *tag, uint64_t limit, struct error *error)
{
	static struct contents contents;

	umask(S_IRWXG | S_IRWXO);
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
	return open_source(&contents, form, tag, limit, error)
		?: io_write_all(UNPACK_FD_CONFIG, contents.config.data, contents.config.size)
		?: layers_lay(&contents, limit, error);
}

static int run(int argc, char **argv, struct error *error)
{
	uint64_t limit;

	if (argc > 2 && strcmp(argv[1], UNPACK_FETCH) == 0)
		return follow_caller() ?: fetch(argv + 2, error);
	if (argc != ARGUMENT_COUNT || count_parse(argv[ARGUMENT_LIMIT], &limit, error) < 0)
		return error_set(error, -EINVAL,
				 UNPACK_PROGRAM " is a part of Picket; see picket image --help");
	return follow_caller() ?: unpack(argv[ARGUMENT_FORM], argv[ARGUMENT_TAG], limit, error);
}

/* It does not return, since an exit handler would meet the filter. */
int main(int argc, char **argv)
{
	struct error error = { 0 };
	int result = run(argc, argv, &error);

	if (result < 0)
		fprintf(stderr, "%s\n", error.text[0] ? error.text : strerror(-result));
	_exit(result == 0 ? EXIT_SUCCESS : result == -EFBIG ? UNPACK_TOO_LARGE : EXIT_FAILURE);
}
