/*
 * Egress rules: their text, and what one rule says.
 *
 *	rule    = [ "tcp://" | "udp://" | "icmp://" ] target [ ":" port ] [ "@" range ]
 *		| methods " " target [ ":" port ] [ path ] [ "@" range ]
 *	target  = name | "*." name | range | "host.internal" | "public"
 *	methods = "*" | method { "," method }
 *
 * The second form is a *request rule*. Either may be a *denial*, which beats every other rule.
 *People give denials in a list of their own. Between Picket's processes both kinds share one list,
 *in which a denial is *encoded* with RULE_DENIAL_MARK in front.
 *
 * A rule is a plain value without pointers, so it can be copied into a message as it stands.
 * policy/egress.h turns a list of them into verdicts.
 */
#pragma once

#include "base/strv.h"
#include "policy/address.h"
#include "policy/hostname.h"
#include "policy/method.h"
#include "policy/urlpath.h"

#define RULE_DENIAL_MARK "!"

struct zone_host;

enum {
	RULE_TEXT_SIZE =
		METHODS_TEXT_SIZE + HOSTNAME_SIZE + URLPATTERN_TEXT_SIZE + IP_TEXT_SIZE + 32,
	RULE_PROBLEM_SIZE = 512,
	RULE_LIST_MAX = 4096,
};

enum rule_kind {
	RULE_NAME, /* api.example.org */
	RULE_WILDCARD, /* *.example.org; `name` holds example.org */
	RULE_RANGE, /* 192.0.2.0/24 */
	RULE_HOST, /* host.internal:8080 */
	RULE_PUBLIC,
};

struct rule {
	uint8_t kind;
	/* IPPROTO_TCP, IPPROTO_UDP or IPPROTO_ICMP (for ICMPv6 too). 0 in a denial that names none.
	 */
	uint8_t protocol;
	uint16_t port; /* 0 when the rule names none */
	bool denies;
	bool has_range;
	struct ip_range range; /* the target of RULE_RANGE, or what follows "@" */
	char name[HOSTNAME_SIZE];
	uint32_t methods; /* 0 unless it is a request rule */
	char path[URLPATTERN_SIZE];
};

/* Starts out zeroed. */
struct rule_list {
	struct rule *rules;
	size_t count;
};

/* One line for the user: the text, the column, the cause and a right example. */
struct rule_problem {
	char text[RULE_PROBLEM_SIZE];
};

/* Ignores case, a trailing dot and surrounding spaces. Returns 0, or -EINVAL and a problem. */
int rule_parse(const char *text, struct rule *out, struct rule_problem *problem);
int rule_parse_denial(const char *text, struct rule *out, struct rule_problem *problem);
int rule_decode(const char *text, struct rule *out, struct rule_problem *problem);

/* Both write the shortest text that parses, or decodes, to `rule`, and return `text`. */
char *rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE]);
char *rule_encode(const struct rule *rule, char text[RULE_TEXT_SIZE]);

/* The quotation mark that a shell needs around this rule, or "". */
const char *rule_quote(const char *text);

/* Appends the rules that `text` has between commas. Those between methods divide nothing. */
int rules_split(const char *text, struct strv *rules);

/* Appends both lists, encoded. Returns 0 or -ENOMEM. */
int rules_encode(const struct strv *allow, const struct strv *deny, struct strv *encoded);

/* Whether any of these encoded rules is a request rule. */
bool rules_judge_requests(const struct strv *encoded);

/* Whether the rule speaks of this normalized name, or of this port. */
bool rule_matches_name(const struct rule *rule, const char *name);
bool rule_matches_port(const struct rule *rule, uint16_t port);

/* Appends a copy, unless it is there already. Returns 0, -ENOMEM or -E2BIG. */
int rule_list_add(struct rule_list *list, const struct rule *rule);
/* rule_decode() and rule_list_add(). Every failure fills `problem`. */
int rule_list_parse(struct rule_list *list, const char *text, struct rule_problem *problem);
/* Whether `list` permits all that `rule` does, were it not for denials: the test for `grantable`.
 */
bool rule_list_covers_on(const struct rule_list *list, const struct zone_host *host,
			 const struct rule *rule);
/* The same on this host, whose own addresses a wide range does not cover. Not for the sentry. */
bool rule_list_covers(const struct rule_list *list, const struct rule *rule);
void rule_list_fini(struct rule_list *list);
