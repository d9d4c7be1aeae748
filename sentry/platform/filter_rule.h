/* Seccomp filters as tables. libseccomp turns them into BPF when Picket is built (compile/main.c),
 * so that no sandbox spends its start-up on it. */
#pragma once

#include "base/macro.h"

#include <linux/filter.h>
#include <seccomp.h>

struct filter_rule {
	int number;
	struct scmp_arg_cmp when[3]; /* all of these; the list ends at one with no operator */
};

struct filter_table {
	const struct filter_rule *rules;
	size_t count;
};

#define FILTER_TABLE(rules)              \
	{                                \
		rules, ARRAY_SIZE(rules) \
	}

static inline bool filter_table_has(const struct filter_table *table, int number)
{
	for (size_t i = 0; i < table->count; i++)
		if (table->rules[i].number == number)
			return true;
	return false;
}
