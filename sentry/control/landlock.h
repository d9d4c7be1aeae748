/* Landlock, as one more bound on the files that the sentry can open. */
#pragma once

#include "base/error.h"

/* Does nothing on a host without Landlock, or with one too old to allow renaming across folders. */
int landlock_confine(int stub, struct error *error);
