#include "sandbox/loans.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"
#include "host/address.h"
#include "policy/network.h"
#include "protocol/relay.h"

#define OWN_FDS "/proc/self/fd"
#define LINKS_MAX 8

_Static_assert(LENT_MAX - LENT_SECRETS == RELAY_SECRETS_MAX, "each secret may be lent");

/* The number of this process's descriptor to which the path leads, open or not; or -1. */
static int descriptor_named(const char *path)
{
	char own[PATH_MAX], name[PATH_MAX], parent[PATH_MAX], folder[PATH_MAX], target[PATH_MAX];
	uint64_t number;

	snprintf(name, sizeof(name), "%s", path);
	for (int links = 0; links < LINKS_MAX && realpath(OWN_FDS, own); links++) {
		if (!realpath(dirname(memcpy(parent, name, sizeof(name))), folder))
			break;
		if (strcmp(folder, own) == 0)
			return count_parse(basename(name), &number, &(struct error){ 0 }) == 0 &&
					       number <= INT_MAX
				       ? (int)number
				       : -1;

		ssize_t size = readlink(name, target, sizeof(target) - 1);
		if (size <= 0)
			break;
		target[size] = '\0';
		if (snprintf(name, sizeof(name), "%s/%s", target[0] == '/' ? "" : folder, target) >=
		    PATH_MAX)
			break;
	}
	return -1;
}

/* The path by which a plain file that is open can be opened again, or NULL. */
static char *path_of(int fd, int access_mode)
{
	char link[sizeof(OWN_FDS "/2147483647")];
	struct stat opened, named;

	snprintf(link, sizeof(link), OWN_FDS "/%d", fd);

	AUTO(free) char *path = realpath(link, NULL);
	if (!path || fstat(fd, &opened) < 0 || !S_ISREG(opened.st_mode) || stat(path, &named) < 0 ||
	    named.st_dev != opened.st_dev || named.st_ino != opened.st_ino ||
	    access(path, access_mode) < 0)
		return NULL;
	return TAKE(path);
}

/* One that is close-on-exec was not handed to the program, but opened by it. */
static bool is_inherited(int fd)
{
	return fcntl(fd, F_GETFD) == 0;
}

static int lend(int fd, int *slot)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDIO_COUNT);

	if (copy < 0)
		return -errno;
	*slot = copy;
	return 0;
}

static int lend_device(const char *path, int *slot)
{
	struct stat status;

	if (stat(path, &status) < 0 || !(S_ISCHR(status.st_mode) || S_ISSOCK(status.st_mode)))
		return 0;

	AUTO(close)
	int fd = S_ISSOCK(status.st_mode) ? address_connect(path, SOCK_STREAM)
					  : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return S_ISSOCK(status.st_mode) ? fd : -errno;
	return lend(fd, slot);
}

/* Guests write to the standard streams too, so the log shares their offset even in a file. */
static int lend_log(struct loans *loans, const char *path)
{
	int fd = descriptor_named(path);

	if (fd < 0)
		return lend_device(path, &loans->fds[LENT_LOG]);
	if (!is_inherited(fd) || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return -EBADF;
	loans->audit = fd > STDERR_FILENO ? path_of(fd, W_OK) : NULL;
	return loans->audit ? 0 : lend(fd, &loans->fds[LENT_LOG]);
}

/* A pipe is empty once the broker has read it. In a file, a guest could go back to the start. */
static void withhold_from_guest(struct loans *loans, struct sandbox_io *io, int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || io->fd_count > CREATION_FDS_MAX)
		return;
	for (size_t i = 0; i < io->fd_count; i++)
		loans->run_fds[i] = i < STDIO_COUNT && io->fds[i] == fd ? -1 : io->fds[i];
	io->fds = loans->run_fds;
}

static int lend_variable(const struct secret *secret, int *slot, struct error *error)
{
	const char *variable = secret_variable(secret->path);
	const char *value = getenv(variable);

	if (!value)
		return error_raise(error, ERROR_INVALID,
				   "secret %s: the variable %s is not set, or not exported",
				   secret->name, variable);

	AUTO(close) int file = memfd_create("secret", MFD_CLOEXEC);
	if (file < 0 || io_write_all(file, value, strlen(value)) < 0 ||
	    lseek(file, 0, SEEK_SET) < 0)
		return error_errno(error, "secret %s", secret->name);
	return lend(file, slot);
}

static bool is_secret_variable(const struct strv *secrets, const char *entry)
{
	struct rule_problem problem;
	struct secret secret;

	for (size_t i = 0; i < secrets->count; i++) {
		const char *variable = secret_parse(secrets->items[i], &secret, &problem) == 0
					       ? secret_variable(secret.path)
					       : NULL;

		if (variable && strncmp(entry, variable, strlen(variable)) == 0 &&
		    entry[strlen(variable)] == '=')
			return true;
	}
	return false;
}

int loans_clean_environment(const struct strv *secrets, struct strv *environment)
{
	int result = 0;

	for (char **entry = environ; result == 0 && entry && *entry; entry++)
		result = is_secret_variable(secrets, *entry) ? 0 : strv_add(environment, *entry);
	return result;
}

static int lend_secret(struct loans *loans, const char *text, struct sandbox_io *io,
		       struct error *error)
{
	size_t index = loans->secrets.count;
	struct rule_problem problem;
	struct secret secret;

	if (index >= RELAY_SECRETS_MAX || secret_parse(text, &secret, &problem) < 0)
		return strv_add(&loans->secrets, text);
	if (secret_variable(secret.path))
		return lend_variable(&secret, &loans->fds[LENT_SECRETS + index], error)
			       ?: strv_add(&loans->secrets, text);

	int fd = descriptor_named(secret.path);
	if (fd < 0)
		return strv_add(&loans->secrets, text);
	if (!is_inherited(fd))
		return error_wrap(error, -EBADF, "secret %s: %s", secret.name, secret.path);
	withhold_from_guest(loans, io, fd);

	AUTO(free) char *path = path_of(fd, R_OK);
	AUTO(buffer_fini) struct buffer respelled = { 0 };

	if (!path)
		return lend(fd, &loans->fds[LENT_SECRETS + index])
			       ?: strv_add(&loans->secrets, text);
	buffer_printf(&respelled, "%s=%s%s", secret.name, path, strrchr(text, '@'));
	return respelled.failed ? -ENOMEM : strv_add(&loans->secrets, respelled.data);
}

int loans_open_secrets(struct loans *loans, const struct strv *secrets, struct sandbox_io *io,
		       struct error *error)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < secrets->count; i++)
		result = lend_secret(loans, secrets->items[i], io, error);
	return result;
}

int loans_open(struct loans *loans, struct settings *settings, struct create_request *request,
	       struct error *error)
{
	int result = settings->audit ? lend_log(loans, settings->audit) : 0;

	if (result < 0)
		return error_wrap(error, result, "audit: %s", settings->audit);
	result = loans_open_secrets(loans, &settings->secret, &request->io, error);
	settings->audit = loans->audit ?: settings->audit;
	settings->secret = loans->secrets;
	memcpy(request->extras.lent, loans->fds, sizeof(loans->fds));
	return result;
}

void loans_fini(struct loans *loans)
{
	for (size_t i = 0; i < LENT_MAX; i++)
		if (loans->fds[i])
			close(loans->fds[i]);
	free(loans->audit);
	strv_fini(&loans->secrets);
}

static bool is_replaced(const struct secret *recalled, const struct strv *secrets, size_t given)
{
	struct rule_problem problem;
	struct secret secret;

	for (size_t i = 0; i < given; i++)
		if (secret_parse(secrets->items[i], &secret, &problem) == 0 &&
		    secret_same_use(&secret, recalled))
			return true;
	return false;
}

int loans_renew(struct settings *settings, size_t given, bool has_new_log, const char *id,
		struct error *error)
{
	struct strv kept = { 0 };
	int result = 0;

	if (!has_new_log && settings->audit && descriptor_named(settings->audit) >= 0)
		return error_raise(
			error, ERROR_INVALID,
			"the log of %s went to %s of the command that started it: give --audit PATH again",
			id, settings->audit);
	for (size_t i = 0; result == 0 && i < settings->secret.count; i++) {
		const char *text = settings->secret.items[i];
		struct rule_problem problem;
		struct secret secret;
		bool is_recalled = i >= given && secret_parse(text, &secret, &problem) == 0;

		if (is_recalled && is_replaced(&secret, &settings->secret, given))
			continue;
		if (is_recalled && descriptor_named(secret.path) >= 0)
			result = error_raise(
				error, ERROR_INVALID,
				"the secret %s of %s came from a pipe, and was not kept: give --secret %s=FILE%s again",
				secret.name, id, secret.name, strrchr(text, '@'));
		else
			result = strv_add(&kept, text);
	}
	strv_fini(&settings->secret);
	settings->secret = kept;
	return result;
}
