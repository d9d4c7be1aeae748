/* Enough of TOML to see what an engine's configuration sets. It does not validate. */
#pragma once

#include "base/strv.h"

/* Appends TABLE.KEY=VALUE for each setting, and for each element of an array. Quotes and comments
 * are dropped, so a dot in a quoted name looks like any other. Returns 0 or -ENOMEM. */
int toml_flatten(const char *text, struct strv *settings);
