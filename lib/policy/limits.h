/* The values of the settings memory, cpus and pids. Each is a uint64_t, and 0 is the default. */
#pragma once

#include "base/option.h"

#define LIMIT_LIFTED UINT64_MAX /* spelled "max" */
#define CPUS_SCALE 100000
#define CPUS_MIN UINT64_C(1000) /* a hundredth of one */
#define PIDS_MAX 4000000 /* Linux has 2^22, and Picket needs a few */
#define PIDS_DEFAULT 4096

/* Three quarters of the host's. */
uint64_t memory_default(void);

extern const struct option_type option_memory; /* bytes */
extern const struct option_type option_cpus; /* CPUS_SCALE for each */
extern const struct option_type option_pids;
