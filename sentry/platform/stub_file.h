/* The file from which every guest process runs the stub. */
#pragma once

#include "base/error.h"

/* Returns a read-only descriptor of a file that nobody can change. It may mount, so it needs
 * CAP_SYS_ADMIN and must come before Landlock. */
int stub_file_make(struct error *error);
