/* Host processes that outlive the command that started them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A host process, told from a later one with the same pid by when it started. */
struct oci_pid {
	pid_t pid;
	uint64_t start_time;
};

struct oci_pid oci_pid_of(pid_t pid);

/* Returns a pidfd, or -ESRCH if the process has exited. */
int oci_pid_open(const struct oci_pid *process);
bool oci_pid_lives(const struct oci_pid *process);
int oci_pid_signal(const struct oci_pid *process, int signal);

/* Returns whether the process exited in time. It is not reaped. */
bool oci_pid_wait(const struct oci_pid *process, int timeout_ms);
