/* What the files of this folder know of a request. libmicrohttpd calls back with each piece of a
 * body, and for each piece of an answer. The handler is a coroutine that those callbacks resume. */
#pragma once

#include "serve/http/coroutine.h"
#include "serve/http/request.h"

enum exchange_wait {
	WAITS_TO_BEGIN,
	WAITS_FOR_BODY,
	WAITS_TO_WRITE,
	WAITS_FOR_NOTHING, /* the handler has returned */
};

struct exchange {
	struct request request;
	struct coroutine *handler;
	enum exchange_wait wait;
	int socket;
	bool client_is_gone;

	const char *input; /* what the handler has yet to take of the present piece */
	size_t input_size;
	bool input_has_ended;

	unsigned status; /* of the answer or the refusal; 0 until there is one */
	struct strv headers; /* names and values by turns */
	bool lacks_a_header;
	struct MHD_Response *response;
	bool is_streamed, has_failed;
	const char *output; /* what the connection has yet to take of the present write */
	size_t output_size;
	upgrade_taker *take_over;
	void *taker_context;
};

static inline struct exchange *exchange_of(struct request *request)
{
	return container_of(request, struct exchange, request);
}

/* From a callback: lets the handler run until it next waits. */
void exchange_resume(struct exchange *exchange);

/* From the handler. Returns 0, or -EPIPE. */
int exchange_wait(struct exchange *exchange, enum exchange_wait wait);

/* Turns what the handler has returned into an answer, if there is none yet. */
void answer_conclude(struct exchange *exchange, int result, const struct error *error);
