/* Any program that the checker accepts must run to its end, and a verdict that was reached without
 * the arguments must hold with them. */
#include <stdlib.h>
#include <string.h>

#include "kernel/bpf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void run_twice(const struct sock_filter *code, const struct seccomp_data *input)
{
	uint32_t full, early;

	if (!bpf_run(code, input, sizeof(*input), &full))
		abort();
	if (bpf_run(code, input, offsetof(struct seccomp_data, args), &early) && early != full)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct seccomp_data input;

	if (size <= sizeof(input))
		return 0;
	memcpy(&input, data, sizeof(input));
	size -= sizeof(input);

	struct sock_filter *code = malloc(size);
	if (!code)
		return 0;
	memcpy(code, data + sizeof(input), size);
	if (bpf_check(code, size / sizeof(*code)))
		run_twice(code, &input);
	free(code);
	return 0;
}
