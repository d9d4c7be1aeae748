/* One HTTP request and its answer, as a handler sees them.
 *
 * Each connection has a thread, so a handler is a straight line that may block: it reads the body,
 * does its work, and answers. Once the client has gone, each of these calls gives -EPIPE.
 *
 * A handler returns 0 when it has answered. Otherwise it returns a negative errno with `error` set,
 * and the client gets {"code":STATUS,"message":...}. The status is that of request_refuse(), or
 * else follows the error's kind. A failure after answer_begin() drops the connection. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/json_writer.h"

#include <microhttpd.h>
#include <poll.h>
#include <sys/types.h>

#define REQUEST_PARAMETERS_MAX 3
#define REQUEST_AWAITED_MAX 8
#define ANSWER_SIZE_UNKNOWN MHD_SIZE_UNKNOWN
#define TYPE_JSON "application/json"

/* In place of an errno, where no request is at hand: a failure that is answered with this status.
 */
#define REFUSAL(status) (-(ERRNO_MAX + (int)(status)))

struct request {
	const char *method;
	const char *target; /* the path and the query, as they were sent */
	struct MHD_Connection *connection;
	/* The router sets the rest. */
	struct server *server;
	char *parameters[REQUEST_PARAMETERS_MAX]; /* what each * of the route stood for, decoded */
	struct instance *instance; /* for a port of a sandbox: see instance_enter() */
};

typedef int request_handler(struct request *request, struct error *error);

/* Both give NULL for one that is absent. The text lasts as long as the request. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

/* Calls `visit` for each header until it fails, and returns that failure. */
typedef int header_visitor(void *context, const char *name, const char *value);
int request_headers(const struct request *request, header_visitor *visit, void *context);

/* Waits for the next piece of the body, and returns its size: 0 at the end. The bytes last until
 * the next call that takes the request. What is never read is thrown away. */
ssize_t request_read(struct request *request, const char **piece);

/* Appends all of the body, or refuses it with 413 if it is longer than `limit`. */
int request_read_all(struct request *request, size_t limit, struct buffer *body,
		     struct error *error);

/* The same for a JSON object, or refuses it with 400. An empty body is an empty object. Read it as
 * base/json.h says, and then call request_check_json(). */
int request_read_json(struct request *request, size_t limit, struct json **root,
		      struct error *error);
int request_check_json(struct request *request, const struct json *root);

/* poll(2), until a deadline of clock_now(). Returns how many are ready, which is 0 at the deadline;
 * or -EPIPE as soon as the client has gone. */
int request_await(struct request *request, struct pollfd *fds, size_t count, int64_t deadline);

/* Chooses the status of the error that the handler is about to return. Returns a negative errno. */
int request_refuse(struct request *request, unsigned status, struct error *error,
		   const char *format, ...) PRINTF(4, 5);

/* The status for what a handler has returned. */
unsigned failure_status(int result, const struct error *error);

/* Adds a header to the answer that follows, even if that is an error. */
void answer_header(struct request *request, const char *name, const char *value);

/* A whole answer, which is sent when the handler returns. `type` may be NULL. */
int answer_bytes(struct request *request, unsigned status, const char *type, const void *bytes,
		 size_t size);
int answer_empty(struct request *request, unsigned status);
/* Finishes the writer. */
int answer_json(struct request *request, unsigned status, struct json_writer *writer);

/* An answer in pieces, which ends when the handler returns. The body cannot be read from here on.
 * Each write has been handed to the connection when it returns, and is sent by the next call. */
int answer_begin(struct request *request, unsigned status, const char *type, uint64_t size);
int answer_write(struct request *request, const void *bytes, size_t size);

/* Answers 101. `take_over` is later called with the connection's socket, on the connection's
 * thread, and must not block. It is called with NULL if the client has gone first. */
struct upgrade {
	int socket;
	const char *early; /* what the client has sent already */
	size_t early_size;
	struct MHD_UpgradeResponseHandle *handle; /* for MHD_upgrade_action(), to close it */
};
typedef void upgrade_taker(void *context, const struct upgrade *upgrade);
int answer_upgrade(struct request *request, upgrade_taker *take_over, void *context);
