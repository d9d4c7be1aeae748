/* The text of rules, read and written. */
#include "policy/rule.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/macro.h"
#include "policy/address.h"
#include "policy/zone.h"

enum {
	QUOTED_MAX = 200
};

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define REQUEST_EXAMPLE "'GET,HEAD code.example.org/org/**'"
#define WHOLE_HOST "a rule opens a whole host, and takes no path unless it starts with methods"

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
	for (const struct scheme *scheme = schemes; scheme->prefix; scheme++) {
		if (strncasecmp(span->start, scheme->prefix, strlen(scheme->prefix)) == 0) {
			parser->rule.protocol = scheme->protocol;
			span->start += strlen(scheme->prefix);
			return 0;
		}
	}
	if (memmem(span->start, span_length(*span), "://", strlen("://")))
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
	if (zone_range_is_metadata(range) && !parser->rule.denies)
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
		return refuse(parser, wrong, WHOLE_HOST,
			      "api.example.org, or '* api.example.org/v1/**'");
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
	if (zone_name_is_metadata(rule->name) && !rule->denies)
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

	if (rule->kind == RULE_HOST && !rule->port && !rule->denies)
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
	char spelled[RULE_TEXT_SIZE], example[3 * RULE_TEXT_SIZE];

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
	if (path + (*path == '/') >= url.end)
		return 0;
	rule_format(rule, spelled);
	snprintf(example, sizeof(example), "%s, or '* %s/v1/**'", spelled, spelled);
	return refuse(parser, path, WHOLE_HOST, example);
}

static int parse_destination(struct parser *parser, struct span span)
{
	const struct url_scheme *scheme = url_scheme_of(span.start);

	if (span.end > span.start + 1 && span.end[-1] == '.' && span.end[-2] != '.')
		span.end--;
	if (span_find(span, ','))
		return refuse(parser, span_find(span, ','),
			      "give each host or port a rule of its own",
			      "--allow example.org:22 --allow example.org:25");
	return scheme ? parse_url(parser, span, scheme) : parse_rule(parser, span);
}

/* Takes the methods off the front, with the blanks after them. */
static int parse_methods(struct parser *parser, struct span *span)
{
	for (bool more = true; more;) {
		const char *word = span->start;
		size_t length = strcspn(word, "," BLANKS);
		uint32_t method =
			length == 1 && *word == '*' ? METHODS_ANY : method_parse(word, length);

		if (method == METHOD_OTHER)
			return refuse(parser, word, "not an HTTP method, or \"*\"",
				      REQUEST_EXAMPLE);
		parser->rule.methods |= method;
		more = word[length] == ',';
		span->start += length + more;
		span->start = MIN(span->start + strspn(span->start, BLANKS), span->end);
	}
	if (!span_length(*span) || *span->start == '/')
		return refuse(parser, span->start, "a host must follow the methods",
			      REQUEST_EXAMPLE);
	return 0;
}

/* Takes "@RANGE" off the end of a path. Any other "@" is part of it, as in npm's scopes. */
static const char *range_cut(struct span *path)
{
	const char *at = memrchr(path->start, '@', span_length(*path));
	struct ip_address address;

	if (!at)
		return NULL;

	struct span rest = { at + 1, path->end };
	const char *slash = span_find(rest, '/') ?: rest.end;
	if (!ip_address_parse(rest.start, (size_t)(slash - rest.start), &address) ||
	    (slash < rest.end && slash + 1 + strspn(slash + 1, DIGITS) != rest.end))
		return NULL;
	path->end = at;
	return rest.start;
}

/* Whether the path's first segment would do as the length of an address's prefix. */
static bool starts_like_prefix(const char *path)
{
	size_t digits = strspn(path + 1, DIGITS);

	return digits && digits <= strlen("128") && strchr("/@" BLANKS, path[1 + digits]);
}

static int parse_path(struct parser *parser, struct span path)
{
	struct rule *rule = &parser->rule;
	bool is_named = rule->kind == RULE_NAME || rule->kind == RULE_WILDCARD;
	const char *end = path.end;
	const char *range = is_named && !rule->has_range ? range_cut(&path) : NULL;
	const char *fault = NULL;
	size_t wrong;

	if (span_length(path))
		fault = urlpattern_parse(path.start, span_length(path), rule->path, &wrong);
	else
		stpcpy(rule->path, URLPATTERN_ALL);
	if (fault)
		return refuse(parser, path.start + wrong, fault, REQUEST_EXAMPLE);
	return range ? parse_range(parser, (struct span){ range, end }) : 0;
}

static int parse_request_rule(struct parser *parser, struct span span)
{
	struct rule *rule = &parser->rule;
	int result = parse_methods(parser, &span);

	if (result < 0)
		return result;

	const struct url_scheme *scheme = url_scheme_of(span.start);
	const char *host = span.start + (scheme ? strlen(scheme->prefix) : 0);
	const char *path = MIN(host + strcspn(host, "/"), span.end);
	bool may_have_prefix = !scheme && path < span.end && starts_like_prefix(path);

	if (path > host && path[-1] == ':' && strncmp(path, "//", 2) == 0)
		return refuse(parser, host, "a request rule is for http or https", REQUEST_EXAMPLE);
	if (may_have_prefix && span_find((struct span){ host, path }, '@'))
		path += 1 + strspn(path + 1, DIGITS);
	rule->protocol = IPPROTO_TCP;
	result = parse_destination(parser, (struct span){ span.start, path });
	if (result == 0 && rule->kind == RULE_RANGE && !rule->port && may_have_prefix)
		return refuse(parser, path, "a request rule is for one address, and not a range",
			      "'GET 192.0.2.1:80/8/**' for a path that starts with a number");
	return result ?: parse_path(parser, (struct span){ path, span.end });
}

/* No host has a blank in it, and no method a dot or a colon. */
static bool has_methods(struct span span)
{
	const char *blank = span.start + strcspn(span.start, BLANKS ".:/");

	return blank < span.end && strchr(BLANKS, *blank);
}

static int parse(const char *text, bool denies, struct rule *out, struct rule_problem *problem)
{
	struct parser parser = { text,
				 { .denies = denies, .protocol = denies ? 0 : IPPROTO_TCP },
				 problem };
	struct span span = { text + strspn(text, BLANKS), text + strlen(text) };

	while (span.end > span.start && strchr(BLANKS, span.end[-1]))
		span.end--;
	if (span.start == span.end)
		return refuse(&parser, text, "the rule is empty", "api.example.org");

	int result = has_methods(span) ? parse_request_rule(&parser, span)
				       : parse_destination(&parser, span);
	if (!result)
		*out = parser.rule;
	return result;
}

int rule_parse(const char *text, struct rule *out, struct rule_problem *problem)
{
	return parse(text, false, out, problem);
}

int rule_parse_denial(const char *text, struct rule *out, struct rule_problem *problem)
{
	return parse(text, true, out, problem);
}

int rule_decode(const char *text, struct rule *out, struct rule_problem *problem)
{
	bool denies = *text == *RULE_DENIAL_MARK;

	return parse(text + denies, denies, out, problem);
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

static char *path_format(const struct rule *rule, char *at)
{
	char path[URLPATTERN_TEXT_SIZE];

	urlpattern_format(rule->path, path);
	/* Escaped, a digit is not taken for the length of a prefix. */
	if (rule->kind == RULE_RANGE && !rule->port && starts_like_prefix(path))
		return stpcpy(stpcpy(at, "/%3"), path + 1);
	return stpcpy(at, path);
}

static void format_at(const struct rule *rule, char *at, const char *end)
{
	bool names_protocol = !rule->methods && (rule->denies || rule->protocol != IPPROTO_TCP);
	char methods[METHODS_TEXT_SIZE];

	if (rule->methods)
		at = stpcpy(stpcpy(at, methods_format(rule->methods, methods)), " ");
	for (const struct scheme *scheme = schemes; scheme->prefix; scheme++)
		if (scheme->protocol == rule->protocol && names_protocol)
			at = stpcpy(at, scheme->prefix);
	if (rule->kind == RULE_WILDCARD)
		at = stpcpy(at, "*.");
	if (rule->kind == RULE_RANGE)
		at += range_format(&rule->range, rule->port, at, (size_t)(end - at));
	else
		at = stpcpy(at, rule->name);
	if (rule->port)
		at += snprintf(at, (size_t)(end - at), ":%u", rule->port);
	if (rule->methods)
		at = path_format(rule, at);
	if (rule->kind != RULE_RANGE && rule->has_range) {
		*at++ = '@';
		range_format(&rule->range, false, at, (size_t)(end - at));
	}
}

char *rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
	format_at(rule, text, text + RULE_TEXT_SIZE);
	return text;
}

char *rule_encode(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
	format_at(rule, stpcpy(text, rule->denies ? RULE_DENIAL_MARK : ""), text + RULE_TEXT_SIZE);
	return text;
}

const char *rule_quote(const char *text)
{
	return strpbrk(text, "[* ") ? "'" : "";
}

/* Where the rule that starts the text ends. */
static const char *rule_end(const char *text)
{
	for (const char *word = text;; word++) {
		word += strspn(word, BLANKS);

		size_t length = strcspn(word, "," BLANKS);
		if (method_parse(word, length) == METHOD_OTHER || !word[length])
			return strchrnul(text, ',');
		word += length;
		if (*word != ',')
			return strchrnul(word, ',');
	}
}

int rules_split(const char *text, struct strv *rules)
{
	int result = 0;

	for (const char *end; result == 0 && *text; text = end + (*end == ',')) {
		end = rule_end(text);

		AUTO(free) char *rule = strndup(text, (size_t)(end - text));
		result = rule ? strv_add_split(rules, rule, '\n') : -ENOMEM;
	}
	return result;
}

int rules_encode(const struct strv *allow, const struct strv *deny, struct strv *encoded)
{
	int result = strv_extend(encoded, allow);

	for (size_t i = 0; result == 0 && i < deny->count; i++) {
		AUTO(buffer_fini) struct buffer text = { 0 };

		buffer_printf(&text, RULE_DENIAL_MARK "%s", deny->items[i]);
		result = text.failed ? -ENOMEM : strv_add(encoded, text.data);
	}
	return result;
}

bool rules_judge_requests(const struct strv *encoded)
{
	struct rule_problem problem;
	struct rule rule;

	for (size_t i = 0; i < encoded->count; i++)
		if (rule_decode(encoded->items[i], &rule, &problem) == 0 && rule.methods)
			return true;
	return false;
}
