/* Output that containerd names by URI: file:///PATH, or binary:///PROGRAM?KEY=VALUE, a logging
 * program that reads the process's output on its descriptor 3 and its errors on 4. */
#pragma once

#include "base/error.h"

bool logger_is_uri(const char *name);

/* Sets the descriptors that the process is to write to. May suspend. */
int logger_open(const char *uri, const char *namespace, const char *id, int *output, int *errors,
		struct error *error);
