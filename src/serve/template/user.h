/* The accounts of a template. They are made by file calls, so the root needs no tool for it. */
#pragma once

#include "serve/template/workshop.h"

/* Whom the SDKs expect. */
#define USER_DEFAULT "user"

/* Adds the user if the root has none of that name, with a group and the right to use sudo. Makes
 * the home if that is missing. A number is taken as it is. */
int user_ensure(struct workshop *workshop, const char *name, struct error *error);

/* Makes the missing folders of an absolute path, and gives those to the owner. */
int folders_ensure(struct sandbox_files *files, const char *path, const struct oci_process *owner,
		   struct error *error);
