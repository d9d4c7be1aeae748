#include "policy/inquiry.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/spelling.h"

/* Names are compared by their letters alone, since gateways turn "-" and "." into "_". */
#define METHOD_FIELDS "xhttpmethodoverride|xhttpmethod|xmethodoverride|httpmethod"
#define ROUTING_FIELDS \
	"xoriginalurl|xoriginaluri|xrewriteurl|xforwardeduri|xforwardedhost|xhost|xoriginalhost|xhttphostoverride"
#define FRAMING_FIELDS "host|contentlength|transferencoding"

enum {
	WORD_SIZE = 32,
	/* In bytes compared. The warden judges on its one loop, and a guest picks the path. */
	WORK_MAX = 8 << 20,
	WORK_PER_RULE = 64,
};

static const char *const doubts[INQUIRY_DOUBT_COUNT] = {
	[INQUIRY_MALFORMED] = "this host takes only well-formed HTTP requests",
	[INQUIRY_TUNNEL] = "a tunnel cannot be opened through this host",
	[INQUIRY_OTHER_HOST] = "the request names another host",
	[INQUIRY_OTHER_PORT] = "the request names another port",
	[INQUIRY_REROUTED] = "a header could lead the request to another host or path",
	[INQUIRY_ODD_OVERRIDE] = "the request overrides its method with an unknown one",
};

/* Keeps the letters, in lower case, with escapes decoded. Too many of them make an empty word. */
static size_t letters_of(struct http_text text, char word[WORD_SIZE])
{
	size_t length = 0;

	for (size_t i = 0; i < text.size && length < WORD_SIZE; i++) {
		int c = urlpath_escape(text.start + i, text.size - i);

		if (c < 0)
			c = (unsigned char)text.start[i];
		else
			i += 2;
		if (isalpha(c))
			word[length++] = (char)tolower(c);
	}
	return length % WORD_SIZE;
}

static bool is_among(struct http_text name, const char *names)
{
	char word[WORD_SIZE];

	return spelling_index(names, '|', word, letters_of(name, word)) >= 0;
}

bool inquiry_field_steers(struct http_text name)
{
	return is_among(name, METHOD_FIELDS "|" ROUTING_FIELDS "|" FRAMING_FIELDS);
}

static void doubt_note(struct inquiry *inquiry, enum inquiry_doubt doubt)
{
	if (!inquiry->doubt || doubt < inquiry->doubt)
		inquiry->doubt = doubt;
}

static void override_note(struct inquiry *inquiry, struct http_text value)
{
	uint32_t method = method_parse(value.start, value.size);

	if (method != METHOD_OTHER)
		inquiry->methods |= method;
	else if (value.size)
		doubt_note(inquiry, INQUIRY_ODD_OVERRIDE);
}

static void query_read(struct inquiry *inquiry, struct http_text query)
{
	while (query.size) {
		struct http_text value = http_text_cut(&query, "&;");
		struct http_text key = http_text_cut(&value, "=");

		if (is_among(key, METHOD_FIELDS) ||
		    (is_among(key, "method") && !isalpha((unsigned char)key.start[0])))
			override_note(inquiry, value);
	}
}

static void authority_note(struct inquiry *inquiry, struct http_text authority, uint16_t port)
{
	struct http_text host = http_authority_host(authority);
	const char *end = authority.start + authority.size;
	const char *colon =
		memchr(host.start + host.size, ':', (size_t)(end - host.start) - host.size);
	char name[HOSTNAME_SIZE] = "";
	struct ip_address address;
	uint16_t named;

	if (ip_address_parse(host.start, host.size, &address))
		ip_format(&address, name);
	else if (!hostname_parse(host.start, host.size, name, NULL))
		name[0] = '\0';
	if (!inquiry->host[0])
		stpcpy(inquiry->host, name);
	if (!name[0] || strcmp(name, inquiry->host) != 0)
		doubt_note(inquiry, INQUIRY_OTHER_HOST);
	if (colon &&
	    (!ip_port_parse(colon + 1, (size_t)(end - colon - 1), &named) || named != port))
		doubt_note(inquiry, INQUIRY_OTHER_PORT);
}

static void field_note(struct inquiry *inquiry, const struct http_field *field, uint16_t port)
{
	if (http_text_is(field->name, "Host"))
		authority_note(inquiry, field->value, port);
	else if (is_among(field->name, METHOD_FIELDS))
		override_note(inquiry, field->value);
	else if (inquiry_field_steers(field->name) &&
		 !http_text_is(field->name, "Content-Length") &&
		 !http_text_is(field->name, "Transfer-Encoding"))
		doubt_note(inquiry, INQUIRY_REROUTED);
}

struct http_text inquiry_read(const struct http_head *head, const char *host, uint16_t port,
			      struct inquiry *out)
{
	struct http_text fields = head->fields, authority;
	struct http_text target = head->target;
	struct http_field field;

	*out = (struct inquiry){ .methods = method_parse(head->method.start, head->method.size) };
	snprintf(out->method, sizeof(out->method), "%.*s", (int)head->method.size,
		 head->method.start);
	snprintf(out->host, sizeof(out->host), "%s", host);
	if (http_text_is(head->method, "CONNECT"))
		doubt_note(out, INQUIRY_TUNNEL);
	if (http_target_authority(head, &authority)) {
		authority_note(out, authority, port);
		if (authority.start == target.start && !out->doubt)
			doubt_note(out, INQUIRY_MALFORMED);
		target.size -= (size_t)(authority.start - target.start) + authority.size;
		target.start = authority.start + authority.size;
	}
	while (http_field_next(&fields, &field))
		field_note(out, &field, port);
	if (!out->host[0])
		doubt_note(out, INQUIRY_MALFORMED);

	struct http_text query = target;
	struct http_text path = http_text_cut(&query, "?");
	if (!path.size || http_text_is(target, "*"))
		path = (struct http_text){ "/", 1 };
	memcpy(out->path, path.start, MIN(path.size, sizeof(out->path) - 1));
	query_read(out, query);
	return target;
}

/* A request on its way through the levels of a scope. */
struct trial {
	const struct egress_view *view;
	const struct inquiry *inquiry;
	/* It has a name only if that leads to its address. Otherwise a server might well take the
	 * request for any site of its own. */
	struct egress_target target;
	bool names_its_address;
	struct urlpath path;
};

static bool denial_applies(const struct trial *trial, const struct rule *rule)
{
	const struct zone_host *host = &trial->view->host;
	struct egress_target target = trial->target;
	const struct lease *lease = NULL;

	target.name = target.name ?: trial->names_its_address ? NULL : trial->inquiry->host;
	if (egress_rule_applies(rule, host, &target))
		return true;
	while (!trial->target.name && target.address &&
	       (lease = lease_next(&trial->view->leases, target.address, lease))) {
		target.name = lease->name;
		if (egress_rule_applies(rule, host, &target))
			return true;
	}
	return false;
}

static bool permit_applies(const struct trial *trial, const struct rule *rule)
{
	if (rule->methods && rule->kind != RULE_PUBLIC && !trial->target.name &&
	    !trial->names_its_address)
		return false;
	return egress_rule_applies(rule, &trial->view->host, &trial->target);
}

static struct verdict reading_check(const struct trial *trial, const struct egress_scope *level,
				    unsigned habits)
{
	const uint32_t methods = trial->inquiry->methods;
	uint32_t wanting = level->only_denies ? 0 : methods;
	struct verdict verdict = { 0 };
	char reading[URLPATH_SIZE];

	urlpath_read(&trial->path, habits, reading);
	for (size_t i = 0; i < level->rules.count; i++) {
		const struct rule *rule = &level->rules.rules[i];
		uint32_t named = rule->methods ?: METHODS_ANY;

		if (rule->denies && named & methods && denial_applies(trial, rule) &&
		    (!rule->methods || urlpattern_catches(rule->path, habits, reading)))
			return (struct verdict){ VERDICT_DENIED, .rule = rule };
		if (!rule->denies && named & wanting && permit_applies(trial, rule) &&
		    (!rule->methods || urlpattern_matches(rule->path, habits, reading))) {
			wanting &= ~named;
			verdict.rule = verdict.rule ?: rule;
		}
	}
	return wanting ? (struct verdict){ .cause = VERDICT_NO_RULE } : verdict;
}

/* The most that it could take, whatever the verdict. */
static uint64_t work_of(const struct trial *trial, const struct egress_scope *scope)
{
	const size_t length = strlen(trial->path.bytes);
	uint64_t work = 0;

	for (const struct egress_scope *level = scope; level; level = level->parent) {
		for (size_t i = 0; i < level->rules.count; i++) {
			const struct rule *rule = &level->rules.rules[i];

			work += WORK_PER_RULE + urlpattern_cost(rule->path) * length;
			work += rule->denies && !trial->target.name ? LEASES_PER_ADDRESS : 0;
		}
	}
	return work << __builtin_popcount(trial->path.habits);
}

/* A denial is the better reason, since no further rule would help against it. */
static struct verdict levels_check(const struct trial *trial, const struct egress_scope *scope)
{
	struct verdict all = { scope ? VERDICT_ALLOWED : VERDICT_NO_RULE, .is_judged = true };

	for (const struct egress_scope *level = scope; level; level = level->parent) {
		unsigned habits = 0;

		do {
			struct verdict one = reading_check(trial, level, habits);

			one.narrowed = level->parent;
			if (one.cause == VERDICT_DENIED)
				return one;
			if (!verdict_allows(&one))
				all = one;
			else if (verdict_allows(&all) && !all.rule)
				all.rule = one.rule;
		} while ((habits = (habits - trial->path.habits) & trial->path.habits));
	}
	return all;
}

/* Whether the host is open at all, and whether request rules have a say there. */
static struct verdict host_check(const struct egress_scope *scope, const struct egress_view *view,
				 const struct egress_target *target, const char *host)
{
	if (target->name)
		return egress_check(scope, view, target);

	const struct ip_endpoint peer = { *target->address, target->port };
	struct verdict verdict = egress_check_sent_name(scope, view, &peer, host);

	verdict.is_judged = egress_needs_broker(scope, view, &peer, host);
	return verdict;
}

struct inquiry_verdict inquiry_refuse_doubt(const struct inquiry *inquiry)
{
	return (struct inquiry_verdict){ { .cause = VERDICT_NO_RULE },
					 doubts[MIN(inquiry->doubt, INQUIRY_DOUBT_COUNT - 1)] };
}

struct inquiry_verdict inquiry_check(const struct egress_scope *scope,
				     const struct egress_view *view,
				     const struct egress_target *peer,
				     const struct inquiry *inquiry)
{
	struct trial trial = { view, inquiry, .target = *peer };
	const char *fault = inquiry_refuse_doubt(inquiry).fault;
	struct ip_address literal;

	if (!peer->name) {
		trial.target.name = egress_name_at(view, peer->address, inquiry->host);
		trial.names_its_address =
			ip_parse(inquiry->host, &literal) == 0 && ip_equal(&literal, peer->address);
	}

	struct verdict verdict = host_check(scope, view, peer, inquiry->host);
	const struct verdict refusal = { VERDICT_NO_RULE, .is_judged = verdict.is_judged };

	if (fault && (inquiry->doubt <= INQUIRY_OTHER_HOST || verdict.is_judged))
		return (struct inquiry_verdict){ refusal, fault };
	if (verdict_allows(&verdict) && verdict.is_judged) {
		fault = urlpath_parse(inquiry->path, &trial.path);
		if (!fault && work_of(&trial, scope) > WORK_MAX)
			fault = "the path is too long to be judged by so many rules";
		if (fault)
			return (struct inquiry_verdict){ refusal, fault };
		verdict = levels_check(&trial, scope);
		verdict.is_judged = true;
	}
	if (verdict.cause == VERDICT_NO_RULE && !trial.target.name && !trial.names_its_address)
		return (struct inquiry_verdict){
			verdict, "the request names another host than the one that was looked up"
		};
	return (struct inquiry_verdict){ verdict, NULL };
}

bool inquiry_suggest(const struct zone_host *host, const struct ip_address *address, uint16_t port,
		     const struct inquiry *inquiry, struct rule *out)
{
	struct egress_target target = { IPPROTO_TCP, port, inquiry->host, address };
	struct ip_address literal;
	struct urlpath path;

	if (ip_parse(inquiry->host, &literal) == 0)
		target = (struct egress_target){ IPPROTO_TCP, port, NULL, &literal };
	if (inquiry->doubt || urlpath_parse(inquiry->path, &path) ||
	    !egress_suggest(host, &target, out))
		return false;
	out->methods = inquiry->methods & METHOD_OTHER ? METHODS_ANY : inquiry->methods;
	urlpattern_suggest(&path, out->path);
	return true;
}
