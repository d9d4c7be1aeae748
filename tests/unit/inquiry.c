/* Request rules and denials, without any network. */
#include "policy/inquiry.h"

#include "base/auto.h"
#include "base/buffer.h"
#include "policy/ruleset.h"
#include "unit.h"

static const struct ip_endpoint server = { IPV4_ADDRESS(192, 0, 2, 1), PORT_HTTPS };
static const struct egress_target peer = { IPPROTO_TCP, PORT_HTTPS, NULL, &server.address };
static struct egress_view view;
static struct inquiry inquiry;

DEFINE_AUTO(struct egress_scope *, egress_scope_put)

static struct egress_scope *scope_of(struct egress_scope *parent, const char *rules)
{
	struct egress_scope *scope;
	struct strv list = { 0 };

	ck_assert_int_eq(strv_add_split(&list, rules, '|'), 0);
	ck_assert_msg(egress_scope_new(parent, &list, &scope) == 0, "%s", rules);
	strv_fini(&list);
	return scope;
}

static void look_up(const char *name)
{
	ck_assert_int_eq(lease_add(&view.leases, name, &server.address), 0);
}

/* `line` lacks its version, and may have fields after a newline. */
static bool passes_in(const struct egress_scope *scope, const char *host, const char *line)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	int length = (int)strcspn(line, "\n");
	struct http_head head;

	buffer_printf(&text, "%.*s HTTP/1.1%s\n\n", length, line, line + length);
	ck_assert_msg(http_request_parse(text.data, text.size, &head), "%s", line);
	inquiry_read(&head, host, server.port, &inquiry);
	return inquiry_check(scope, &view, &peer, &inquiry).verdict.cause == VERDICT_ALLOWED;
}

static bool passes(const char *rules, const char *line)
{
	AUTO(egress_scope_put) struct egress_scope *scope = scope_of(NULL, rules);

	look_up("a.test");
	return passes_in(scope, "a.test", line);
}

UNIT_TEST(a_pattern_matches_by_segments)
{
	static const struct {
		const char *rules, *line;
		bool passes;
	} cases[] = {
		{ "GET a.test/org/**", "GET /org", true },
		{ "GET a.test/org/**", "get /%6frg/a/../b//c;d%2Fe", false },
		{ "GET a.test/org/**", "get /%6frg/b//c;d%2Fe?/../..", true },
		{ "GET a.test/org/**", "GET /org/a/../b", true },
		{ "GET a.test/org/**", "GET https://a.test:443/org/", true },
		{ "GET a.test/org/**", "GET /organ", false },
		{ "GET a.test/org/**", "GET /Org/a", false },
		{ "GET a.test/org/**", "GET /x/../org/a", false },
		{ "GET a.test/org/**", "HEAD /org/a", false },
		{ "GET a.test/*/x*.tgz", "GET /a/x.tgz.tgz", true },
		{ "GET a.test/*/x*.tgz", "GET /a/b/x.tgz", false },
		{ "GET a.test/*/x*.tgz", "GET /a/x;.tgz", false },
		{ "GET a.test/*", "GET /a%2Fb", false },
		{ "GET a.test/p/a%2Fb/**", "GET /p/a%2fb/c", true },
		{ "GET a.test/**/a/b", "GET /a/a/b/a/b", true },
		{ "GET a.test/a%2A", "GET /ab", false },
		{ "* a.test", "BREW /", true },
		{ "* a.test", "CONNECT a.test:443", false },
		{ "POST a.test|DELETE a.test", "POST /\nX-HTTP-Method: delete", true },
		{ "POST a.test", "POST /?method=DELETE", true },
		{ "a.test|!DELETE a.test", "POST /", true },
		{ "a.test|!DELETE a.test", "delete /", false },
		{ "a.test|!DELETE b.test", "GET /%00\nX-Host: b", true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(passes(cases[i].rules, cases[i].line) == cases[i].passes, "%s: %s",
			      cases[i].rules, cases[i].line);
}

UNIT_TEST(an_override_or_another_host_gains_nothing)
{
	static const char *const lines[] = {
		"POST /a\nX-HTTP-Method-Override: DELETE",
		"POST /a\nx_http_method: delete",
		"POST /a\nX-Method-Override: POST, DELETE",
		"POST /a?b=c&_method=DELETE",
		"POST /a?%5Fmethod=%44ELETE",
		"POST /a?b;.method=delete",
		"POST /a\nX-Original-URL: /b",
		"POST /a\nHost: b.test",
		"POST /a\nHost: a.test\nHost: b.test",
		"POST /a\nHost: a.test:81",
		"POST https://b.test/a\nHost: a.test",
		"POST https://a.test@b.test/a",
		"POST a.test",
		"POST /a\nX-Forwarded-Host: b.test",
		"POST /a\nContent_Length: 1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		ck_assert_msg(!passes("POST a.test/a|b.test", lines[i]) &&
				      !passes("public|!DELETE a.test", lines[i]),
			      "%s", lines[i]);
}

UNIT_TEST(a_suggested_rule_lets_the_request_through)
{
	static const char *const lines[] = {
		"GET /",	   "PUT /@a%2fb",     "GET /a//b",
		"GET /a/./b/../c", "GET /*/%2520,'",  "GET //a/b",
		"BREW /a;b/c.",	   "GET /x@10.0.0.1", "POST /a?_method=PUT"
	};
	char text[RULE_TEXT_SIZE];
	struct rule rule;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		ck_assert(!passes("LINK a.test", lines[i]));
		ck_assert(
			inquiry_suggest(&view.host, &server.address, server.port, &inquiry, &rule));
		ck_assert_msg(passes(rule_format(&rule, text), lines[i]), "%s: %s", lines[i], text);
	}
	ck_assert_str_eq(text, "POST,PUT a.test/a");
}

UNIT_TEST(another_name_is_no_cover_for_a_judged_address)
{
	AUTO(egress_scope_put) struct egress_scope *open = scope_of(NULL, "public|!POST a.test");
	AUTO(egress_scope_put)
	struct egress_scope *two = scope_of(NULL, "GET a.test|POST b.test|c.test");

	ck_assert(egress_needs_broker(open, &view, &server, "a.test"));
	ck_assert(!egress_needs_broker(open, &view, &server, "b.test"));
	look_up("a.test");
	ck_assert(egress_needs_broker(open, &view, &server, "b.test"));
	ck_assert(!passes_in(open, "b.test", "POST /") && !passes_in(open, "192.0.2.1", "POST /"));
	ck_assert(passes_in(open, "b.test", "GET /"));
	ck_assert(!passes_in(two, "b.test", "POST /") && !passes_in(two, "c.test", "POST /"));
	ck_assert(egress_needs_broker(two, &view, &server, "c.test"));
	look_up("c.test");
	ck_assert(!egress_needs_broker(two, &view, &server, "c.test"));
}

UNIT_TEST(a_check_that_would_take_long_is_a_refusal)
{
	AUTO(buffer_fini) struct buffer rules = { 0 };
	AUTO(buffer_fini) struct buffer line = { 0 };

	buffer_add_text(&rules, "a.test");
	for (int i = 1; i <= 100; i++)
		buffer_printf(&rules, "|!GET a.test/*%0200d", i);
	buffer_printf(&line, "GET /%04000d", 0);
	ck_assert(passes(rules.data, "GET /000") && !passes(rules.data, line.data));
	ck_assert(passes("GET a.test/*0", line.data));
}

UNIT_TEST(an_exec_only_narrows)
{
	AUTO(egress_scope_put) struct egress_scope *own = scope_of(NULL, "GET,POST a.test");
	AUTO(egress_scope_put) struct egress_scope *denying = scope_of(own, "!POST a.test/x");
	AUTO(egress_scope_put) struct egress_scope *allowing = scope_of(own, "GET,PUT a.test");

	look_up("a.test");
	ck_assert(passes_in(denying, "a.test", "POST /y") &&
		  !passes_in(denying, "a.test", "POST /x"));
	ck_assert(!passes_in(denying, "a.test", "PUT /y") &&
		  !passes_in(allowing, "a.test", "PUT /"));
	ck_assert(passes_in(allowing, "a.test", "GET /") &&
		  !passes_in(allowing, "a.test", "POST /"));
}

static enum verdict_cause cause_of(const char *rules, const struct egress_target *target)
{
	AUTO(egress_scope_put) struct egress_scope *scope = scope_of(NULL, rules);

	return egress_check(scope, &view, target).cause;
}

UNIT_TEST(a_denial_beats_every_rule)
{
	const struct egress_target lookup = { .name = "a.test" };
	const struct egress_target datagram = { IPPROTO_UDP, PORT_HTTPS, NULL, &server.address };
	struct ip_address translated;

	ck_assert_int_eq(cause_of("a.test|!*.test", &lookup), VERDICT_DENIED);
	ck_assert_int_eq(cause_of("a.test|!a.test:443|!GET a.test", &lookup), VERDICT_ALLOWED);
	ck_assert_int_eq(cause_of("!b.test", &lookup), VERDICT_NO_RULE);
	ck_assert_int_eq(cause_of("udp://public|!192.0.2.0/24", &datagram), VERDICT_DENIED);
	ck_assert_int_eq(cause_of("udp://public|!tcp://192.0.2.1", &datagram), VERDICT_ALLOWED);
	ck_assert_int_eq(ip_parse("64:ff9b::192.0.2.1", &translated), 0);
	ck_assert_int_eq(cause_of("public|!192.0.2.1",
				  &(struct egress_target){ IPPROTO_TCP, 1, NULL, &translated }),
			 VERDICT_DENIED);
	ck_assert_int_eq(cause_of("public|!a.test:443", &peer), VERDICT_ALLOWED);
	look_up("a.test");
	ck_assert_int_eq(cause_of("public|!a.test:443", &peer), VERDICT_DENIED);
	look_up("b.test");
	ck_assert_int_eq(cause_of("public|!a.test:443", &peer), VERDICT_ALLOWED);

	AUTO(egress_scope_put)
	struct egress_scope *scope = scope_of(NULL, "public|!a.test|!c.test");
	ck_assert_int_eq(egress_check_sent_name(scope, &view, &server, "c.test").cause,
			 VERDICT_DENIED);
	ck_assert_int_eq(egress_check_sent_name(scope, &view, &server, "b.test").cause,
			 VERDICT_ALLOWED);
}

UNIT_TEST(a_list_is_split_between_rules_and_not_between_methods)
{
	struct strv rules = { 0 };

	ck_assert_int_eq(rules_split("db, GET, HEAD a.test/x,* b.test,,c.test", &rules), 0);
	ck_assert_uint_eq(rules.count, 4);
	ck_assert_str_eq(rules.items[1], "GET, HEAD a.test/x");
	strv_fini(&rules);
}

UNIT_TEST(a_rule_set_can_be_moved_to_another_place)
{
	static const char *const names[] = { "@apt", "@cargo", "@git", "@go", "@npm", "@pip" };
	struct error error = { 0 };
	struct strv rules = { 0 };

	ck_assert_int_eq(ruleset_expand("@git=a.corp:81/org/@10.0.0.0/8", false, &rules, &error),
			 0);
	ck_assert_uint_eq(rules.count, 2);
	ck_assert_str_eq(rules.items[1], "POST a.corp:81/org/**/git-upload-pack@10.0.0.0/8");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ck_assert_msg(ruleset_expand(names[i], false, &rules, &error) == 0, "%s",
			      error.text);
	ck_assert_int_eq(ruleset_expand("@gem", false, &rules, &error), -EINVAL);
	ck_assert_ptr_nonnull(strstr(error.text, "@npm @pip"));
	strv_fini(&rules);
}
