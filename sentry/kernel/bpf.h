/* Classic BPF, in the dialect that seccomp accepts: word loads from a struct seccomp_data,
 * arithmetic, forward jumps and sixteen scratch words. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the program is safe to run: it stays in bounds, reads no scratch word before writing
 * it, and ends. */
bool bpf_check(const struct sock_filter *code, size_t length);

/* Whether a checked program has a load from this range of its input. */
bool bpf_reads(const struct sock_filter *code, size_t length, size_t start, size_t end);

/* Runs a checked program, of whose input only the first `known` bytes may be read. Returns false
 * if the result depends on a later byte. */
bool bpf_run(const struct sock_filter *code, const struct seccomp_data *input, size_t known,
	     uint32_t *result);
