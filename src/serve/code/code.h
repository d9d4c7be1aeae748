/* The code interpreter, behind the SDK's runCode. */
#pragma once

#include "serve/http/route.h"

#define CODE_PORT 49999

extern const struct route code_routes[];
