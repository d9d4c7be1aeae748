#include "process/fingerprint.h"

#include "kernel/snapshot_stream.h"
#include "mm/vdso.h"
#include "platform/thread.h"

#include <cpuid.h>
#include <errno.h>

enum {
	EAX,
	EBX,
	ECX,
	EDX,
	REGISTERS
};

/* The words of CPUID that name instructions. */
static const struct {
	unsigned leaf, subleaf, word;
	uint32_t instructions; /* the other bits describe the machine, or its mitigations */
} feature_words[] = {
	{ 1, 0, ECX, 0x7ed83203 },	    { 1, 0, EDX, 0x07808111 }, { 7, 0, EBX, 0xfdaf0b39 },
	{ 7, 0, ECX, 0x1a405f62 },	    { 7, 1, EAX, 0x00800030 }, { 0xd, 0, EAX, 0xffffffff },
	{ 0x80000001, 0, ECX, 0x08210961 },
};

static void visit_features(struct snapshot *snapshot, struct fingerprint *print)
{
	for (size_t i = 0; i < ARRAY_SIZE(feature_words); i++) {
		unsigned words[REGISTERS] = { 0 };

		__get_cpuid_count(feature_words[i].leaf, feature_words[i].subleaf, &words[EAX],
				  &words[EBX], &words[ECX], &words[EDX]);

		uint32_t here = words[feature_words[i].word] & feature_words[i].instructions;
		uint32_t saved = here;

		SNAPSHOT_FIELD(snapshot, "cpu.features", saved);
		if (saved & ~here)
			print->result = error_set(
				&print->difference, -ENOEXEC,
				"it needs CPU features that this host lacks (CPUID leaf %#x, bits %#x)",
				feature_words[i].leaf, saved & ~here);
	}
}

static void visit_xstate_size(struct snapshot *snapshot, struct fingerprint *print)
{
	uint64_t size = thread_xstate_size();

	SNAPSHOT_FIELD(snapshot, "cpu.xstate_size", size);
	print->xstate_size =
		snapshot_check(snapshot, size <= XSTATE_MAX, "the registers' size") ? size : 0;
	if (size != thread_xstate_size() && print->result == 0)
		print->result = error_set(
			&print->difference, -ENOEXEC,
			"it was made with other CPU features: the registers differ in size");
}

static void visit_vdso(struct snapshot *snapshot, struct fingerprint *print)
{
	if (!vdso_snapshot(snapshot) && print->result == 0)
		print->result = error_set(
			&print->difference, -ENOEXEC,
			"it was made under another vDSO, by a Picket that needs the same kernel build");
}

void fingerprint_visit(struct snapshot *snapshot, struct fingerprint *print)
{
	*print = (struct fingerprint){ 0 };
	visit_features(snapshot, print);
	visit_xstate_size(snapshot, print);
	visit_vdso(snapshot, print);
}
