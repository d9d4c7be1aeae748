/*
 * Named sets of rules. "@npm" stands for those of contrib/rules/npm.json.
 * "@npm=HOST[:PORT][/PATH]", with "@RANGE" at its end if need be, stands for the same requests to
 * another place.
 *
 * The files are built in, so a name means the same wherever the program is, and opens no file.
 */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Appends the rules of a set that are not there yet, or else `text` itself. Checks each as
 * a denial if `denies`. */
int ruleset_expand(const char *text, bool denies, struct strv *rules, struct error *error);
