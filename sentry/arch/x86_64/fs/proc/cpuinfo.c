/* The sentry cannot read the host's /proc/cpuinfo, and need not: the CPUID instruction tells it,
 * like any guest, all that matters. CPUID is slow in a virtual machine, so it is asked once. */
#include "fs/proc/cpuinfo.h"

#include <cpuid.h>
#include <string.h>
#include <x86intrin.h>

#include "base/clock.h"
#include "kernel/machine.h"

#define EXTENDED 0x80000000U
#define LEAF_BRAND (EXTENDED + 2)
#define LEAF_CACHE (EXTENDED + 6)
#define LEAF_POWER (EXTENDED + 7)
#define LEAF_ADDRESSES (EXTENDED + 8)
#define LEAF_CACHES_INTEL 4
#define LEAF_CACHES_AMD (EXTENDED + 0x1d)
#define CACHES_MAX 8
#define BRAND_LEAVES 3
#define FAMILY_EXTENDED 0xf
#define TSC_SAMPLE_NS (200 * NS_PER_US)

enum cpuid_register {
	EAX,
	EBX,
	ECX,
	EDX,
	REGISTER_COUNT
};

/* One name for each bit, from the lowest; "-" hides a bit that a guest has no use for. */
static const struct feature_word {
	unsigned leaf, subleaf;
	enum cpuid_register in;
	const char *names;
} feature_words[] = {
	{ 1, 0, EDX,
	  "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 - clflush "
	  "- - - mmx fxsr sse sse2 ss ht " },
	{ EXTENDED + 1, 0, EDX,
	  "- - - - - - - - - - - syscall - - - - - - - - nx - mmxext - - fxsr_opt pdpe1gb "
	  "rdtscp - lm " },
	{ LEAF_POWER, 0, EDX, "- - - - - - - - constant_tsc " },
	{ LEAF_POWER, 0, EDX, "- - - - - - - - nonstop_tsc " },
	{ 1, 0, ECX,
	  "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - pcid - sse4_1 sse4_2 x2apic "
	  "movbe popcnt - aes xsave - avx f16c rdrand hypervisor " },
	{ EXTENDED + 1, 0, ECX,
	  "lahf_lm cmp_legacy - - - abm sse4a misalignsse 3dnowprefetch - - xop - - - - fma4 - "
	  "- - - tbm " },
	{ 7, 0, EBX,
	  "fsgsbase - - bmi1 hle avx2 - smep bmi2 erms invpcid rtm - - - - avx512f avx512dq "
	  "rdseed adx smap avx512ifma - clflushopt clwb - avx512pf avx512er avx512cd sha_ni "
	  "avx512bw avx512vl " },
	{ 0xd, 1, EAX, "xsaveopt xsavec xgetbv1 xsaves " },
	{ 7, 1, EAX, "- - - - avx_vnni avx512_bf16 " },
	{ 7, 0, ECX,
	  "- avx512vbmi umip - - waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni "
	  "avx512_bitalg - avx512_vpopcntdq - - - - - - - rdpid - - cldemote - movdiri "
	  "movdir64b " },
	{ 7, 0, EDX,
	  "- - avx512_4vnniw avx512_4fmaps fsrm - - - avx512_vp2intersect - - - - - serialize -"
	  " - - - - - - - avx512_fp16 " },
};

/* Zeroes for a leaf that the CPU lacks. */
static void cpuid_read(unsigned leaf, unsigned subleaf, unsigned out[REGISTER_COUNT])
{
	memset(out, 0, REGISTER_COUNT * sizeof(*out));
	__get_cpuid_count(leaf, subleaf, &out[EAX], &out[EBX], &out[ECX], &out[EDX]);
}

static unsigned bit_field(unsigned word, unsigned first, unsigned width)
{
	return word >> first & ((1U << width) - 1);
}

static void print_feature_word(const struct feature_word *word, struct buffer *out)
{
	unsigned registers[REGISTER_COUNT];
	const char *name = word->names;

	cpuid_read(word->leaf, word->subleaf, registers);
	for (unsigned bits = registers[word->in]; *name; bits >>= 1) {
		size_t length = strcspn(name, " ");

		if ((bits & 1) && *name != '-')
			buffer_printf(out, " %.*s", (int)length, name);
		name += length + 1;
	}
}

static double measure_megahertz(void)
{
	int64_t start = clock_now();
	uint64_t first = __rdtsc();
	int64_t elapsed;

	do
		elapsed = clock_now() - start;
	while (elapsed < TSC_SAMPLE_NS);
	return (double)(__rdtsc() - first) * NS_PER_US / (double)elapsed;
}

static void print_identity(struct buffer *out)
{
	unsigned vendor[REGISTER_COUNT], version[REGISTER_COUNT], cache[REGISTER_COUNT];
	unsigned brand[BRAND_LEAVES + 1][REGISTER_COUNT] = { 0 };

	cpuid_read(0, 0, vendor);
	cpuid_read(1, 0, version);
	cpuid_read(LEAF_CACHE, 0, cache);
	for (unsigned i = 0; i < BRAND_LEAVES; i++)
		cpuid_read(LEAF_BRAND + i, 0, brand[i]);

	const unsigned vendor_name[] = { vendor[EBX], vendor[EDX], vendor[ECX], 0 };
	const char *model_name = (const char *)brand;
	unsigned family = bit_field(version[EAX], 8, 4);
	if (family == FAMILY_EXTENDED)
		family += bit_field(version[EAX], 20, 8);

	buffer_printf(out, "vendor_id\t: %s\ncpu family\t: %u\n", (const char *)vendor_name,
		      family);
	buffer_printf(out, "model\t\t: %u\n",
		      bit_field(version[EAX], 16, 4) << 4 | bit_field(version[EAX], 4, 4));
	buffer_printf(out, "model name\t: %s\n", model_name + strspn(model_name, " "));
	buffer_printf(out, "stepping\t: %u\n", bit_field(version[EAX], 0, 4));
	buffer_printf(out, "cpu MHz\t\t: %.3f\n", measure_megahertz());
	buffer_printf(out, "cache size\t: %u KB\n", bit_field(cache[ECX], 16, 16));
}

static void print_features(struct buffer *out)
{
	unsigned basic[REGISTER_COUNT], addresses[REGISTER_COUNT];

	cpuid_read(0, 0, basic);
	cpuid_read(LEAF_ADDRESSES, 0, addresses);
	buffer_printf(out, "fpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: %u\n", basic[EAX]);
	buffer_add_text(out, "wp\t\t: yes\nflags\t\t:");
	for (size_t i = 0; i < ARRAY_SIZE(feature_words); i++)
		print_feature_word(&feature_words[i], out);
	buffer_printf(out, "\nbugs\t\t:\nbogomips\t: %.2f\n", 2 * measure_megahertz());
	buffer_add_text(out, "clflush size\t: 64\ncache_alignment\t: 64\n");
	buffer_printf(out, "address sizes\t: %u bits physical, %u bits virtual\n",
		      bit_field(addresses[EAX], 0, 8), bit_field(addresses[EAX], 8, 8));
	buffer_add_text(out, "power management:\n\n");
}

/* Both vendors' leaves have one layout. Returns how many caches this one describes. */
static unsigned read_caches(unsigned leaf, struct cpu_cache caches[CACHES_MAX])
{
	static const char *const types[] = { NULL, "Data", "Instruction", "Unified" };
	unsigned count, words[REGISTER_COUNT];

	for (count = 0; count < CACHES_MAX; count++) {
		cpuid_read(leaf, count, words);

		unsigned type = bit_field(words[EAX], 0, 5);
		if (type == 0 || type >= ARRAY_SIZE(types))
			break;
		caches[count] = (struct cpu_cache){
			.type = types[type],
			.level = bit_field(words[EAX], 5, 3),
			.line_size = bit_field(words[EBX], 0, 12) + 1,
			.partitions = bit_field(words[EBX], 12, 10) + 1,
			.ways = bit_field(words[EBX], 22, 10) + 1,
			.sets = words[ECX] + 1,
		};
	}
	return count;
}

const struct cpu_cache *cpuinfo_cache(unsigned index)
{
	static struct cpu_cache caches[CACHES_MAX];
	static unsigned count;

	if (count == 0)
		count = read_caches(LEAF_CACHES_INTEL, caches)
				?: read_caches(LEAF_CACHES_AMD, caches);
	return index < count ? &caches[index] : NULL;
}

void cpuinfo_print(const struct cpu_mask *cpus, struct buffer *out)
{
	static struct buffer identity, features;
	unsigned count = cpu_mask_count(cpus);

	if (identity.size == 0) {
		print_identity(&identity);
		print_features(&features);
	}
	for (unsigned cpu = 0; cpu < machine_cpu_range(); cpu++) {
		if (!cpu_mask_has(cpus, cpu))
			continue;
		buffer_printf(out, "processor\t: %u\n", cpu);
		buffer_add(out, identity.data, identity.size);
		buffer_printf(out, "physical id\t: 0\nsiblings\t: %u\ncore id\t\t: %u\n", count,
			      cpu);
		buffer_printf(out, "cpu cores\t: %u\napicid\t\t: %u\n", count, cpu);
		buffer_add(out, features.data, features.size);
	}
}
