/* The bandwidth limit on the packet link, which counts payload bytes each way. */
#pragma once

#include "base/macro.h"

enum shaper_direction {
	SHAPER_IN,
	SHAPER_OUT,
	SHAPER_DIRECTIONS
};

/* 0 is no limit. */
void shaper_set_rate(uint64_t bytes_per_second);

/* Traffic may move while the direction is not in debt, and then pays for all that moved. */
bool shaper_allows(enum shaper_direction direction);
void shaper_spend(enum shaper_direction direction, size_t size);

/* When the debt will have been paid. */
int64_t shaper_ready_at(enum shaper_direction direction);

/* The most that should move on one permission. */
size_t shaper_burst(void);
