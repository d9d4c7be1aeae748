#pragma once

#include "base/error.h"

/* Stores a copy of `path`, for the caller to free, with a leading ~ or ~USER replaced as a shell
 * would have. Shells leave it alone in quotes and after `--flag=`. */
int tilde_expand(const char *path, char **expanded, struct error *error);
