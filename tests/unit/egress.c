#include "policy/egress.h"

#include <stdio.h>

#include "unit.h"

#define OWN_ADDRESS "203.0.113.9"

static struct egress_view view;

static struct ip_address address_of(const char *text)
{
	struct ip_address address;

	ck_assert_msg(ip_parse(text, &address) == 0, "%s", text);
	return address;
}

static struct egress_scope *scope_of(struct egress_scope *parent, const char *rules)
{
	struct egress_scope *scope;
	struct strv list = { 0 };

	ck_assert_int_eq(strv_add_split(&list, rules, ','), 0);
	ck_assert_msg(egress_scope_new(parent, &list, &scope) == 0, "%s", rules);
	strv_fini(&list);
	return scope;
}

static void lease(const char *name, const char *address)
{
	struct ip_address parsed = address_of(address);

	ck_assert_int_eq(lease_add(&view.leases, name, &parsed), 0);
}

static struct verdict check(const struct egress_scope *scope, int protocol, const char *address,
			    uint16_t port)
{
	struct ip_address parsed = address_of(address);

	return egress_check(scope, &view, &(struct egress_target){ protocol, port, NULL, &parsed });
}

enum {
	TCP = IPPROTO_TCP,
	UDP = IPPROTO_UDP,
	ICMP = IPPROTO_ICMP,
	YES = VERDICT_ALLOWED,
	NO = VERDICT_NO_RULE,
	INTERNAL = VERDICT_INTERNAL,
	METADATA = VERDICT_METADATA,
};

/* A guest that looked up `name`, if any, and got `address`, now connects there. */
static const struct {
	const char *rules, *name, *address;
	int protocol, port, cause;
} cases[] = {
	{ "", NULL, "192.0.2.1", TCP, 80, NO },
	{ "api.example.org", "api.example.org", "192.0.2.1", TCP, 80, YES },
	{ "api.example.org", "api.example.org", "2001:db8::1", TCP, 443, YES },
	{ "api.example.org", "api.example.org", "192.0.2.1", TCP, 22, NO },
	{ "api.example.org", "api.example.org", "192.0.2.1", UDP, 443, NO },
	{ "api.example.org", NULL, "192.0.2.1", TCP, 443, NO },
	{ "api.example.org", "x.api.example.org", "192.0.2.1", TCP, 443, NO },
	{ "api.example.org", "api.example.org", "10.0.0.1", TCP, 443, INTERNAL },
	{ "api.example.org", "api.example.org", OWN_ADDRESS, TCP, 443, INTERNAL },
	{ " API.Example.ORG. ", "api.example.org", "192.0.2.1", TCP, 443, YES },
	{ "*.example.org:8443", "a.b.example.org", "192.0.2.1", TCP, 8443, YES },
	{ "*.example.org:8443", "a.example.org", "192.0.2.1", TCP, 443, NO },
	{ "*.example.org:8443", "example.org", "192.0.2.1", TCP, 8443, NO },
	{ "*.example.org:8443", "badexample.org", "192.0.2.1", TCP, 8443, NO },
	{ "db.corp:5432@10.0.0.0/8", "db.corp", "10.9.8.7", TCP, 5432, YES },
	{ "db.corp:5432@10.0.0.0/8", "db.corp", "192.0.2.1", TCP, 5432, YES },
	{ "db.corp:5432@10.0.0.0/8", "db.corp", "192.168.0.1", TCP, 5432, INTERNAL },
	{ "db.corp:5432@10.0.0.0/8", NULL, "10.9.8.7", TCP, 5432, INTERNAL },
	{ "db.corp:5432@0.0.0.0/0", "db.corp", "10.9.8.7", TCP, 5432, INTERNAL },
	{ "10.1.2.3:5432", NULL, "10.1.2.3", TCP, 5432, YES },
	{ "10.1.2.3:5432", NULL, "::ffff:10.1.2.3", TCP, 5432, YES },
	{ "10.1.2.3:5432", NULL, "10.1.2.3", TCP, 5433, INTERNAL },
	{ "192.0.2.0/24", NULL, "192.0.2.200", TCP, 22, YES },
	{ "192.0.2.0/24", NULL, "192.0.3.0", TCP, 22, NO },
	{ "192.0.2.0/24", NULL, "192.0.2.1", UDP, 22, NO },
	{ "[2001:db8::1]:443", NULL, "2001:db8::1", TCP, 443, YES },
	{ "[2001:db8::1]:443", NULL, "2001:db8::2", TCP, 443, NO },
	{ "udp://10.1.2.3:123", NULL, "10.1.2.3", UDP, 123, YES },
	{ "udp://10.1.2.3:123", NULL, "10.1.2.3", TCP, 123, INTERNAL },
	{ "icmp://10.1.2.3", NULL, "10.1.2.3", ICMP, 0, YES },
	{ "10.1.2.3", NULL, "10.1.2.3", ICMP, 0, INTERNAL },
	{ "host.internal:8080", NULL, "192.0.0.254", TCP, 8080, YES },
	{ "host.internal:8080", NULL, "192.0.0.254", TCP, 8081, NO },
	{ "host.internal:8080", NULL, "127.0.0.1", TCP, 8080, INTERNAL },
	{ "public,192.0.0.0/24,*.internal@192.0.0.0/24", "a.internal", "192.0.0.254", TCP, 80, NO },
	{ "public", NULL, "192.0.2.1", TCP, 22, YES },
	{ "public", NULL, "2001:db8::1", TCP, 22, YES },
	{ "public", NULL, "64:ff9b::192.0.2.1", TCP, 22, YES },
	{ "public", NULL, "192.0.2.1", UDP, 22, NO },
	{ "0.0.0.0/0", NULL, "192.0.2.1", TCP, 22, YES },
	{ "0.0.0.0/0", NULL, "2001:db8::1", TCP, 22, NO },
	{ "::/0", NULL, "192.0.2.1", TCP, 22, NO },
	{ "203.0.113.0/24", NULL, OWN_ADDRESS, TCP, 22, INTERNAL },
	{ OWN_ADDRESS, NULL, OWN_ADDRESS, TCP, 22, YES },
	{ "8.0.0.0/6", NULL, "10.0.0.1", TCP, 22, INTERNAL },
	{ "169.254.0.0/16", NULL, "169.254.1.1", TCP, 80, YES },
	{ "169.254.0.0/16", NULL, "169.254.169.254", TCP, 80, METADATA },
	{ "a.corp@169.254.0.0/16", "a.corp", "169.254.169.254", TCP, 80, METADATA },
	{ "100.64.0.0/10", NULL, "100.100.100.200", TCP, 80, METADATA },
	{ "fd00::/8", NULL, "fd00:ec2::254", TCP, 80, METADATA },
	{ "public", NULL, "168.63.129.16", TCP, 80, METADATA },
	{ "64:ff9b::/96", NULL, "64:ff9b::169.254.169.254", TCP, 80, METADATA },
	{ "public", NULL, "2002:a9fe:a9fe::1", TCP, 80, METADATA },
};

UNIT_TEST(each_rule_form_permits_what_it_says_and_no_more)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct egress_scope *scope = scope_of(NULL, cases[i].rules);
		struct ip_address own = address_of(OWN_ADDRESS);

		ck_assert_int_eq(zone_host_add(&view.host, &own), 0);
		if (cases[i].name)
			lease(cases[i].name, cases[i].address);

		int cause = check(scope, cases[i].protocol, cases[i].address, cases[i].port).cause;
		ck_assert_msg(cause == cases[i].cause, "\"%s\" to %s:%d gave %d", cases[i].rules,
			      cases[i].address, cases[i].port, cause);
		egress_view_fini(&view);
		egress_scope_put(scope);
	}
}

UNIT_TEST(no_wide_rule_opens_an_internal_address)
{
	static const char *const internal[] = {
		"0.0.0.0",
		"10.255.0.1",
		"100.64.0.1",
		"127.0.0.53",
		"169.254.1.1",
		"172.31.255.255",
		"192.168.1.1",
		"224.0.0.1",
		"255.255.255.255",
		"::",
		"::1",
		"::10.0.0.1",
		"fd12::1",
		"fe80::1",
		"ff02::1",
		"::ffff:0:10.0.0.1",
		"2002:a00:1::1",
		"64:ff9b::10.0.0.1",
		"64:ff9b:1::808:808",
		"2001:0:1:2:3:4:f5ff:fffe",
	};
	struct egress_scope *scope = scope_of(NULL, "public,0.0.0.0/0,::/0,64:ff9b::/96,2002::/16");

	for (size_t i = 0; i < ARRAY_SIZE(internal); i++)
		ck_assert_msg(check(scope, TCP, internal[i], 80).cause == VERDICT_INTERNAL, "%s",
			      internal[i]);
	egress_scope_put(scope);
}

static bool sent_name_passes(const struct egress_scope *scope, const char *name)
{
	struct ip_endpoint peer = { address_of("192.0.2.1"), 443 };

	return egress_check_sent_name(scope, &view, &peer, name).cause == VERDICT_ALLOWED;
}

UNIT_TEST(only_a_flow_that_a_name_opened_has_its_names_checked)
{
	struct egress_scope *names = scope_of(NULL, "a.test,b.test,c.test:8443");
	struct egress_scope *both = scope_of(NULL, "a.test,192.0.2.1");

	lease("a.test", "192.0.2.1");
	ck_assert(check(names, TCP, "192.0.2.1", 443).by_name);
	ck_assert(!check(both, TCP, "192.0.2.1", 443).by_name);
	ck_assert(sent_name_passes(names, "b.test"));
	ck_assert(sent_name_passes(names, "192.0.2.1"));
	ck_assert(!sent_name_passes(names, "192.0.2.2"));
	ck_assert(!sent_name_passes(names, "c.test"));
	ck_assert(sent_name_passes(both, "c.test"));
	egress_scope_put(names);
	egress_scope_put(both);
}

UNIT_TEST(a_short_name_passes_only_where_the_search_list_led)
{
	struct egress_scope *wide = scope_of(NULL, "*.svc.test,*.cdn.test");
	struct egress_scope *narrow = scope_of(wide, "db.svc.test");

	ck_assert_int_eq(strv_add(&view.search, "svc.test"), 0);
	lease("web.svc.test", "192.0.2.1");
	lease("db.svc.test", "192.0.2.1");
	lease("elsewhere.svc.test", "192.0.2.2");
	lease("evil.example.cdn.test", "192.0.2.1");
	ck_assert(sent_name_passes(wide, "web"));
	ck_assert(sent_name_passes(narrow, "db"));
	ck_assert(!sent_name_passes(narrow, "web"));
	ck_assert(!sent_name_passes(wide, "we"));
	ck_assert(!sent_name_passes(wide, "web.svc"));
	ck_assert(!sent_name_passes(wide, "elsewhere"));
	ck_assert(!sent_name_passes(wide, "evil.example"));
	egress_scope_put(narrow);
	egress_scope_put(wide);
}

UNIT_TEST(a_narrowed_scope_never_widens)
{
	struct egress_scope *wide = scope_of(NULL, "a.test,192.0.2.2");
	struct egress_scope *narrow = scope_of(wide, "192.0.2.1,192.0.2.3");

	lease("a.test", "192.0.2.1");
	ck_assert(check(narrow, TCP, "192.0.2.1", 443).by_name);
	ck_assert(!sent_name_passes(narrow, "b.test"));
	ck_assert(check(narrow, TCP, "192.0.2.2", 443).narrowed);
	ck_assert_int_eq(check(narrow, TCP, "192.0.2.3", 443).cause, VERDICT_NO_RULE);
	ck_assert(!check(narrow, TCP, "192.0.2.3", 443).narrowed);
	ck_assert_int_eq(check(NULL, TCP, "192.0.2.2", 443).cause, VERDICT_NO_RULE);
	egress_scope_put(narrow);
	egress_scope_put(wide);
}

UNIT_TEST(leases_are_bounded_and_the_oldest_goes)
{
	struct egress_scope *scope = scope_of(NULL, "*.test");
	char text[IP_TEXT_SIZE];

	for (int i = 0; i <= LEASES_PER_ADDRESS; i++) {
		snprintf(text, sizeof(text), "n%d.test", i);
		lease(text, "192.0.2.1");
	}
	ck_assert_uint_eq(view.leases.by_address.count, LEASES_PER_ADDRESS);
	ck_assert_str_eq(check(scope, TCP, "192.0.2.1", 80).name, text);
	for (int i = 0; i < LEASES_MAX; i++) {
		snprintf(text, sizeof(text), "2001:db8::%x", i);
		lease("a.test", text);
	}
	ck_assert_uint_eq(view.leases.by_address.count, LEASES_MAX);
	ck_assert_int_eq(check(scope, TCP, "192.0.2.1", 80).cause, VERDICT_NO_RULE);
	ck_assert_int_eq(check(scope, TCP, "2001:db8::", 80).cause, VERDICT_ALLOWED);
	egress_scope_put(scope);
}

UNIT_TEST(the_suggested_rule_permits_what_was_refused)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct ip_address address = address_of(cases[i].address);
		struct egress_target target = { cases[i].protocol, cases[i].port, cases[i].name,
						&address };
		struct rule rule;
		struct egress_scope scope = { .rules = { &rule, 1 } };

		ck_assert_int_eq(egress_suggest(&view.host, &target, &rule),
				 cases[i].cause != METADATA);
		if (ip_equal(&address, &zone_host_alias))
			target.name = NULL;
		if (cases[i].cause != METADATA)
			ck_assert_int_eq(egress_check(&scope, &view, &target).cause,
					 VERDICT_ALLOWED);
	}
}

UNIT_TEST(a_guest_cannot_choose_a_name_that_is_suggested_as_a_wider_rule)
{
	struct rule rule;

	ck_assert(!egress_suggest(&view.host, &(struct egress_target){ .name = "public" }, &rule));
	ck_assert(
		!egress_suggest(&view.host, &(struct egress_target){ .name = "10.0.0.1" }, &rule));
}
