/* The input is a rule, a newline, and the head of a request. The rule that is suggested for a
 * request must allow it when read back, and deny it as a denial. */
#include "policy/inquiry.h"

#include "base/auto.h"
#include "base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct ip_address address = IPV4_ADDRESS(192, 0, 2, 1);
static struct egress_view view;

static enum verdict_cause cause_of(struct rule *rules, size_t count, const struct inquiry *inquiry)
{
	const struct egress_scope scope = { .rules = { rules, count } };
	const struct egress_target peer = { IPPROTO_TCP, PORT_HTTPS, NULL, &address };

	return inquiry_check(&scope, &view, &peer, inquiry).verdict.cause;
}

static void try_suggestion(const struct inquiry *inquiry)
{
	struct rule_problem problem;
	char text[RULE_TEXT_SIZE];
	struct rule rules[2];

	if (!inquiry_suggest(&view.host, &address, PORT_HTTPS, inquiry, rules))
		return;
	rule_format(rules, text);
	if (rule_parse(text, &rules[0], &problem) < 0 ||
	    rule_parse_denial(text, &rules[1], &problem) < 0 ||
	    cause_of(rules, 1, inquiry) != VERDICT_ALLOWED ||
	    cause_of(rules, 2, inquiry) != VERDICT_DENIED)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *start = (const char *)data, *newline = memchr(data, '\n', size);
	AUTO(free) char *text = newline ? strndup(start, (size_t)(newline - start)) : NULL;
	size_t head_size =
		text ? http_head_size(newline + 1, size - (size_t)(newline + 1 - start), 0) : 0;
	struct rule_problem problem;
	struct inquiry inquiry;
	struct http_head head;
	struct rule rule;

	if (!head_size || !http_request_parse(newline + 1, head_size, &head) ||
	    lease_add(&view.leases, "a.test", &address) < 0)
		return 0;
	inquiry_read(&head, "", PORT_HTTPS, &inquiry);
	inquiry_read(&head, "a.test", PORT_HTTPS, &inquiry);
	if (rule_decode(text, &rule, &problem) == 0)
		cause_of(&rule, 1, &inquiry);
	try_suggestion(&inquiry);
	return 0;
}
