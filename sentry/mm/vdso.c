#include "mm/vdso.h"

#include "kernel/snapshot_stream.h"
#include "kernel/uaccess.h"
#include "platform/native.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define IMAGE_SIZE_MAX (64 * KIB)

enum {
	FUNCTIONS_MAX = 32,
	FUNCTION_NAME_SIZE = 48
};

struct function {
	char name[FUNCTION_NAME_SIZE];
	uint64_t offset;
};

struct functions {
	struct function of[FUNCTIONS_MAX];
	size_t count;
};

/* The saved one, after a load. A sentry loads one snapshot at most. */
static struct {
	bool differs;
	struct functions functions;
	unsigned char image[IMAGE_SIZE_MAX];
	size_t size;
	uint64_t spare; /* where the section headers begin, which no running program needs */
} old;

bool region_is_vdso(const struct mm_region *region)
{
	return strncmp(region->label, "[v", strlen("[v")) == 0 && region->start < UADDR_LIMIT;
}

/* The sentry has the same one as its guests. NULL on a host that has none. */
static const Elf64_Ehdr *host_vdso(void)
{
	return (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
}

/* It exports each function under two names, and is linked at address 0. */
static void list_functions(struct functions *functions)
{
	const Elf64_Ehdr *header = host_vdso();
	const char *image = (const char *)header;

	*functions = (struct functions){ 0 };
	for (size_t i = 0; header && i < header->e_shnum; i++) {
		const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
		const Elf64_Sym *symbols = (const Elf64_Sym *)(image + sections[i].sh_offset);
		size_t count = sections[i].sh_type == SHT_DYNSYM
				       ? sections[i].sh_size / sizeof(*symbols)
				       : 0;

		for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
			if (symbol->st_info != ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) ||
			    functions->count == FUNCTIONS_MAX)
				continue;

			struct function *function = &functions->of[functions->count++];

			function->offset = symbol->st_value;
			stpncpy(function->name,
				image + sections[sections[i].sh_link].sh_offset + symbol->st_name,
				sizeof(function->name) - 1);
		}
	}
}

static void visit_functions(struct snapshot *snapshot, struct functions *functions)
{
	functions->count = snapshot_count(snapshot, functions->count, FUNCTIONS_MAX);
	for (size_t i = 0; i < functions->count; i++) {
		snapshot_text(snapshot, functions->of[i].name, FUNCTION_NAME_SIZE);
		SNAPSHOT_FIELD(snapshot, "vdso.offset", functions->of[i].offset);
	}
}

static void save_image(struct snapshot *snapshot)
{
	const Elf64_Ehdr *header = host_vdso();
	size_t size = header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0;
	struct functions functions;

	list_functions(&functions);
	visit_functions(snapshot, &functions);
	snapshot_bytes(snapshot, (void *)header, snapshot_count(snapshot, size, IMAGE_SIZE_MAX));
}

static void load_image(struct snapshot *snapshot)
{
	Elf64_Ehdr header;

	visit_functions(snapshot, &old.functions);
	old.size = snapshot_count(snapshot, 0, IMAGE_SIZE_MAX);
	snapshot_bytes(snapshot, old.image, old.size);
	memcpy(&header, old.image, sizeof(header));
	old.spare = header.e_shoff;
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	memcpy(old.image, &header, sizeof(header));

	bool is_sound = old.spare <= old.size &&
			old.functions.count * NATIVE_FAR_JUMP_SIZE <= old.size - old.spare;

	for (size_t i = 0; i < old.functions.count; i++)
		is_sound &= old.functions.of[i].offset < old.spare;
	snapshot_check(snapshot, is_sound, "its vDSO");
}

bool vdso_snapshot(struct snapshot *snapshot)
{
	const Elf64_Ehdr *header = host_vdso();
	/* All that comes before the section headers. */
	uint64_t here = snapshot_hash(header, header ? header->e_shoff : 0);
	uint64_t saved = here;

	SNAPSHOT_FIELD(snapshot, "cpu.vdso", saved);
	if (!snapshot_is_loading(snapshot)) {
		snapshot_has(snapshot, "vdso.image");
		save_image(snapshot);
		return true;
	}
	old.differs = saved != here;
	if (!snapshot_has(snapshot, "vdso.image"))
		return !old.differs;
	load_image(snapshot);
	return true;
}

static size_t size_of(const struct mm_region *part)
{
	return part->end - part->start;
}

/* Its code finds its data by their distance, so the parts move together. */
static bool move_parts(struct task *task, struct vdso_layout *layout, uint64_t to)
{
	uint64_t shift = to - layout->parts[0].start;

	for (struct mm_region *part = layout->parts; part < layout->parts + layout->count; part++) {
		if (mm_host_call(task, (struct host_call){ .number = SYS_mremap,
							   .args = { part->start, size_of(part),
								     size_of(part),
								     MREMAP_MAYMOVE | MREMAP_FIXED,
								     part->start + shift } }) < 0)
			return false;
		part->start += shift;
		part->end += shift;
	}
	return true;
}

static bool is_alike(const struct vdso_layout *one, const struct vdso_layout *other)
{
	bool alike = one->count == other->count;

	for (size_t i = 0; alike && i < one->count; i++)
		alike = size_of(&one->parts[i]) == size_of(&other->parts[i]) &&
			one->parts[i].start - one->parts[0].start ==
				other->parts[i].start - other->parts[0].start;
	return alike;
}

static uint64_t code_of(const struct vdso_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->parts[i].prot & PROT_EXEC)
			return layout->parts[i].start;
	return 0;
}

/* A function may be too short for a far jump, so it gets a near one to a far one. One that the new
 * vDSO lacks is left as it is, and finds no data. */
static void redirect_functions(uint64_t new_code)
{
	struct functions present;

	list_functions(&present);
	for (size_t i = 0; new_code && i < old.functions.count; i++) {
		const struct function *function = &old.functions.of[i];
		unsigned char *far = old.image + old.spare + i * NATIVE_FAR_JUMP_SIZE;

		for (size_t j = 0; j < present.count; j++) {
			if (strcmp(present.of[j].name, function->name) != 0)
				continue;
			native_write_far_jump(far, new_code + present.of[j].offset);
			native_write_near_jump(old.image + function->offset, far);
		}
	}
}

static bool put_back_old(struct task *task, const struct vdso_layout *saved, uint64_t new_code)
{
	for (const struct mm_region *part = saved->parts; part < saved->parts + saved->count;
	     part++)
		if (mm_map(task, part->start, size_of(part), part->prot & (PROT_READ | PROT_EXEC),
			   MAP_PRIVATE | MAP_FIXED, NULL, 0) < 0)
			return false;
	redirect_functions(new_code);
	return !code_of(saved) || guest_force(task, true, old.image, uaddr(code_of(saved)),
					      old.size) == (ssize_t)old.size;
}

void vdso_restore(struct snapshot *snapshot, struct task *task, const struct vdso_layout *fresh,
		  const struct vdso_layout *saved, uint64_t vacant)
{
	struct vdso_layout moved = *fresh;
	uint64_t distance = saved->parts[0].start - fresh->parts[0].start;
	bool is_near = distance + MIB < 2 * MIB;
	bool done;

	if (saved->count && !old.differs && is_alike(fresh, saved))
		done = (!is_near || move_parts(task, &moved, vacant)) &&
		       move_parts(task, &moved, saved->parts[0].start);
	else
		done = (!saved->count || old.size) && move_parts(task, &moved, vacant) &&
		       put_back_old(task, saved, code_of(&moved));
	if (!done)
		snapshot_fail(snapshot, -ENOEXEC,
			      "this host's vDSO cannot take the place of the saved one");
}
