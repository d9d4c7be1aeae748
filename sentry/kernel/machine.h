/* The machine that a container believes it runs on: the host's CPUs and memory, cut down to the
 * container's limits. Nothing here enforces a limit; the host's cgroups do.
 *
 * CPUs keep the host's numbers, since a guest can read its own from the vDSO. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernel/cpu_mask.h"

struct container_limits;

/* Sysctls that the host enforces on the guests' address spaces. */
enum machine_setting {
	MACHINE_MAX_MAP_COUNT,
	MACHINE_MMAP_MIN_ADDR,
	MACHINE_OVERCOMMIT_KBYTES,
	MACHINE_OVERCOMMIT_MEMORY,
	MACHINE_OVERCOMMIT_RATIO,
	MACHINE_RANDOMIZE_VA_SPACE,
	MACHINE_SWAPPINESS,
	MACHINE_SETTINGS
};

/* Asks the host for its CPUs, memory and settings. Call it once, before confinement. */
void machine_init(void);

/* The host's value at the start, or a negative errno if it could not be read. */
long machine_setting(enum machine_setting setting);

/* In nanoseconds. It is CLOCK_BOOTTIME, which the guest can read for itself. */
int64_t machine_uptime(void);

/* Bytes. */
uint64_t machine_memory(const struct container_limits *limits);

/* The CPUs on which the host may run the container. */
struct cpu_mask machine_usable_cpus(const struct container_limits *limits);

/* The CPUs that the container sees: as many of the usable ones as its quota can keep busy. */
struct cpu_mask machine_cpus(const struct container_limits *limits);

/* One more than the highest CPU number that a guest can ever meet. */
unsigned machine_cpu_range(void);

/* What the sentry calls itself. Programs choose their system calls by the release. */
#define MACHINE_SYSTEM "Linux"
#define MACHINE_RELEASE "6.12.0-picket"
#define MACHINE_VERSION "#1 SMP Picket"

/* The file systems that the sentry has, in the order of /proc/filesystems; NULL past the last. */
const char *machine_file_system(size_t index);

/* Fills `bytes` from the host's random source. Returns 0 or a negative errno. */
int machine_random(void *bytes, size_t size);

#define UUID_SIZE 16

/* All zeroes until a guest first asks for it. Programs tell a reboot by it, so it is saved with the
 * processes, and not with the files. */
extern uint8_t machine_boot_id[UUID_SIZE];
