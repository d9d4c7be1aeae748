/* What `picket doctor` has found about one thing. */
#pragma once

#include "base/error.h"

enum finding {
	WELL,
	UNPROVEN, /* nothing is seen to be wrong, but no sandbox runs to show it */
	WARNING,
	FAILURE
};

/* Sets the words of a finding, and returns it. */
#define FIND(note, finding, ...) (error_set(note, 0, __VA_ARGS__), (finding))
