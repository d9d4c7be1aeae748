/*
 * Plain HTTP through a proxy that will not tunnel it.
 *
 * The stream's outside is then a socket of ours, from which one request is read, addressed to the
 * destination that the rules have passed, and sent on with the login. The proxy is told to close
 * afterwards, and gets no byte beyond that request's body. So no guest can speak to it in our name.
 */
#include <stdio.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "policy/http.h"
#include "relay/conduit.h"
#include "relay/relay_core.h"

#define LOGIN_WANTED " 407"
#define FORWARDS_MAX 512

struct forward {
	int guest, proxy;
	char authority[AUTHORITY_SIZE];
	struct ip_endpoint peer;
	char bytes[HTTP_HEAD_MAX];
	size_t size;
};

static unsigned forward_count;

static bool is_for_the_proxy(struct http_text name)
{
	return http_text_is(name, "connection") || http_text_is(name, "proxy-connection") ||
	       http_text_is(name, "proxy-authorization") || http_text_is(name, "keep-alive") ||
	       http_text_is(name, "max-forwards");
}

/* TRACE would echo the login. */
static bool can_forward(const struct http_head *head)
{
	return head->target.start[0] == '/' && !http_text_is(head->method, "TRACE") &&
	       !http_text_is(head->method, "CONNECT") && !http_field_find(head, "upgrade", NULL);
}

static int head_send(const struct forward *forward, const struct http_head *head)
{
	AUTO(buffer_fini) struct buffer out = { 0 };
	const char *line_end = head->line.start + head->line.size;
	struct http_field field;

	buffer_printf(&out, "%.*s http://%s%.*s\r\n", (int)head->method.size, head->method.start,
		      forward->authority, (int)(line_end - head->target.start), head->target.start);
	for (struct http_text fields = head->fields; http_field_next(&fields, &field);)
		if (!is_for_the_proxy(field.name))
			buffer_printf(&out, "%.*s: %.*s\r\n", (int)field.name.size,
				      field.name.start, (int)field.value.size, field.value.start);
	proxy_add_login(&out);
	buffer_add_text(&out, "Connection: close\r\n\r\n");
	return out.failed ? -ENOBUFS
			  : conduit_send(forward->proxy, out.data, out.size, NO_DEADLINE);
}

static int receive_more(struct forward *forward)
{
	const struct egress_target target = { IPPROTO_TCP, forward->peer.port, NULL,
					      &forward->peer.address };
	ssize_t size = conduit_receive(forward->guest, forward->bytes + forward->size,
				       sizeof(forward->bytes) - forward->size, 0, NO_DEADLINE);
	struct verdict verdict = egress_check(&relay.scope, &relay.view, &target);

	forward->size += (size_t)MAX(size, 0);
	return size > 0 && verdict_allows(&verdict) ? 0 : -ECONNRESET;
}

/* Sends the body that begins at `start`. */
static int body_send(struct forward *forward, struct http_body *body, size_t start)
{
	for (;; start = 0) {
		size_t end = start;
		bool is_content;

		while (body->state != HTTP_BODY_DONE && end < forward->size) {
			ssize_t step = http_body_step(body, forward->bytes + end,
						      forward->size - end, &is_content);

			if (step < 0)
				return (int)step;
			end += (size_t)step;
		}

		int result = conduit_send(forward->proxy, forward->bytes + start, end - start,
					  NO_DEADLINE);
		forward->size = 0;
		if (result < 0 || body->state == HTTP_BODY_DONE ||
		    (result = receive_more(forward)) < 0)
			return result;
	}
}

static int request_send(struct forward *forward)
{
	struct http_head head;
	struct http_body body;
	size_t head_size = 0;
	int result = 0;

	while (result == 0 && !head_size) {
		size_t seen = forward->size;

		result = receive_more(forward);
		head_size = http_head_size(forward->bytes, forward->size, seen);
	}
	if (result < 0)
		return result;
	if (!http_request_parse(forward->bytes, head_size, &head) || !can_forward(&head) ||
	    !http_body_start(&body, &head)) {
		relay_report_failure(
			"the proxy will not tunnel to %s, and what was sent there is no plain HTTP request",
			forward->authority);
		return -EPROTO;
	}
	return head_send(forward, &head) ?: body_send(forward, &body, head_size);
}

/* A guest could do nothing with a demand for the login, and the operator should hear of it. */
static void response_pass(int proxy, int guest)
{
	char start[sizeof("HTTP/1.1" LOGIN_WANTED " Proxy Authentication Required") - 1];
	ssize_t size = conduit_receive(proxy, start, sizeof(start), MSG_PEEK, NO_DEADLINE);

	if (size >= (ssize_t)strlen("HTTP/1.1" LOGIN_WANTED) &&
	    memcmp(start + strlen("HTTP/1.1"), LOGIN_WANTED, strlen(LOGIN_WANTED)) == 0) {
		proxy_report_answer(
			"the login",
			http_text_cut(&(struct http_text){ start, (size_t)size }, "\r\n"));
		shutdown(guest, SHUT_RDWR);
		return;
	}
	conduit_run(proxy, guest);
}

static void forward_run(void *argument)
{
	AUTO(free) struct forward *forward = argument;
	int result = conduit_start(response_pass, forward->proxy, forward->guest)
			     ?: request_send(forward);

	/* Further requests get no answer, and the guest sends them again on a new connection. A
	 * proxy that would not take the whole body may have said why. */
	if (result == 0 || result == -EPIPE) {
		while (conduit_receive(forward->guest, forward->bytes, sizeof(forward->bytes), 0,
				       NO_DEADLINE) > 0)
			continue;
		loop_wait_fd(forward->guest, 0, NO_DEADLINE);
	}
	shutdown(forward->proxy, SHUT_RDWR);
	close(forward->proxy);
	close(forward->guest);
	forward_count--;
}

int forward_start(int connection, const char *authority, const struct ip_endpoint *peer)
{
	AUTO(close) int proxy = connection;
	AUTO(free)
	struct forward *forward = forward_count < FORWARDS_MAX ? malloc(sizeof(*forward)) : NULL;
	int pair[2];

	if (!forward ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -ENOBUFS;

	AUTO(close) int ours = pair[0];
	AUTO(close) int outside = pair[1];
	if (!fiber_start(forward_run, forward))
		return -ENOBUFS;
	forward->guest = fd_take(&ours);
	forward->proxy = fd_take(&proxy);
	forward->peer = *peer;
	forward->size = 0;
	snprintf(forward->authority, sizeof(forward->authority), "%.*s",
		 (int)(strrchr(authority, ':') - authority), authority);
	forward = NULL;
	forward_count++;
	return fd_take(&outside);
}
