#include "policy/rule.h"

#include <errno.h>

#include "base/macro.h"
#include "policy/network.h"
#include "policy/zone.h"
#include "unit.h"

static struct rule_problem problem;

UNIT_TEST(rules_are_read_in_any_spelling_and_written_in_one)
{
	static const char *const cases[][2] = {
		{ "  API.Example.org. ", "api.example.org" },
		{ "api.example.org.:8443", "api.example.org:8443" },
		{ "TCP://*.Example.org:1", "*.example.org:1" },
		{ " head, get  Code.org./Org/** ", "GET,HEAD code.org/Org/**" },
		{ "* a.org", "* a.org/**" },
		{ "PUT https://a.org/%61%2fb/*.x%2A.", "PUT a.org:443/a%2Fb/*.x%2A." },
		{ "GET a.org/@scope/x@1.2.3", "GET a.org/@scope/x%401.2.3" },
		{ "GET a.corp@10.0.0.0/8/x", "GET a.corp/x@10.0.0.0/8" },
		{ "GET a.corp:81/x@10.0.0.0/8", "GET a.corp:81/x@10.0.0.0/8" },
		{ "GET 10.0.0.1/%38", "GET 10.0.0.1/%38" },
		{ "GET [2001:db8::1]:81/8", "GET [2001:db8::1]:81/8" },
		{ "db.corp:5432@10.0.0.0/8", "db.corp:5432@10.0.0.0/8" },
		{ "db.corp@[fd00::]/8", "db.corp@fd00::/8" },
		{ "10.1.2.3/32:65535", "10.1.2.3:65535" },
		{ "192.0.2.0/24:443", "192.0.2.0/24:443" },
		{ "::ffff:192.0.2.0/120", "192.0.2.0/24" },
		{ "2001:DB8::1", "2001:db8::1" },
		{ "[2001:db8::1]:443", "[2001:db8::1]:443" },
		{ "[2001:db8::/32]:443", "[2001:db8::]/32:443" },
		{ "udp://10.1.2.3:123", "udp://10.1.2.3:123" },
		{ "icmp://example.org", "icmp://example.org" },
		{ "Host.Internal:8080", "host.internal:8080" },
		{ "PUBLIC", "public" },
		{ "https://API.example.org/", "api.example.org:443" },
		{ " HTTP://example.org ", "example.org:80" },
		{ "https://*.example.org:8443/\n", "*.example.org:8443" },
		{ "wss://[2001:db8::1]/", "[2001:db8::1]:443" },
		{ "http://host.internal:8080/", "host.internal:8080" },
		{ "1password.com", "1password.com" },
	};
	char text[RULE_TEXT_SIZE];
	struct rule rule;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_msg(rule_parse(cases[i][0], &rule, &problem) == 0, "%s", problem.text);
		ck_assert_str_eq(rule_format(&rule, text), cases[i][1]);
	}
}

UNIT_TEST(a_malformed_rule_is_refused_with_its_column_and_an_example)
{
	static const char *const cases[][2] = {
		{ " ", "column 1: the rule is empty" },
		{ "ftp://example.org", "column 1: the protocol must be" },
		{ "https://example.org/v1",
		  "(for example, example.org:443, or '* example.org:443/v1/**')" },
		{ "http://example.org:81?a", "takes no path unless it starts with methods" },
		{ "https://10.0.0.0/8", "column 17: a rule opens a whole host" },
		{ "https://me@10.0.0.1", "column 11: a URL takes no user" },
		{ "https://public/", "is not a host" },
		{ "https:///", "column 9: the URL has no host" },
		{ "http://169.254.169.254/", "metadata" },
		{ "example.org/path", "column 12: a rule opens a whole host" },
		{ "a.org, b.org", "column 6: give each host or port a rule" },
		{ "a.org:80,443", "column 9: give each host or port a rule" },
		{ "b\303\274cher.example", "column 2: a host name must be in its ASCII form" },
		{ "example.org:0", "column 13: the port" },
		{ "example.org:65536", "column 13: the port" },
		{ "example.org:", "column 13: the port" },
		{ "a..org", "column 3: not a host name" },
		{ "a.org..", "column 7: not a host name" },
		{ "a b.org", "column 1: not an HTTP method" },
		{ "a.b c.org", "column 4: not a host name" },
		{ "GET,DELTE a.org/x", "column 5: not an HTTP method" },
		{ "GET /x", "column 5: a host must follow" },
		{ "GET a.org/x**", "column 12: \"**\" must be a whole segment" },
		{ "GET a.org/a/../b", "column 15: a path cannot have" },
		{ "GET a.org//b", "column 11: a path cannot have" },
		{ "GET a.org/a?b=c", "column 12: a rule does not look at the query" },
		{ "GET a.org/a,b.org", "column 12: give each path" },
		{ "GET a.org/100%", "column 14: write" },
		{ "GET a.org/%00", "column 11: a path cannot hold" },
		{ "GET a.org:x/", "column 11: the port" },
		{ "GET udp://a.org", "column 5: a request rule is for http" },
		{ "GET 10.0.0.0/8", "column 13: a request rule is for one address" },
		{ "!a.org", "column 1: not a host name" },
		{ "a.*.org", "column 3: \"*\"" },
		{ "*", "column 1: \"*\"" },
		{ "10.1.2", "column 1: not an IP address" },
		{ "10.1.2.256", "column 1: not an IP address" },
		{ "010.1.2.3", "column 1: not an IP address" },
		{ "10.0.0.0/33", "column 10: the prefix" },
		{ "10.0.0.1/8", "bits set past" },
		{ "[2001:db8::1", "not an IP address" },
		{ "icmp://10.1.2.3:7", "column 16: ICMP has no ports" },
		{ "host.internal", "needs a TCP or UDP port" },
		{ "10.1.2.3@10.0.0.0/8", "column 9: only a name" },
		{ "db.corp@corp", "column 9: not an IP address" },
		{ "169.254.169.254:80", "metadata" },
		{ "[::ffff:169.254.169.254]", "metadata" },
		{ "a.corp@169.254.169.254/32", "metadata" },
		{ "metadata.google.internal", "metadata" },
	};
	struct rule rule;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_msg(rule_parse(cases[i][0], &rule, &problem) == -EINVAL, "%s",
			      cases[i][0]);
		ck_assert_msg(strstr(problem.text, cases[i][1]), "%s", problem.text);
		ck_assert_ptr_nonnull(strstr(problem.text, "for example"));
	}
}

UNIT_TEST(a_ceiling_covers_only_what_it_permits)
{
	static const struct {
		const char *ceiling, *asked;
		bool covered;
	} cases[] = {
		{ "*.a.org", "x.a.org:443", true },
		{ "*.a.org", "PUT x.a.org/b", true },
		{ "* a.org", "a.org", false },
		{ "GET a.org/b/**", "GET a.org/b/*/c/**", true },
		{ "GET a.org/b/*", "GET a.org/b/c*", true },
		{ "GET a.org/b/*", "GET a.org/b/**", false },
		{ "GET a.org/b/c*", "GET a.org/b/*", false },
		{ "GET a.org/b", "* a.org/b", false },
		{ "GET public", "GET public:22", false },
		{ "*.a.org", "*.x.a.org", true },
		{ "*.a.org", "a.org", false },
		{ "*.a.org", "x.a.org:22", false },
		{ "*.a.org", "x.a.org@10.0.0.0/8", false },
		{ "a.org:443", "a.org", false },
		{ "a.org", "*.a.org", false },
		{ "a.org", "udp://a.org", false },
		{ "a.org", "public", false },
		{ "a.org@10.0.0.0/8", "a.org@10.1.0.0/16", true },
		{ "a.org@10.0.0.0/8", "10.1.0.0/16:80", false },
		{ "10.0.0.0/8", "10.1.2.3:22", true },
		{ "10.0.0.0/8:22", "10.1.2.3", false },
		{ "0.0.0.0/0", "10.1.2.3", false },
		{ "public", "*.org:22", true },
		{ "public", "192.0.2.0/24", true },
		{ "public", "10.1.2.3", false },
		{ "public", "a.org@10.0.0.0/8", false },
		{ "public", "host.internal:80", false },
		{ "*.internal", "host.internal:80", false },
		{ "public", "203.0.113.9", false },
		{ "public", "a.org@203.0.113.9", false },
		{ "203.0.113.0/24", "203.0.113.9", false },
		{ "203.0.113.9", "203.0.113.9:22", true },
	};
	const struct zone_host host = { &(struct ip_address)IPV4_ADDRESS(203, 0, 113, 9), 1 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rule_list ceiling = { 0 };
		struct rule asked;

		ck_assert_int_eq(rule_list_parse(&ceiling, cases[i].ceiling, &problem), 0);
		ck_assert_int_eq(rule_parse(cases[i].asked, &asked, &problem), 0);
		ck_assert_msg(rule_list_covers_on(&ceiling, &host, &asked) == cases[i].covered,
			      "%s over %s", cases[i].ceiling, cases[i].asked);
		rule_list_fini(&ceiling);
	}
}

UNIT_TEST(a_published_port_is_on_the_loopback_unless_told)
{
	char text[IP_TEXT_SIZE];
	struct publish publish;

	ck_assert_int_eq(publish_parse("8080:80", &publish, &problem), 0);
	ck_assert_str_eq(ip_endpoint_format(&publish.host, text), "127.0.0.1:8080");
	ck_assert_int_eq(publish.guest_port, 80);
	ck_assert_int_eq(publish_parse("[::]:1:2", &publish, &problem), 0);
	ck_assert_str_eq(ip_endpoint_format(&publish.host, text), "[::]:1");
	ck_assert(!publish.any_port);
	ck_assert_int_eq(publish_parse("[::1]:0:2", &publish, &problem), 0);
	ck_assert_str_eq(ip_endpoint_format(&publish.host, text), "[::1]:0");
	ck_assert(publish.any_port);
	ck_assert_int_eq(publish_parse("80:0", &publish, &problem), -EINVAL);
	ck_assert_int_eq(publish_parse(":80:80", &publish, &problem), -EINVAL);
	ck_assert_int_eq(publish_parse("80", &publish, &problem), -EINVAL);
	ck_assert_int_eq(publish_parse("127.0.0.1:80", &publish, &problem), -EINVAL);
}

UNIT_TEST(a_mistaken_secret_is_not_quoted)
{
	static struct secret secret;

	ck_assert_int_eq(secret_parse("TOKEN=/a@b/t@API.example.org", &secret, &problem), 0);
	ck_assert_str_eq(secret.path, "/a@b/t");
	ck_assert_str_eq(secret.host, "api.example.org");
	ck_assert_int_eq(secret.port, 443);
	ck_assert_int_eq(secret_parse("TOKEN=hunter2", &secret, &problem), -EINVAL);
	ck_assert_ptr_null(strstr(problem.text, "hunter2"));
	ck_assert_int_eq(secret_parse("TOKEN=t@a.*.org", &secret, &problem), -EINVAL);
}
