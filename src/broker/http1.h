/* HTTP/1 through the broker. One fiber passes requests on and another passes responses back, so
 * that both bodies can stream at once. */
#pragma once

#include "base/mutex.h"
#include "broker/fields.h"

enum {
	PIPELINE_MAX = 64
};

/* A request that has gone to the server. */
struct http1_turn {
	struct broker_outcome outcome;
	bool is_head;
	bool may_switch; /* it may be answered with 101 */
};

struct http1 {
	struct exchange *exchange;
	struct http1_turn turns[PIPELINE_MAX]; /* by number, those not yet answered */
	uint64_t requested, answered;
	struct mutex speaking; /* held while the guest is sent a response */
	/* A body that a server sent in answer to HEAD could pass for a 101, and open a tunnel. */
	bool has_sent_head;
	bool switched; /* to another protocol */
	bool over, requests_ended;
	struct waitq progress;
};

/* Reads until `input` starts with a whole head, and returns its size. -EBADMSG if it is no head. */
SUSPENDS ssize_t http1_read_head(struct tls *from);

/* Answers the guest in the server's stead. `turn` is NULL to say that nothing more will follow. */
SUSPENDS int http1_refuse(struct http1 *http1, unsigned status, const char *reason,
			  const struct http1_turn *turn);

/* Passes a body from one side of the exchange to the other, or with `to` NULL drops it. Adds its
 * size to `count`. Returns -ENODATA if it ended, in good order, with its connection. */
SUSPENDS int http1_pass_body(struct exchange *exchange, struct tls *from, struct tls *to,
			     struct http_body body, uint64_t *count);

/* Each returns when its direction has ended: -ENODATA if that was in good order. */
SUSPENDS int http1_pass_requests(struct http1 *http1);
SUSPENDS int http1_pass_responses(struct http1 *http1);
