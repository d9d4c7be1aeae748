#include "policy/scope.h"

#include <errno.h>
#include <stdlib.h>

int egress_scope_replace(struct egress_scope *scope, const struct strv *allow)
{
	struct rule_list rules = { 0 };
	struct rule_problem problem;

	for (size_t i = 0; i < allow->count; i++) {
		int result = rule_list_parse(&rules, allow->items[i], &problem);

		if (result < 0) {
			rule_list_fini(&rules);
			return result;
		}
	}
	rule_list_fini(&scope->rules);
	scope->rules = rules;
	scope->only_denies = scope->parent && rules.count;
	for (size_t i = 0; i < rules.count; i++)
		scope->only_denies &= rules.rules[i].denies;
	return 0;
}

int egress_scope_new(struct egress_scope *parent, const struct strv *allow,
		     struct egress_scope **out)
{
	struct egress_scope *scope = calloc(1, sizeof(*scope));

	if (!scope)
		return -ENOMEM;
	scope->references = 1;
	scope->parent = egress_scope_get(parent);

	int result = egress_scope_replace(scope, allow);
	if (result < 0) {
		egress_scope_put(scope);
		return result;
	}
	*out = scope;
	return 0;
}

struct egress_scope *egress_scope_get(struct egress_scope *scope)
{
	if (scope)
		scope->references++;
	return scope;
}

void egress_scope_put(struct egress_scope *scope)
{
	while (scope && --scope->references == 0) {
		struct egress_scope *parent = scope->parent;

		rule_list_fini(&scope->rules);
		free(scope);
		scope = parent;
	}
}
