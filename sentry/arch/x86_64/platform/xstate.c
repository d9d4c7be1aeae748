#include "platform/xstate.h"

#include "platform/lanes.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
	CPUID_XSAVE = 0xd,
	FIRST_EXTENDED_FEATURE = 2,
	ENABLED_FEATURES_OFFSET = 464, /* where ptrace puts XCR0 */
};

static struct {
	size_t size, guest_size;
	uint64_t guest_features;
} layout;

size_t xstate_size_of(uint64_t features, struct xstate_component (*locate)(unsigned feature))
{
	size_t size = features ? FXSAVE_SIZE + XSAVE_HEADER_SIZE : FXSAVE_SIZE;

	for (unsigned i = FIRST_EXTENDED_FEATURE; i < sizeof(features) * CHAR_BIT; i++) {
		if (features >> i & 1) {
			struct xstate_component component = locate(i);

			size = MAX(size, (size_t)component.offset + component.size);
		}
	}
	return size;
}

static struct xstate_component locate_here(unsigned feature)
{
	struct xstate_component component;
	unsigned unused[2];

	__cpuid_count(CPUID_XSAVE, feature, component.size, component.offset, unused[0], unused[1]);
	return component;
}

/* The host has the last word on what is enabled: it may have been booted with `noxsave`. */
int xstate_probe(pid_t stopped)
{
	char image[XSTATE_MAX];
	struct iovec whole = { image, sizeof(image) };
	uint64_t enabled = 0;

	layout.size = FXSAVE_SIZE;
	if (ptrace(PTRACE_GETREGSET, stopped, NT_X86_XSTATE, &whole) == 0) {
		layout.size = whole.iov_len;
		memcpy(&enabled, image + ENABLED_FEATURES_OFFSET, sizeof(enabled));
	} else if (errno != ENODEV && errno != EINVAL) {
		return -errno;
	}
	layout.guest_features = enabled & ~XSTATE_TILE_DATA;
	return 0;
}

uint64_t xstate_guest_features(void)
{
	return layout.guest_features;
}

/* CPUID is slow in a virtual machine, so it waits for the first signal. */
size_t xstate_guest_size(void)
{
	if (!layout.guest_size)
		layout.guest_size =
			MIN(xstate_size_of(layout.guest_features, locate_here), layout.size);
	return layout.guest_size;
}

size_t thread_xstate_size(void)
{
	return layout.size;
}

static int transfer(struct thread *thread, int request, void *xstate)
{
	struct iovec whole = { xstate, thread_xstate_size() };
	long set = xstate_has_xsave() ? NT_X86_XSTATE : NT_PRFPREG;

	thread_regs(thread);
	return ptrace(request, thread_host_tid(thread), set, &whole) < 0 ? -errno : 0;
}

int thread_get_xstate(struct thread *thread, void *xstate)
{
	return transfer(thread, PTRACE_GETREGSET, xstate);
}

int thread_set_xstate(struct thread *thread, const void *xstate)
{
	return transfer(thread, PTRACE_SETREGSET, (void *)xstate);
}
