/* What sandboxes use, sampled every few seconds. The history is kept in memory only. */
#pragma once

#include "serve/core/instance.h"

#define USAGE_SAMPLES_MAX 120

struct usage_sample {
	int64_t time; /* in nanoseconds since the epoch */
	uint64_t memory, cache, disk; /* bytes; the memory counts the cache */
	float cpus_busy; /* on average, since the sample before */
};

/* What it is given, as the API counts it. */
struct usage_limits {
	uint64_t memory, disk; /* bytes */
	unsigned cpus;
};

struct usage_limits usage_limits_of(const struct server *server, const struct instance *instance);

/* Starts the thread that samples. */
int usage_start(const struct server *server, struct error *error);

/* Takes a sample now, unless the last is fresh or the sandbox does not run. */
void usage_refresh(const struct server *server, struct instance *instance);

/* Copies the latest `count` at most, the oldest first, and returns how many. */
size_t usage_history(const struct instance *instance, struct usage_sample *samples, size_t count);
