/* --user USER[:GROUP], by name or by number. */
#pragma once

#include "oci/config.h"

/* Looks names up in the /etc of `root`, which is not trusted, and sets the process's ids. */
int user_apply(const char *text, const char *root, struct oci_process *process,
	       struct error *error);
