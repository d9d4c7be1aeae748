/* A call of the Connect protocol: one message each way, or one request and a stream of answers.
 *
 * A method reads `message` as base/json.h says, and asks json_status() before it acts. It returns 0
 * or a negative errno, which reaches the client as fault.h says. */
#pragma once

#include "serve/http/request.h"

struct rpc {
	struct request *request;
	const struct json *message;
	struct json_writer *reply; /* of a unary call: within its object */

	/* Of a stream. */
	uint64_t timeout; /* the nanoseconds that the client has given it, or 0 */
	int64_t deadline, ping_interval, next_ping;
	const char *ping; /* the message that says that it is alive */
	struct buffer output; /* frames that are yet to be sent */
	bool has_begun;
};

typedef int rpc_method(struct rpc *rpc, struct error *error);

/* Each is the whole of a request's handler. */
int rpc_unary(struct request *request, rpc_method *method, struct error *error);
int rpc_stream(struct request *request, rpc_method *method, const char *ping, struct error *error);

/* Answers with a failure, as a unary call does. */
int rpc_refuse(struct request *request, int result, struct error *error);

/* Adds a message to a stream. The first finishes the writer, in which it is a whole object. */
int rpc_send(struct rpc *rpc, struct json_writer *writer);
int rpc_send_text(struct rpc *rpc, const char *text);

/* The same for one that holds bytes, which go between two pieces of JSON in Base64. */
int rpc_send_bytes(struct rpc *rpc, const char *before, const struct buffer *bytes,
		   const char *after);

/* Waits until `fd` is readable, sending what there is, and pings. Fails once the stream's time is
 * up, or the client has gone. */
int rpc_await(struct rpc *rpc, int fd, struct error *error);
int rpc_expired(const struct rpc *rpc, struct error *error);

/* answer_json() for a writer that has been given a guest's text, which need not be UTF-8. */
int answer_guest_json(struct request *request, unsigned status, struct json_writer *writer);
