/* A list of rules: bounded, and with each rule once. */
#include "policy/rule.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool rule_equal(const struct rule *a, const struct rule *b)
{
	return a->kind == b->kind && a->protocol == b->protocol && a->port == b->port &&
	       a->has_range == b->has_range && a->range.prefix == b->range.prefix &&
	       ip_equal(&a->range.base, &b->range.base) && strcmp(a->name, b->name) == 0 &&
	       a->denies == b->denies && a->methods == b->methods && strcmp(a->path, b->path) == 0;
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
	int result = rule_decode(text, &rule, problem);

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
