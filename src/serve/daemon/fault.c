#include "serve/daemon/fault.h"

#include "base/clock.h"
#include "serve/core/instance.h"

#define END_PATIENCE (2 * NS_PER_SECOND)
#define END_INTERVAL (5 * NS_PER_MS)

static const struct fault
	invalid = { "invalid_argument", MHD_HTTP_BAD_REQUEST, MHD_HTTP_BAD_REQUEST },
	unfit = { "failed_precondition", MHD_HTTP_BAD_REQUEST, MHD_HTTP_BAD_REQUEST },
	unauthenticated = { "unauthenticated", MHD_HTTP_UNAUTHORIZED, MHD_HTTP_UNAUTHORIZED },
	denied = { "permission_denied", MHD_HTTP_FORBIDDEN, MHD_HTTP_FORBIDDEN },
	missing = { "not_found", MHD_HTTP_NOT_FOUND, MHD_HTTP_NOT_FOUND },
	taken = { "already_exists", MHD_HTTP_CONFLICT, MHD_HTTP_CONFLICT },
	exhausted = { "resource_exhausted", MHD_HTTP_TOO_MANY_REQUESTS,
		      MHD_HTTP_TOO_MANY_REQUESTS },
	full = { "resource_exhausted", MHD_HTTP_TOO_MANY_REQUESTS, MHD_HTTP_INSUFFICIENT_STORAGE },
	late = { "deadline_exceeded", MHD_HTTP_GATEWAY_TIMEOUT, MHD_HTTP_GATEWAY_TIMEOUT },
	unserved = { "unimplemented", MHD_HTTP_NOT_IMPLEMENTED, MHD_HTTP_NOT_IMPLEMENTED },
	internal = { "internal", MHD_HTTP_INTERNAL_SERVER_ERROR, MHD_HTTP_INTERNAL_SERVER_ERROR };

static const struct fault *const by_errno[] = {
	[EINVAL] = &invalid,
	[ENOTDIR] = &invalid,
	[EISDIR] = &invalid,
	[ENXIO] = &invalid,
	[ELOOP] = &invalid,
	[ENAMETOOLONG] = &invalid,
	[ENOTEMPTY] = &unfit,
	[EBUSY] = &unfit,
	[ETXTBSY] = &unfit,
	[EBADF] = &unfit,
	[EUNAUTHENTICATED] = &unauthenticated,
	[EACCES] = &denied,
	[EPERM] = &denied,
	[EROFS] = &denied,
	[ENOENT] = &missing,
	[EEXIST] = &taken,
	[E2BIG] = &exhausted,
	[EAGAIN] = &exhausted,
	[EMFILE] = &exhausted,
	[ENOMEM] = &exhausted,
	[EOVERFLOW] = &exhausted,
	[ENOSPC] = &full,
	[EDQUOT] = &full,
	[EFBIG] = &full,
	[ETIMEDOUT] = &late,
	[ENOSYS] = &unserved,
};

/* A client that has lost its sandbox asks /health at once, so this waits for an end that is under
 * way. A pause may have been undone by then, so it is the container that is asked after. */
static bool has_ended(struct instance *instance, int64_t patience)
{
	int64_t deadline = clock_now() + patience;

	instances_lock();

	struct oci_pid stand_in = instance->stand_in;

	instances_unlock();
	while (oci_pid_lives(&stand_in)) {
		if (clock_now() >= deadline)
			return false;
		nanosleep(&(struct timespec){ .tv_nsec = END_INTERVAL }, NULL);
	}
	return true;
}

const struct fault *fault_of(struct request *request, int result, struct error *error)
{
	bool is_cut_off = error->kind == ERROR_NOT_RUNNING || result == -ENOTCONN;

	if (result == -EPIPE || result < -ERRNO_MAX)
		return NULL;
	if (!error->text[0])
		error_set(error, result, "%s", strerror(-result));
	if (request->instance && (is_cut_off || error->kind == ERROR_NOT_FOUND) &&
	    has_ended(request->instance, is_cut_off ? END_PATIENCE : 0))
		error->kind = ERROR_NOT_RUNNING;
	if (error->kind == ERROR_NOT_RUNNING)
		return NULL;
	if (error->kind == ERROR_COMMAND_MISSING || error->kind == ERROR_COMMAND_UNRUNNABLE)
		return &invalid;
	return ((size_t)-result < ARRAY_SIZE(by_errno) ? by_errno[-result] : NULL) ?: &internal;
}

int fault_refuse(struct request *request, int result, struct error *error)
{
	const struct fault *fault = result < 0 ? fault_of(request, result, error) : NULL;

	return fault ? request_refuse(request, fault->status, error, "%s", error->text) : result;
}

int fault_on_file(long result, const char *path, struct error *error)
{
	const char *why;

	switch (result) {
	case -ENOTCONN:
		why = "the sandbox's process for this request has ended, or does not answer";
		break;
	case -ENXIO:
		why = "it is not a regular file";
		break;
	case -E2BIG:
		why = "it holds more than one request can take; ask for a smaller part";
		break;
	case -EOVERFLOW:
		why = "changes came faster than they were read, and some are lost";
		break;
	default:
		why = result < 0 && result != -EPIPE ? strerror((int)-result) : NULL;
	}
	return why ? error_set(error, (int)result, "%.512s: %s", path, why) : (int)MIN(result, 0);
}
