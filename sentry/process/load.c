/* All the mappings of a program and its interpreter go to the host as one script. */
#include "process/load.h"

#include "kernel/machine.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "kernel/usage.h"
#include "mm/batch.h"
#include "mm/hot_sites.h"
#include "platform/native.h"
#include "platform/registers.h"
#include "process/frame.h"
#include "vfs/file.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/syscall.h>

#define PIE_BASE 0x555555554000
#define PIE_RANGE ((uint64_t)1 << 40)
#define BREAK_RANGE (32 * MIB)
#define VDSO_SIZE_MAX (64 * KIB)
#define VDSO_MARGIN MIB /* clears the pages of data that lie under it */
#define ROOM_OVER_VDSO (4 * MIB) /* taken from the 128 MiB or more that the stack may grow into */

enum {
	STACK_ALIGNMENT = 16,
	AT_RANDOM_SIZE = 16
};

struct loader {
	struct task *task;
	const struct program *program;
	uint64_t main_bias, interpreter_bias;
	struct {
		uint64_t base, brk;
		char bytes[AT_RANDOM_SIZE];
	} random;
};

static void add_segment(struct map_batch *batch, const struct elf_segment *segment, uint64_t bias,
			struct file *file)
{
	uint64_t address = segment->address + bias;
	uint64_t start = align_down(address, PAGE_SIZE);
	uint64_t file_end =
		segment->file_size ? align_up(address + segment->file_size, PAGE_SIZE) : start;
	uint64_t end = align_up(address + segment->memory_size, PAGE_SIZE);

	if (file_end > start)
		batch_map_file(batch, start, file_end - start, segment->prot, MAP_PRIVATE, file,
			       (int64_t)align_down(segment->offset, PAGE_SIZE));
	if (end > file_end)
		batch_map_host(batch, file_end, end - file_end,
			       segment->prot | PROT_READ | PROT_WRITE, MAP_PRIVATE, -1, 0);
}

static void add_image(struct map_batch *batch, const struct program_file *program, uint64_t bias)
{
	for (size_t i = 0; i < program->image.segment_count; i++)
		add_segment(batch, &program->image.segments[i], bias, program->file);
}

/* The last page that comes from the file holds whatever follows there. */
static void clear_bss(struct task *task, const struct elf_image *image, uint64_t bias)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const struct elf_segment *segment = &image->segments[i];
		uint64_t start = segment->address + bias + segment->file_size;
		struct uio rest = uio_guest(task, uaddr(start), align_up(start, PAGE_SIZE) - start);

		if (segment->file_size && segment->memory_size > segment->file_size)
			uio_zero(&rest, rest.left);
	}
}

uint64_t load_interpreter_bias(const struct elf_image *image, const struct fresh_layout *fresh)
{
	/* Older hosts put the vDSO just above the stack, and not at the top of the mappings. */
	if (!fresh->vdso || fresh->vdso > fresh->stack_top)
		return align_down(fresh->stack_top - PIE_RANGE - image->end, image->alignment);

	/* Linux has it above the vDSO, which some readers of /proc/self/maps count on. */
	if (image->end + image->alignment < ROOM_OVER_VDSO)
		return align_up(fresh->vdso + VDSO_SIZE_MAX, image->alignment);
	return align_down(fresh->vdso - VDSO_MARGIN - image->end, image->alignment);
}

static void choose_addresses(struct loader *loader, const struct fresh_layout *fresh)
{
	const struct elf_image *main = &loader->program->main.image;
	const struct elf_image *interpreter = &loader->program->interpreter.image;

	if (main->relocatable)
		loader->main_bias = align_down(
			PIE_BASE + loader->random.base % PIE_RANGE - main->start, main->alignment);
	if (interpreter->relocatable)
		loader->interpreter_bias = load_interpreter_bias(interpreter, fresh);
}

/* The one executable segment, if there is just one and it is not writable. */
static const struct elf_segment *only_text(const struct elf_image *image)
{
	const struct elf_segment *text = NULL;

	for (size_t i = 0; i < image->segment_count; i++) {
		const struct elf_segment *segment = &image->segments[i];

		if ((segment->prot & PROT_EXEC) &&
		    (text || segment->prot != (PROT_READ | PROT_EXEC)))
			return NULL;
		if (segment->prot & PROT_EXEC)
			text = segment;
	}
	return text;
}

static int map_images(struct loader *loader, const struct fresh_layout *fresh)
{
	const struct program *program = loader->program;
	struct map_batch batch = { .task = loader->task };

	add_image(&batch, &program->main, loader->main_bias);
	add_image(&batch, &program->interpreter, loader->interpreter_bias);
	if (program->main.image.executable_stack)
		batch_call(&batch,
			   (struct host_call){ .number = SYS_mprotect,
					       .args = { fresh->stack_top - PAGE_SIZE, PAGE_SIZE,
							 PROT_READ | PROT_WRITE | PROT_EXEC |
								 PROT_GROWSDOWN } });

	if (only_text(&program->main.image))
		hot_sites_map(&batch, only_text(&program->main.image)->offset);

	int result = batch_flush(&batch);
	if (result < 0)
		return result;
	clear_bss(loader->task, &program->main.image, loader->main_bias);
	clear_bss(loader->task, &program->interpreter.image, loader->interpreter_bias);
	return 0;
}

static void note_segments(struct mm_layout *layout, const struct loader *loader)
{
	const struct elf_image *image = &loader->program->main.image;

	for (size_t i = 0; i < image->segment_count; i++) {
		const struct elf_segment *segment = &image->segments[i];
		uint64_t start = segment->address + loader->main_bias;

		if ((segment->prot & PROT_EXEC) && !layout->start_code)
			layout->start_code = start;
		if (segment->prot & PROT_EXEC)
			layout->end_code = start + segment->file_size;
		layout->start_data = start;
		layout->end_data = start + segment->file_size;
	}
	layout->start_brk = image->end + loader->main_bias +
			    align_down(loader->random.brk % BREAK_RANGE, PAGE_SIZE);
	layout->brk = layout->start_brk;
}

/* What lies between the pointers and the strings. */
struct stack_extras {
	char random[AT_RANDOM_SIZE];
	char platform[STACK_ALIGNMENT];
};

/* Returns its size. */
static size_t fill_auxv(struct mm_layout *layout, const struct loader *loader, uint64_t vdso,
			uint64_t extras)
{
	const struct program *program = loader->program;
	const struct cred *cred = loader->task->cred;
	/* clang-format off */
	const uint64_t auxv[] = {
		vdso ? AT_SYSINFO_EHDR : AT_IGNORE, vdso,
		AT_MINSIGSTKSZ, frame_size(),
		AT_HWCAP, native_hwcap(),
		AT_PAGESZ, PAGE_SIZE,
		AT_CLKTCK, NS_PER_SECOND / NS_PER_TICK,
		AT_PHDR, program->main.image.headers_address + loader->main_bias,
		AT_PHENT, sizeof(Elf64_Phdr),
		AT_PHNUM, program->main.image.header_count,
		AT_BASE, loader->interpreter_bias,
		AT_FLAGS, 0,
		AT_ENTRY, program->main.image.entry + loader->main_bias,
		AT_UID, cred->uid,
		AT_EUID, cred->euid,
		AT_GID, cred->gid,
		AT_EGID, cred->egid,
		AT_SECURE, program->secure,
		AT_RANDOM, extras + offsetof(struct stack_extras, random),
		AT_HWCAP2, getauxval(AT_HWCAP2),
		AT_EXECFN, layout->env_end,
		AT_PLATFORM, extras + offsetof(struct stack_extras, platform),
		AT_NULL, 0,
	};
	/* clang-format on */

	_Static_assert(sizeof(auxv) <= sizeof(layout->auxv), "the vector is kept for /proc");
	memcpy(layout->auxv, auxv, sizeof(auxv));
	return sizeof(auxv);
}

static void add_pointers(struct buffer *stack, const struct string_list *list, uint64_t address)
{
	for (size_t at = 0; at < list->bytes.size; at += strlen(list->bytes.data + at) + 1)
		buffer_pack_u64(stack, address + at);
	buffer_pack_u64(stack, 0);
}

static void pad_to(struct buffer *stack, size_t size)
{
	size_t gap = size - stack->size;
	void *room = buffer_reserve(stack, gap);

	if (room) {
		memset(room, 0, gap);
		buffer_commit(stack, gap);
	}
}

/* From the top down: the program's name, the environment, the arguments, the extras, and then the
 * auxiliary vector, envp, argv and argc. */
static int build_stack(struct loader *loader, const struct fresh_layout *fresh)
{
	const struct program *program = loader->program;
	const struct string_list *arguments = &program->arguments;
	const struct string_list *environment = &program->environment;
	struct mm_layout *layout = &loader->task->mm->layout;
	struct stack_extras extras = { .platform = NATIVE_MACHINE };
	AUTO(buffer_fini) struct buffer stack = { 0 };

	layout->env_end = fresh->stack_top - sizeof(uint64_t) - strlen(program->name) - 1;
	layout->env_start = layout->env_end - environment->bytes.size;
	layout->arg_end = layout->env_start;
	layout->arg_start = layout->arg_end - arguments->bytes.size;

	uint64_t extras_address = align_down(layout->arg_start - sizeof(extras), STACK_ALIGNMENT);
	size_t auxv_size = fill_auxv(layout, loader, fresh->vdso, extras_address);
	size_t words = 1 + arguments->count + 1 + environment->count + 1;

	layout->start_stack =
		align_down(extras_address - auxv_size - words * sizeof(uint64_t), STACK_ALIGNMENT);
	memcpy(extras.random, loader->random.bytes, sizeof(extras.random));
	buffer_pack_u64(&stack, arguments->count);
	add_pointers(&stack, arguments, layout->arg_start);
	add_pointers(&stack, environment, layout->env_start);
	buffer_add(&stack, layout->auxv, auxv_size);
	pad_to(&stack, extras_address - layout->start_stack);
	buffer_add(&stack, &extras, sizeof(extras));
	pad_to(&stack, layout->arg_start - layout->start_stack);
	buffer_add(&stack, arguments->bytes.data, arguments->bytes.size);
	buffer_add(&stack, environment->bytes.data, environment->bytes.size);
	buffer_add_text(&stack, program->name);
	pad_to(&stack, fresh->stack_top - layout->start_stack);

	struct uio place = uio_guest(loader->task, uaddr(layout->start_stack), stack.size);
	return !stack.failed && uio_copy_out(&place, stack.data, stack.size) == (long)stack.size
		       ? 0
		       : -ENOMEM;
}

int program_load(struct task *task, const struct program *program, const struct fresh_layout *fresh)
{
	struct loader loader = { .task = task, .program = program };

	if (machine_random(&loader.random, sizeof(loader.random)) < 0)
		return -EIO;
	if (task->personality & ADDR_NO_RANDOMIZE) {
		loader.random.base = 0;
		loader.random.brk = 0;
	}
	choose_addresses(&loader, fresh);
	note_segments(&task->mm->layout, &loader);

	int result = map_images(&loader, fresh);
	if (result == 0)
		result = build_stack(&loader, fresh);
	if (result < 0)
		return result;

	struct user_regs_struct *regs = thread_regs(task->thread);
	regs_set_sp(regs, task->mm->layout.start_stack);
	regs_set_ip(regs, program->interpreter.file
				  ? program->interpreter.image.entry + loader.interpreter_bias
				  : program->main.image.entry + loader.main_bias);
	regs_set_result(regs, 0);
	return 0;
}
