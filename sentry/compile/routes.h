/* The routes that the rows of the table of calls ask for. */
#pragma once

#include "platform/filter_rule.h"

struct filter_table routes_notified(void);

/* Prints the definition of `routes`. */
void routes_print(void);
