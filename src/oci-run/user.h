/* --user USER[:GROUP], by name or by number. */
#pragma once

#include "oci/config.h"

/* Looks names up in the /etc of `root`, which is not trusted, and sets the process's ids. */
int user_apply(const char *text, const char *root, struct oci_process *process,
	       struct error *error);

/* The same by the rules of images: a user who is given no group also has those that list it, and a
 * number that no entry has is in group 0. */
int user_apply_in_image(const char *text, const char *root, struct oci_process *process,
			struct error *error);
