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

struct layout {
	size_t size, guest_size;
	uint64_t guest_features;
};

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
static const struct layout *layout(void)
{
	static struct layout known;
	char image[XSTATE_MAX];
	struct iovec whole = { image, sizeof(image) };
	uint64_t enabled = 0;

	if (known.size)
		return &known;
	known.size = FXSAVE_SIZE;
	if (ptrace(PTRACE_GETREGSET, lanes.zygote->tid, NT_X86_XSTATE, &whole) == 0) {
		known.size = whole.iov_len;
		memcpy(&enabled, image + ENABLED_FEATURES_OFFSET, sizeof(enabled));
	}
	known.guest_features = enabled & ~XSTATE_TILE_DATA;
	known.guest_size = MIN(xstate_size_of(known.guest_features, locate_here), known.size);
	return &known;
}

uint64_t xstate_guest_features(void)
{
	return layout()->guest_features;
}

size_t xstate_guest_size(void)
{
	return layout()->guest_size;
}

size_t thread_xstate_size(void)
{
	return layout()->size;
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
