/* picket policy: asks the egress check a question, or works out rules from a log. */
#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/spelling.h"
#include "picket/learn.h"
#include "picket/repeated.h"
#include "picket/verb.h"
#include "policy/egress.h"
#include "policy/inquiry.h"

DEFINE_AUTO(struct egress_scope *, egress_scope_put)

static const struct verb_syntax syntax = {
	.usage =
		"policy check [PROTOCOL://]HOST:PORT[@ADDRESS] | policy check 'METHOD URL' | policy learn LOG",
	.about =
		"check prints the verdict on a destination or a request, and its rule. It exits 0 for allow\n"
		"or 1 for deny. It sends nothing, so give @ADDRESS to ask about a name that resolves there.\n"
		"learn prints the smallest policy file that allows what an audited run attempted,\n"
		"and keeps its other restrictions.\n\n"
		"  picket --allow '*.example.org' policy check api.example.org:443\n"
		"  picket --allow @npm policy check 'PUT registry.npmjs.org/left-pad'\n"
		"  picket policy learn job.jsonl > policy.json",
	.min_operands = 2,
	.max_operands = 2,
};

struct destination {
	struct egress_target target;
	char name[HOSTNAME_SIZE];
	struct ip_address address;
};

static const char *protocol_parse(const char *text, int *protocol)
{
	static const int protocols[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP };

	*protocol = IPPROTO_TCP;
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
		const char *name = egress_protocol_name(protocols[i]);
		size_t length = strlen(name);

		if (strncasecmp(text, name, length) == 0 && strncmp(text + length, "://", 3) == 0) {
			*protocol = protocols[i];
			return text + length + strlen("://");
		}
	}
	return text;
}

/* Reads a host as the guest's C library would, to which 0x7f.1 and localhost are addresses. */
static bool host_parse(const char *text, size_t length, struct destination *destination)
{
	struct in_addr v4;

	if (!ip_address_parse(text, length, &destination->address)) {
		if (!hostname_parse(text, length, destination->name, NULL))
			return false;
		if (inet_aton(destination->name, &v4)) {
			destination->address = ip_from_wire(AF_INET, &v4);
		} else if (strcmp(destination->name, "localhost") == 0) {
			destination->address = ipv4_loopback;
		} else {
			destination->target.name = destination->name;
			return true;
		}
	}
	destination->target.address = &destination->address;
	return true;
}

static bool destination_parse(const char *text, struct destination *destination)
{
	struct egress_target *target = &destination->target;
	const char *host = protocol_parse(text + strspn(text, " "), &target->protocol);
	const char *end = host + strcspn(host, "@ ");
	const char *host_end = end;

	if (target->protocol != IPPROTO_ICMP) {
		host_end = memrchr(host, ':', (size_t)(end - host));
		if (!host_end ||
		    !ip_port_parse(host_end + 1, (size_t)(end - host_end - 1), &target->port))
			return false;
	}
	if (!host_parse(host, (size_t)(host_end - host), destination))
		return false;
	if (*end != '@')
		return !end[strspn(end, " ")];
	target->address = &destination->address;
	return target->name && ip_address_parse(end + 1, strlen(end + 1), &destination->address);
}

/* A guest gets an address from a name only if it may look the name up. */
static struct verdict destination_check(const struct egress_scope *scope,
					const struct egress_view *view,
					const struct egress_target *target)
{
	struct verdict verdict = egress_check(scope, view, target);

	if (!verdict_allows(&verdict) || !target->name)
		return verdict;

	struct verdict lookup =
		egress_check(scope, view, &(struct egress_target){ .name = target->name });
	return verdict_allows(&lookup) ? verdict : lookup;
}

/* The word for one verdict never appears in the other, so that a script can search for it. */
static int verdict_print(const char *text, const struct verdict *verdict, const char *fault,
			 const struct rule *suggested)
{
	char rule[RULE_TEXT_SIZE];

	printf("%s %s: ", verdict_allows(verdict) ? "allow" : "deny", text);
	if (verdict_allows(verdict) || verdict->cause == VERDICT_DENIED)
		printf("rule %s%s", verdict_allows(verdict) ? "" : "--deny ",
		       rule_format(verdict->rule, rule));
	else
		fputs(fault
			      ?: verdict->cause == VERDICT_METADATA ? "cloud metadata never opens"
			 : verdict->cause == VERDICT_INTERNAL
				 ? "an internal address that no rule names"
				 : "no rule matches",
		      stdout);
	if (verdict_allows(verdict) && verdict->is_judged)
		fputs("; each request is judged", stdout);
	if (suggested && !verdict_allows(verdict) && verdict->cause != VERDICT_DENIED) {
		const char *quote = suggested->methods ? "'" : "";

		printf("; the rule %s%s%s would", quote, rule_format(suggested, rule), quote);
	}
	putchar('\n');
	return verdict_allows(verdict) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int connection_question(const struct egress_scope *scope, const struct egress_view *view,
			       const char *text, struct error *error)
{
	struct destination destination = { 0 };
	struct rule rule;

	if (!destination_parse(text, &destination))
		return error_set(
			error, -EINVAL,
			"policy check: \"%s\" is not HOST:PORT or METHOD URL (for example, api.example.org:443 or 'GET api.example.org/v1')",
			text);

	struct verdict verdict = destination_check(scope, view, &destination.target);
	return verdict_print(text, &verdict, NULL,
			     egress_suggest(&view->host, &destination.target, &rule) ? &rule
										     : NULL);
}

/* Reads [http[s]://]HOST[:PORT][@ADDRESS][/TARGET][@ADDRESS], and returns the target. */
static struct http_text url_parse(const char *url, struct destination *destination)
{
	AUTO(buffer_fini) struct buffer place = { 0 };
	bool is_plain = strncasecmp(url, "http://", strlen("http://")) == 0;
	const char *host = is_plain || strncasecmp(url, "https://", strlen("https://")) == 0
				   ? strchr(url, '/') + 2
				   : url;
	const char *target = host + strcspn(host, "/?");
	const char *at = host + strcspn(host, "@/?");
	const char *last = strrchr(target, '@');
	const char *colon = memrchr(host, ':', (size_t)(at - host));
	struct ip_address address;

	if (!last || at < target || !ip_address_parse(last + 1, strlen(last + 1), &address))
		last = strchr(target, '\0');
	buffer_add(&place, host, (size_t)(at - host));
	if (!colon || at[-1] == ']')
		buffer_printf(&place, ":%d", is_plain ? PORT_HTTP : PORT_HTTPS);
	buffer_printf(&place, "%.*s%s", (int)(target - at), at, last);
	if (place.failed || !destination_parse(place.data, destination))
		return (struct http_text){ 0 };
	return last > target ? (struct http_text){ target, (size_t)(last - target) }
			     : (struct http_text){ "/", 1 };
}

static int request_question(const struct egress_scope *scope, const struct egress_view *view,
			    const char *text, struct error *error)
{
	const char *method = text + strspn(text, " ");
	struct http_head head = { .method = { method, strcspn(method, " ") }, .fields.start = "" };
	const char *url = method + head.method.size;
	struct destination destination = { 0 };
	const struct egress_target *target = &destination.target;
	struct inquiry inquiry;
	struct rule rule;

	head.target = url_parse(url + strspn(url, " "), &destination);
	if (!head.target.size || head.target.start[0] != '/' ||
	    memchr(method, ',', head.method.size))
		return error_set(
			error, -EINVAL,
			"policy check: \"%s\" is not METHOD URL (for example, 'GET api.example.org/v1')",
			text);
	inquiry_read(&head, target->name ?: ip_format(target->address, destination.name),
		     target->port, &inquiry);

	struct inquiry_verdict found = { destination_check(scope, view, target), NULL };
	if (verdict_allows(&found.verdict))
		found = inquiry_check(scope, view, target, &inquiry);
	found.verdict.is_judged = false;
	return verdict_print(
		text, &found.verdict, found.fault,
		inquiry_suggest(&view->host, target->address, target->port, &inquiry, &rule)
			? &rule
			: NULL);
}

static int policy_check(const struct settings *settings, const struct egress_view *view,
			const char *text, struct error *error)
{
	AUTO(egress_scope_put) struct egress_scope *scope = NULL;
	struct strv rules = { 0 };
	int result = rules_encode(&settings->allow, &settings->deny, &rules)
			     ?: egress_scope_new(NULL, &rules, &scope);
	const char *word = text + strspn(text, " ");

	strv_fini(&rules);
	if (result < 0)
		return error_wrap(error, result, "allow");
	return word[strcspn(word, " .:")] == ' ' ? request_question(scope, view, text, error)
						 : connection_question(scope, view, text, error);
}

static bool bears_on_check(const char *name)
{
	return spelling_index("allow|deny|policy", '|', name, strlen(name)) >= 0;
}

static bool bears_on_learn(const char *name)
{
	return settings_is_restriction(name) && strncmp(name, "audit", strlen("audit")) != 0;
}

int verb_policy(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse(&syntax, NULL, argc, argv, error);
	struct egress_view view = { 0 };

	if (first <= 0)
		return first;

	bool check = strcmp(argv[first], "check") == 0;
	if (!check && strcmp(argv[first], "learn") != 0) {
		struct spelling guess = { .typed = argv[first] };

		spelling_consider_all(&guess, "check|learn", '|');
		return error_set(error, -EINVAL, "policy: unknown verb \"%s\"%s", argv[first],
				 spelling_hint(&guess));
	}

	int result = check ? repeated_refuse(globals, "policy check", bears_on_check, error)
				     ?: settings_resolve(&globals->settings, OVERLAY_NONE, error)
			   : repeated_refuse(globals, "policy learn", bears_on_learn, error);
	if (result < 0)
		return result;
	result = zone_host_load(&view.host);
	if (result < 0)
		return error_wrap(error, result, "reading this host's addresses");
	result = check ? policy_check(&globals->settings, &view, argv[first + 1], error)
		       : policy_learn(&view.host, &globals->settings, argv[first + 1], error);
	egress_view_fini(&view);
	return result;
}
