#include "serve/code/code.h"

const struct route code_routes[] = {
	{ 0 },
};
