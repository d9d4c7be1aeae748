/* The vector registers across a signal, on whatever processor this is. */
#include "tests/guest/harness.h"

#include <cpuid.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <xmmintrin.h>

#define HAS_XSAVE_AREA 1
#define TILE_DATA 18
#define GET_PERMITTED_FEATURES 0x1022
#define REQUEST_FEATURE 0x1023
#define DEFAULT_MXCSR 0x1f80

enum {
	FXSAVE_SIZE = 512,
	XSAVE_HEADER_SIZE = 64,
	WIDEST_REGISTER = 64,
};

static bool has_xsave(void)
{
	unsigned words[4];

	__cpuid(1, words[0], words[1], words[2], words[3]);
	return words[2] & bit_OSXSAVE;
}

static void signal_self(void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };

	CHECK_OK(sigaction(SIGTRAP, &action, NULL));
	__asm__ volatile("int3" : : : "memory");
}

static bool has_avx, has_avx512;

static void wipe_registers(int signo)
{
	__asm__ volatile("pxor %%xmm15, %%xmm15" : : : "xmm15");
	if (has_avx)
		__asm__ volatile("vzeroall");
	if (has_avx512)
		__asm__ volatile("vpxord %zmm31, %zmm31, %zmm31");
}

#define ROUND_TRIP(move, name, size)                                                   \
	do {                                                                           \
		char after[size] = { 0 };                                              \
		__asm__ volatile(move " %1, %%" name "; int3; " move " %%" name ", %0" \
				 : "=m"(after)                                         \
				 : "m"(before)                                         \
				 : "xmm15", "memory");                                 \
		CHECK_EQ(memcmp(before, after, size), 0);                              \
	} while (0)

TEST(the_widest_registers_outlast_a_handler)
{
	char before[WIDEST_REGISTER];

	for (size_t i = 0; i < sizeof(before); i++)
		before[i] = (char)(i + 1);
	has_avx = __builtin_cpu_supports("avx");
	has_avx512 = __builtin_cpu_supports("avx512f");
	signal(SIGTRAP, wipe_registers);
	ROUND_TRIP("movdqu", "xmm15", 16);
	if (has_avx)
		ROUND_TRIP("vmovdqu", "ymm15", 32);
	if (has_avx512)
		ROUND_TRIP("vmovdqu64", "zmm31", 64);
}

static void check_frame(int signo, siginfo_t *info, void *argument)
{
	const ucontext_t *context = argument;
	const char *image = (const char *)context->uc_mcontext.fpregs;
	const struct _fpx_sw_bytes *layout =
		(const struct _fpx_sw_bytes *)(image + FXSAVE_SIZE) - 1;
	unsigned size = FXSAVE_SIZE + XSAVE_HEADER_SIZE;

	CHECK_EQ(context->uc_flags & HAS_XSAVE_AREA, has_xsave());
	if (!has_xsave())
		return;
	for (unsigned feature = 2; feature < 64; feature++) {
		unsigned words[4];

		__cpuid_count(0xd, feature, words[0], words[1], words[2], words[3]);
		if ((layout->xstate_bv >> feature & 1) && words[1] + words[0] > size)
			size = words[1] + words[0];
	}
	CHECK_EQ(layout->magic1, FP_XSTATE_MAGIC1);
	CHECK_EQ(layout->xstate_size, size);
	CHECK_EQ(*(const uint32_t *)(image + size), FP_XSTATE_MAGIC2);
}

TEST(a_frame_has_the_size_that_cpuid_gives)
{
	signal_self(check_frame, 0);
}

static char *handler_stack;

static void note_stack(int signo, siginfo_t *info, void *context)
{
	handler_stack = context;
}

TEST(a_frame_fits_the_advertised_stack)
{
	enum {
		FOR_THE_HANDLER = 128
	};
	size_t size = getauxval(AT_MINSIGSTKSZ) + FOR_THE_HANDLER;
	stack_t stack = { .ss_size = size < 2048 ? 2048 : size };

	stack.ss_sp = malloc(stack.ss_size);
	CHECK_OK(sigaltstack(&stack, NULL));
	signal_self(note_stack, SA_ONSTACK);
	CHECK(handler_stack > (char *)stack.ss_sp + stack.ss_size - size);
	CHECK(handler_stack < (char *)stack.ss_sp + stack.ss_size);
}

static void drop_float_state(int signo, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.fpregs = NULL;
}

TEST(a_frame_without_float_state_resets_it)
{
	_MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
	signal_self(drop_float_state, 0);
	CHECK_EQ(_mm_getcsr(), DEFAULT_MXCSR);
}

TEST(tile_data_is_not_given_unasked)
{
	uint64_t permitted;

	if (syscall(SYS_arch_prctl, GET_PERMITTED_FEATURES, &permitted) < 0 && !in_sandbox())
		test_skip("needs Linux 5.16");
	CHECK_EQ(permitted & (1 << TILE_DATA | 3), has_xsave() ? 3 : 0);
	CHECK_ERRNO(syscall(SYS_arch_prctl, REQUEST_FEATURE, 1000), EINVAL);
	if (in_sandbox())
		CHECK_ERRNO(syscall(SYS_arch_prctl, REQUEST_FEATURE, TILE_DATA), EOPNOTSUPP);
}
