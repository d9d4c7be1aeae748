/* The host paths among a sandbox's settings, made fit for processes that work in another folder. */
#pragma once

#include "policy/settings.h"

/* Expands "~", and takes what is relative from the folder of the file `beside`, or if that is NULL
 * from the working one. */
int settings_anchor_paths(struct settings *settings, const char *beside, struct error *error);

/* The same "~" for --policy itself. */
int settings_expand_policy_path(struct settings *settings, struct error *error);
