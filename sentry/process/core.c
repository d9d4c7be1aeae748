/* An ELF core file: notes that describe the thread that took the signal, then one segment for each
 * mapping. The other threads are dying meanwhile, so a debugger sees only that one. */
#include "process/core.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/procfs.h>
#include <sys/wait.h>

#include "base/timer.h"
#include "kernel/signal.h"
#include "kernel/uio.h"
#include "mm/mm.h"
#include "platform/native.h"
#include "vfs/attr.h"
#include "vfs/context.h"
#include "vfs/file.h"
#include "vfs/name.h"
#include "vfs/open.h"

/* Nothing can kill a process that is dying already, so a dump is cut short after this long. */
#define DUMP_TIME_MAX (10 * NS_PER_SECOND)
#define CHUNK_SIZE (32 * KIB)
#define TABLE_SIZE_MAX (4 * MIB)
#define NOTE_ALIGNMENT 4

/* The bits of /proc/PID/coredump_filter. */
enum {
	DUMP_ANONYMOUS_PRIVATE = 1 << 0,
	DUMP_ANONYMOUS_SHARED = 1 << 1,
	DUMP_FILE_PRIVATE = 1 << 2,
	DUMP_FILE_SHARED = 1 << 3,
	DUMP_HEADERS = 1 << 4,
};

struct core {
	struct task *task;
	struct file *file;
	int64_t deadline;
	struct buffer segments; /* of Elf64_Phdr */
	struct buffer file_ranges, file_names; /* the two halves of NT_FILE */
	uint64_t file_count;
	struct buffer notes;
};

static void core_fini_auto(struct core *core)
{
	file_put(core->file);
	buffer_fini(&core->segments);
	buffer_fini(&core->file_ranges);
	buffer_fini(&core->file_names);
	buffer_fini(&core->notes);
}

static uint64_t bytes_to_dump(const struct mm_region *region, uint32_t filter)
{
	const uint64_t all = region->end - region->start;
	bool named =
		region->file && region->file->dentry && !dentry_is_removed(region->file->dentry);

	if (!(region->prot & PROT_READ))
		return 0;
	if (region->shared)
		return filter & (named ? DUMP_FILE_SHARED : DUMP_ANONYMOUS_SHARED) ? all : 0;
	if (named && (filter & DUMP_FILE_PRIVATE))
		return all;

	/* Which pages of a file have been written is unknown. Text and the first mapping, which
	 * holds the headers, are taken to be clean; the rest may be relocated data. */
	if (named && region->offset == 0 && !(region->prot & PROT_WRITE))
		return filter & DUMP_HEADERS ? PAGE_SIZE : 0;
	if (named && (region->prot & PROT_EXEC))
		return 0;
	return filter & DUMP_ANONYMOUS_PRIVATE ? all : 0;
}

static void note_file(struct core *core, const struct mm_region *region)
{
	const uint64_t range[] = { region->start, region->end, region->offset / PAGE_SIZE };
	const struct path path = { region->file->mount, region->file->dentry };
	char name[PATH_MAX];
	int length = path_format(&path, &core->task->fs->root, name, sizeof(name));

	if (length < 0)
		return;
	buffer_add(&core->file_ranges, range, sizeof(range));
	buffer_add(&core->file_names, name, length + 1);
	core->file_count++;
}

static int add_segment(const struct mm_region *region, void *context)
{
	struct core *core = context;
	const Elf64_Phdr segment = {
		.p_type = PT_LOAD,
		.p_flags = (region->prot & PROT_READ ? PF_R : 0) |
			   (region->prot & PROT_WRITE ? PF_W : 0) |
			   (region->prot & PROT_EXEC ? PF_X : 0),
		.p_vaddr = region->start,
		.p_filesz = bytes_to_dump(region, core->task->process->coredump_filter),
		.p_memsz = region->end - region->start,
		.p_align = PAGE_SIZE,
	};

	buffer_add(&core->segments, &segment, sizeof(segment));
	if (region->file && region->file->dentry)
		note_file(core, region);
	return core->segments.failed || core->file_names.failed ? -ENOMEM : 0;
}

static void add_note(struct core *core, uint32_t type, const void *contents, size_t size)
{
	static const char owner[2 * NOTE_ALIGNMENT] = "CORE", padding[NOTE_ALIGNMENT];
	const Elf64_Nhdr header = { strlen(owner) + 1, size, type };

	buffer_add(&core->notes, &header, sizeof(header));
	buffer_add(&core->notes, owner, sizeof(owner));
	buffer_add(&core->notes, contents, size);
	buffer_add(&core->notes, padding, align_up(size, NOTE_ALIGNMENT) - size);
}

static void add_thread_notes(struct core *core, const siginfo_t *info)
{
	struct task *task = core->task;
	AUTO(free) void *xstate = calloc(1, thread_xstate_size());
	struct elf_prstatus status;

	memset(&status, 0, sizeof(status));
	status.pr_info.si_signo = status.pr_cursig = (short)info->si_signo;
	status.pr_sighold = task->signals.blocked;
	status.pr_pid = task_tid(task);
	status.pr_fpvalid = xstate && thread_get_xstate(task->thread, xstate) == 0;
	memcpy(status.pr_reg, thread_regs(task->thread), sizeof(status.pr_reg));
	add_note(core, NT_PRSTATUS, &status, sizeof(status));
	add_note(core, NT_SIGINFO, info, sizeof(*info));
	if (status.pr_fpvalid)
		add_note(core, NT_FPREGSET, xstate, sizeof(elf_fpregset_t));
}

static void add_process_notes(struct core *core)
{
	struct task *task = core->task;
	const struct mm_layout *layout = &task->mm->layout;
	struct uio arguments =
		uio_guest(task, uaddr(layout->arg_start), layout->arg_end - layout->arg_start);
	AUTO(buffer_fini) struct buffer files = { 0 };
	struct elf_prpsinfo process;

	memset(&process, 0, sizeof(process));
	process.pr_sname = 'R';
	process.pr_uid = task->cred->uid;
	process.pr_gid = task->cred->gid;
	process.pr_pid = task_pid(task);
	memcpy(process.pr_fname, task->comm, sizeof(process.pr_fname));
	for (long i = uio_copy_in(&arguments, process.pr_psargs, ELF_PRARGSZ - 1) - 1; i-- > 0;)
		if (process.pr_psargs[i] == '\0')
			process.pr_psargs[i] = ' ';
	add_note(core, NT_PRPSINFO, &process, sizeof(process));
	add_note(core, NT_AUXV, layout->auxv, sizeof(layout->auxv));

	buffer_pack_u64(&files, core->file_count);
	buffer_pack_u64(&files, PAGE_SIZE);
	buffer_add(&files, core->file_ranges.data, core->file_ranges.size);
	buffer_add(&files, core->file_names.data, core->file_names.size);
	add_note(core, NT_FILE, files.data, files.size);
}

static bool core_write(struct core *core, void *bytes, size_t size, uint64_t offset)
{
	struct uio src = uio_local(bytes, size);

	return offset + size <= task_rlimit(core->task, RLIMIT_CORE) &&
	       file_write_at(core->task, core->file, &src, (int64_t)offset) == (long)size;
}

/* Gives each segment its place, and returns the file's size or 0. */
static uint64_t write_headers(struct core *core)
{
	AUTO(buffer_fini) struct buffer headers = { 0 };
	size_t count = core->segments.size / sizeof(Elf64_Phdr);
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = NATIVE_ELF_MACHINE,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = count + 1,
	};
	const Elf64_Phdr notes = {
		.p_type = PT_NOTE,
		.p_offset = sizeof(header) + sizeof(notes) + core->segments.size,
		.p_filesz = core->notes.size,
		.p_align = NOTE_ALIGNMENT,
	};
	uint64_t end = align_up(notes.p_offset + notes.p_filesz, PAGE_SIZE);

	for (Elf64_Phdr *segment = (Elf64_Phdr *)core->segments.data; count-- > 0; segment++) {
		segment->p_offset = end;
		end += segment->p_filesz;
	}
	buffer_add(&headers, &header, sizeof(header));
	buffer_add(&headers, &notes, sizeof(notes));
	buffer_add(&headers, core->segments.data, core->segments.size);
	buffer_add(&headers, core->notes.data, core->notes.size);
	return !headers.failed && core_write(core, headers.data, headers.size, 0) ? end : 0;
}

/* What is zero, or cannot be read, is left as a hole. */
static bool write_segment(struct core *core, const Elf64_Phdr *segment)
{
	char chunk[CHUNK_SIZE];

	for (uint64_t done = 0; done < segment->p_filesz; done += sizeof(chunk)) {
		size_t size = MIN(segment->p_filesz - done, sizeof(chunk));
		struct uio from = uio_guest(core->task, uaddr(segment->p_vaddr + done), size);
		long count = uio_copy_in(&from, chunk, size);
		bool blank = count <= 0 || memory_is_zero(chunk, count);

		if (clock_now() > core->deadline ||
		    (!blank && !core_write(core, chunk, count, segment->p_offset + done)))
			return false;
		fiber_yield();
	}
	return true;
}

static int core_open(struct core *core)
{
	const struct open_request request = {
		.flags = O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW,
		.mode = S_IRUSR | S_IWUSR,
	};

	name_remove(core->task, (struct name_at){ AT_FDCWD, "core" }, false);
	return path_open_at(core->task, AT_FDCWD, "core", &request, &core->file);
}

/* Returns whether there is a core file, if perhaps a truncated one. */
static bool core_dump(struct task *task, const siginfo_t *info, int64_t deadline)
{
	AUTO(core_fini)
	struct core core = {
		.task = task,
		.deadline = deadline,
		.segments.limit = (PN_XNUM - 2) * sizeof(Elf64_Phdr),
		.file_names.limit = TABLE_SIZE_MAX,
	};

	if (mm_for_each_region(task, add_segment, &core) < 0 || core_open(&core) < 0)
		return false;
	add_thread_notes(&core, info);
	add_process_notes(&core);

	uint64_t size = write_headers(&core);
	bool whole = size > 0;
	for (size_t at = 0; whole && at < core.segments.size; at += sizeof(Elf64_Phdr))
		whole = write_segment(&core, (const Elf64_Phdr *)(core.segments.data + at));
	if (whole && size <= task_rlimit(task, RLIMIT_CORE))
		file_truncate(task, core.file, (int64_t)size);
	return true;
}

void core_terminate(struct task *task, const siginfo_t *info)
{
	struct process *process = task->process;
	struct timer *patience = &process->exit_deadline;
	bool wanted = !process->exiting && !process->undumpable &&
		      task_rlimit(task, RLIMIT_CORE) >= PAGE_SIZE;

	process_terminate(process, info->si_signo);
	if (!wanted)
		return;

	/* The host process must outlast the dump. */
	int64_t deadline = clock_now() + DUMP_TIME_MAX;
	timer_arm(patience, patience->deadline + DUMP_TIME_MAX, patience->fire);
	if (core_dump(task, info, deadline))
		task->exit_status = process->exit_status |= WCOREFLAG;
}
