/* Ends or pauses each sandbox when its time is up, and clears up after those that have stopped. */
#pragma once

#include "serve/core/server.h"

#define HOUSEKEEPING_INTERVAL_MS 200

/* Call it at that interval, from one thread. It leaves the work itself to others. */
void housekeeper_round(const struct server *server);
