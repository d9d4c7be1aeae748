#include "policy/rule.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/macro.h"
#include "policy/address.h"
#include "policy/zone.h"

enum {
	QUOTED_MAX = 200
};

#define BLANKS " \t\r\n"

/* A piece of the text being parsed. */
struct span {
	const char *start;
	const char *end;
};

struct parser {
	const char *text;
	struct rule rule;
	struct rule_problem *problem;
};

static const struct scheme {
	const char *prefix;
	uint8_t protocol;
} schemes[] = {
	{ "tcp://", IPPROTO_TCP },
	{ "udp://", IPPROTO_UDP },
	{ "icmp://", IPPROTO_ICMP },
	{ NULL, 0 },
};

/* A URL stands for the rule for its host and port. */
static const struct url_scheme {
	const char *prefix;
	uint16_t port;
} url_schemes[] = {
	{ "https://", PORT_HTTPS },
	{ "http://", PORT_HTTP },
	{ "wss://", PORT_HTTPS },
	{ "ws://", PORT_HTTP },
	{ NULL, 0 },
};

static size_t span_length(struct span span)
{
	return (size_t)(span.end - span.start);
}

static const char *span_find(struct span span, char c)
{
	return memchr(span.start, c, span_length(span));
}

static int refuse(struct parser *parser, const char *at, const char *cause, const char *example)
{
	char *text = parser->problem->text;

	snprintf(text, RULE_PROBLEM_SIZE, "\"%.*s\": column %td: %s (for example, %s)", QUOTED_MAX,
		 parser->text, at - parser->text + 1, cause, example);
	for (; *text; text++)
		if ((unsigned char)*text < ' ')
			*text = '?';
	return -EINVAL;
}

static int parse_scheme(struct parser *parser, struct span *span)
{
	parser->rule.protocol = IPPROTO_TCP;
	for (const struct scheme *scheme = schemes; scheme->prefix; scheme++) {
		if (strncasecmp(span->start, scheme->prefix, strlen(scheme->prefix)) == 0) {
			parser->rule.protocol = scheme->protocol;
			span->start += strlen(scheme->prefix);
			return 0;
		}
	}
	if (strstr(span->start, "://"))
		return refuse(parser, span->start,
			      "the protocol must be tcp, udp, icmp, http or https",
			      "api.example.org:443");
	return 0;
}

/* Takes ":PORT" off the end. A bare IPv6 address has several colons, and no port. */
static int parse_port(struct parser *parser, struct span *span)
{
	const char *colon = memrchr(span->start, ':', span_length(*span));

	if (!colon)
		return 0;

	struct span host = { span->start, colon };
	if (span_find(host, ':') && !span_find(host, ']') && !span_find(host, '/'))
		return 0;
	if (parser->rule.protocol == IPPROTO_ICMP)
		return refuse(parser, colon, "ICMP has no ports", "icmp://10.1.2.3");
	if (!ip_port_parse(colon + 1, (size_t)(span->end - colon - 1), &parser->rule.port))
		return refuse(parser, colon + 1, "the port must be a number from 1 to 65535",
			      "api.example.org:8443");
	*span = host;
	return 0;
}

static bool prefix_parse(struct span digits, unsigned int skipped, struct ip_range *range)
{
	uint16_t bits = 0;
	bool zero = span_length(digits) == 1 && *digits.start == '0';

	if (!zero && !ip_port_parse(digits.start, span_length(digits), &bits))
		return false;
	if (skipped + bits > IP_ADDRESS_BITS)
		return false;
	range->prefix = (uint8_t)(skipped + bits);
	return true;
}

static bool has_bits_past_prefix(const struct ip_range *range)
{
	struct ip_address masked = ip_mask(&range->base, range->prefix);

	return !ip_equal(&masked, &range->base);
}

static int parse_range(struct parser *parser, struct span span)
{
	struct ip_range *range = &parser->rule.range;

	/* Brackets may close after the address or after its prefix. */
	if (span_find(span, '/') && *span.start == '[' && span.end[-1] == ']')
		span = (struct span){ span.start + 1, span.end - 1 };

	const char *slash = span_find(span, '/');
	struct span address = { span.start, slash ? slash : span.end };
	unsigned int skipped = span_find(address, ':') ? 0 : IPV4_MAPPED_BITS;

	range->prefix = IP_ADDRESS_BITS;
	if (!ip_address_parse(address.start, span_length(address), &range->base))
		return refuse(parser, span.start, "not an IP address",
			      "192.0.2.0/24 or [2001:db8::1]:443");
	if (slash && !prefix_parse((struct span){ slash + 1, span.end }, skipped, range))
		return refuse(parser, slash + 1,
			      "the prefix length is at most 32 for IPv4, and 128 for IPv6",
			      "192.0.2.0/24");
	if (has_bits_past_prefix(range))
		return refuse(parser, span.start, "the address has bits set past the prefix length",
			      "192.0.2.0/24");
	if (zone_range_is_metadata(range))
		return refuse(parser, span.start, "a cloud metadata address never opens",
			      "name another host, such as 10.1.2.3:5432");
	parser->rule.has_range = true;
	return 0;
}

/* No name ends in a number, so "10.1.2" is a wrong address and not a right name. */
static bool looks_like_range(struct span span)
{
	const char *slash = span_find(span, '/');
	const char *end = slash ? slash : span.end;
	const char *at = end;

	while (at > span.start && at[-1] >= '0' && at[-1] <= '9')
		at--;
	if (at < end && (at == span.start || at[-1] == '.'))
		return true;
	return span_find(span, ':') || span_find(span, '[');
}

static int refuse_name(struct parser *parser, const char *wrong)
{
	if (*wrong == '*')
		return refuse(parser, wrong,
			      "\"*\" stands only for the labels in front of a domain",
			      "*.example.org, or public for any name");
	if (*wrong == '/')
		return refuse(parser, wrong, "a rule opens a whole host, and takes no path",
			      "api.example.org");
	if (!isascii(*wrong))
		return refuse(parser, wrong, "a host name must be in its ASCII form",
			      "xn--bcher-kva.example");
	return refuse(parser, wrong, "not a host name", "api.example.org");
}

static int parse_name(struct parser *parser, struct span span)
{
	struct rule *rule = &parser->rule;
	size_t wrong;

	if (span_length(span) > 2 && strncmp(span.start, "*.", 2) == 0) {
		rule->kind = RULE_WILDCARD;
		span.start += 2;
	}
	if (!hostname_parse(span.start, span_length(span), rule->name, &wrong))
		return refuse_name(parser, span.start + wrong);
	if (zone_name_is_metadata(rule->name))
		return refuse(parser, span.start, "a cloud metadata service never opens",
			      "name another host, such as api.example.org");
	if (rule->kind == RULE_NAME && strcmp(rule->name, "public") == 0)
		rule->kind = RULE_PUBLIC;
	if (rule->kind == RULE_NAME && strcmp(rule->name, HOSTNAME_OF_HOST) == 0)
		rule->kind = RULE_HOST;
	return 0;
}

static int parse_target(struct parser *parser, struct span span)
{
	if (span_length(span) > 1 && span.end[-1] == '.' && span.end[-2] != '.')
		span.end--;
	if (!looks_like_range(span))
		return parse_name(parser, span);
	parser->rule.kind = RULE_RANGE;
	return parse_range(parser, span);
}

static int parse_rule(struct parser *parser, struct span span)
{
	const struct rule *rule = &parser->rule;
	const char *at = span_find(span, '@');
	struct span target = { span.start, at ? at : span.end };

	int result = parse_scheme(parser, &target);
	if (!result)
		result = parse_port(parser, &target);
	if (!result)
		result = parse_target(parser, target);
	if (result)
		return result;

	if (rule->kind == RULE_HOST && !rule->port)
		return refuse(parser, target.end, HOSTNAME_OF_HOST " needs a TCP or UDP port",
			      HOSTNAME_OF_HOST ":8080");
	if (!at)
		return 0;
	if (rule->kind != RULE_NAME && rule->kind != RULE_WILDCARD)
		return refuse(parser, at, "only a name takes \"@RANGE\"",
			      "db.corp:5432@10.0.0.0/8");
	return parse_range(parser, (struct span){ at + 1, span.end });
}

static const struct url_scheme *url_scheme_of(const char *text)
{
	for (const struct url_scheme *scheme = url_schemes; scheme->prefix; scheme++)
		if (strncasecmp(text, scheme->prefix, strlen(scheme->prefix)) == 0)
			return scheme;
	return NULL;
}

static int parse_url(struct parser *parser, struct span url, const struct url_scheme *scheme)
{
	struct rule *rule = &parser->rule;
	const char *start = url.start + strlen(scheme->prefix);
	const char *path = MIN(start + strcspn(start, "/?#"), url.end);
	struct span host = { start, path };
	char spelled[RULE_TEXT_SIZE];

	rule->protocol = IPPROTO_TCP;
	rule->port = scheme->port;
	if (!span_length(host) || *start == ':')
		return refuse(parser, start, "the URL has no host", "https://api.example.org/");
	if (span_find(host, '@'))
		return refuse(parser, span_find(host, '@'), "a URL takes no user and no \"@RANGE\"",
			      "https://api.example.org/ or db.corp:443@10.0.0.0/8");

	int result = parse_port(parser, &host) ?: parse_target(parser, host);
	if (result < 0)
		return result;
	if (rule->kind == RULE_PUBLIC)
		return refuse(parser, start, "\"public\" is not a host", "public:443");
	if (path + (*path == '/') < url.end)
		return refuse(parser, path, "a rule opens a whole host, and takes no path",
			      rule_format(rule, spelled));
	return 0;
}

int rule_parse(const char *text, struct rule *out, struct rule_problem *problem)
{
	struct parser parser = { .text = text, .problem = problem };
	struct span span = { text + strspn(text, BLANKS), text + strlen(text) };

	while (span.end > span.start && strchr(BLANKS, span.end[-1]))
		span.end--;
	if (span.end > span.start + 1 && span.end[-1] == '.' && span.end[-2] != '.')
		span.end--;
	if (span.start == span.end)
		return refuse(&parser, text, "the rule is empty", "api.example.org");
	if (span_find(span, ','))
		return refuse(&parser, span_find(span, ','),
			      "give each host or port a rule of its own",
			      "--allow example.org:22 --allow example.org:25");

	const struct url_scheme *scheme = url_scheme_of(span.start);
	int result = scheme ? parse_url(&parser, span, scheme) : parse_rule(&parser, span);
	if (!result)
		*out = parser.rule;
	return result;
}

static int range_format(const struct ip_range *range, bool bracket, char *text, size_t size)
{
	bool v4 = ip_is_v4(&range->base);
	char address[IP_TEXT_SIZE];
	int length = snprintf(text, size, bracket && !v4 ? "[%s]" : "%s",
			      ip_format(&range->base, address));

	if (range->prefix < IP_ADDRESS_BITS)
		length += snprintf(text + length, size - (size_t)length, "/%d",
				   range->prefix - (v4 ? IPV4_MAPPED_BITS : 0));
	return length;
}

char *rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
	const char *end = text + RULE_TEXT_SIZE;
	char *at = text;

	for (const struct scheme *scheme = schemes; scheme->prefix; scheme++)
		if (scheme->protocol == rule->protocol && rule->protocol != IPPROTO_TCP)
			at = stpcpy(at, scheme->prefix);
	if (rule->kind == RULE_WILDCARD)
		at = stpcpy(at, "*.");
	if (rule->kind == RULE_RANGE)
		at += range_format(&rule->range, rule->port, at, (size_t)(end - at));
	else
		at = stpcpy(at, rule->name);
	if (rule->port)
		at += snprintf(at, (size_t)(end - at), ":%u", rule->port);
	if (rule->kind != RULE_RANGE && rule->has_range) {
		*at++ = '@';
		range_format(&rule->range, false, at, (size_t)(end - at));
	}
	return text;
}

bool rule_matches_name(const struct rule *rule, const char *name)
{
	/* Only its own rule leads to the host's loopback. */
	if (strcmp(name, HOSTNAME_OF_HOST) == 0)
		return rule->kind == RULE_HOST;

	switch (rule->kind) {
	case RULE_NAME:
		return strcmp(name, rule->name) == 0;
	case RULE_WILDCARD:
		return hostname_is_below(name, rule->name);
	default:
		return rule->kind == RULE_PUBLIC;
	}
}

static bool rule_means_web_ports(const struct rule *rule)
{
	return !rule->port && rule->protocol != IPPROTO_ICMP &&
	       (rule->kind == RULE_NAME || rule->kind == RULE_WILDCARD);
}

bool rule_matches_port(const struct rule *rule, uint16_t port)
{
	if (rule_means_web_ports(rule))
		return port == PORT_HTTP || port == PORT_HTTPS;
	return !rule->port || rule->port == port;
}

static bool range_is_internal(const struct zone_host *host, const struct rule *rule)
{
	return rule->has_range && zone_opened_by(host, &rule->range, &rule->range.base);
}

static bool range_covers(const struct zone_host *host, const struct rule *outer,
			 const struct rule *inner)
{
	/* 0.0.0.0/0 holds 10.0.0.0/8, and yet does not open it. */
	return outer->has_range && ip_range_covers(&outer->range, &inner->range) &&
	       (!range_is_internal(host, inner) ||
		zone_opened_by(host, &outer->range, &inner->range.base));
}

static bool target_covers(const struct zone_host *host, const struct rule *outer,
			  const struct rule *inner)
{
	if (outer->kind == RULE_PUBLIC)
		return inner->kind != RULE_HOST && !range_is_internal(host, inner);
	if (inner->has_range && !range_covers(host, outer, inner))
		return false;

	switch (inner->kind) {
	case RULE_NAME:
	case RULE_HOST:
		return rule_matches_name(outer, inner->name);
	case RULE_WILDCARD:
		return outer->kind == RULE_WILDCARD &&
		       (strcmp(inner->name, outer->name) == 0 ||
			hostname_is_below(inner->name, outer->name));
	default:
		return outer->kind == inner->kind;
	}
}

/* A `port` of 0 asks for every port. */
static bool list_covers_port(const struct rule_list *list, const struct zone_host *host,
			     const struct rule *rule, uint16_t port)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct rule *outer = &list->rules[i];

		if (outer->protocol == rule->protocol && rule_matches_port(outer, port) &&
		    target_covers(host, outer, rule))
			return true;
	}
	return false;
}

bool rule_list_covers_on(const struct rule_list *list, const struct zone_host *host,
			 const struct rule *rule)
{
	if (rule_means_web_ports(rule))
		return list_covers_port(list, host, rule, PORT_HTTP) &&
		       list_covers_port(list, host, rule, PORT_HTTPS);
	return list_covers_port(list, host, rule, rule->port);
}

bool rule_list_covers(const struct rule_list *list, const struct rule *rule)
{
	struct zone_host host = { 0 };

	if (rule->has_range && zone_host_load(&host) < 0)
		return false;

	bool covered = rule_list_covers_on(list, &host, rule);
	zone_host_fini(&host);
	return covered;
}

static bool rule_equal(const struct rule *a, const struct rule *b)
{
	return a->kind == b->kind && a->protocol == b->protocol && a->port == b->port &&
	       a->has_range == b->has_range && a->range.prefix == b->range.prefix &&
	       ip_equal(&a->range.base, &b->range.base) && strcmp(a->name, b->name) == 0;
}

int rule_list_add(struct rule_list *list, const struct rule *rule)
{
	for (size_t i = 0; i < list->count; i++)
		if (rule_equal(&list->rules[i], rule))
			return 0;
	if (list->count == RULE_LIST_MAX)
		return -E2BIG;

	struct rule *grown = reallocarray(list->rules, list->count + 1, sizeof(*grown));
	if (!grown)
		return -ENOMEM;
	grown[list->count++] = *rule;
	list->rules = grown;
	return 0;
}

int rule_list_parse(struct rule_list *list, const char *text, struct rule_problem *problem)
{
	struct rule rule;
	int result = rule_parse(text, &rule, problem);

	if (result)
		return result;
	result = rule_list_add(list, &rule);
	if (result == -E2BIG)
		snprintf(problem->text, RULE_PROBLEM_SIZE, "more than %d rules", RULE_LIST_MAX);
	else if (result)
		snprintf(problem->text, RULE_PROBLEM_SIZE, "%s", strerror(-result));
	return result;
}

void rule_list_fini(struct rule_list *list)
{
	free(list->rules);
	*list = (struct rule_list){ 0 };
}
