/* The control plane: the requests that come with the API key. */
#pragma once

#include "serve/http/route.h"

#define CONTROL_BODY_MAX MIB

extern const struct route control_routes[];
