/* The files of /proc/PID that look into its memory. */
#include "fs/proc/node.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "kernel/usage.h"
#include "mm/mm.h"
#include "vfs/file_snapshot.h"

#define MAPS_NAME_COLUMN 73
#define MEM_CHUNK (16 * KIB)

/* Appends as much of the range as can be read. */
static void copy_range(struct task *task, uint64_t start, uint64_t end, struct buffer *out)
{
	size_t size = end > start ? end - start : 0;
	void *room = size > 0 ? buffer_reserve(out, size) : NULL;
	struct uio from = uio_guest(task, uaddr(start), size);
	long count = room ? uio_copy_in(&from, room, size) : 0;

	if (count > 0)
		buffer_commit(out, count);
}

int proc_show_cmdline(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	struct task *target;

	if (proc_live_task(node, NULL, &target) < 0)
		return 0;

	const struct mm_layout *layout = &target->mm->layout;
	copy_range(target, layout->arg_start, layout->arg_end, out);
	if (out->size == 0 || out->data[out->size - 1] == '\0')
		return 0;

	/* The program has given itself a title, which runs on into its environment. */
	copy_range(target, layout->env_start, MIN(layout->env_end, layout->env_start + PAGE_SIZE),
		   out);
	out->size = MIN(strlen(out->data) + 1, out->size);
	return 0;
}

/* A process with no memory left reads as empty. */
static int empty_if_gone(int result)
{
	return result == -ENOENT ? 0 : result;
}

int proc_show_environ(const struct synth_node *node, struct task *task, struct buffer *out)
{
	struct task *target;
	int result = proc_live_task(node, task, &target);

	if (result == 0)
		copy_range(target, target->mm->layout.env_start, target->mm->layout.env_end, out);
	return empty_if_gone(result);
}

int proc_show_auxv(const struct synth_node *node, struct task *task, struct buffer *out)
{
	struct task *target;
	int result = proc_live_task(node, task, &target);

	for (size_t i = 0; result == 0 && i < MM_AUXV_WORDS; i += 2) {
		const uint64_t *pair = &target->mm->layout.auxv[i];

		buffer_add(out, pair, 2 * sizeof(*pair));
		if (pair[0] == AT_NULL)
			break;
	}
	return empty_if_gone(result);
}

struct map_printer {
	struct task *viewer;
	struct buffer *out;
	const char *details; /* what is left of the host's smaps, or NULL */
};

static void print_region_name(const struct mm_region *region, const struct map_printer *printer)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	const struct mm_file *file = region->file;

	if (file && file->dentry)
		proc_print_path(&(struct path){ file->mount, file->dentry }, printer->viewer,
				&name);
	else
		buffer_add_text(&name, region->shared ? "/dev/zero (deleted)" : region->label);

	for (size_t i = 0; i < name.size; i++) {
		if (name.data[i] == '\n')
			buffer_add_text(printer->out, "\\012");
		else
			buffer_add(printer->out, &name.data[i], 1);
	}
}

/* In smaps, a region's own line starts with its address and the others with a capital letter. */
static const char *copy_details(const char *line, struct buffer *out)
{
	while (*line >= 'A' && *line <= 'Z') {
		const char *end = strchrnul(line, '\n');

		if (out)
			buffer_printf(out, "%.*s\n", (int)(end - line), line);
		line = *end ? end + 1 : end;
	}
	return line;
}

static void print_region_details(const struct mm_region *region, struct map_printer *printer)
{
	while (printer->details) {
		uint64_t start = strtoull(printer->details, NULL, 16);
		const char *end = strchr(printer->details, '\n');

		if (!end || start > region->start)
			return;
		printer->details =
			copy_details(end + 1, start == region->start ? printer->out : NULL);
	}
}

static int print_region(const struct mm_region *region, void *context)
{
	struct map_printer *printer = context;
	struct buffer *out = printer->out;
	const struct inode *inode = region->file ? region->file->inode : NULL;
	dev_t device = inode ? inode->attr.dev : 0;
	size_t line_start = out->size;

	buffer_printf(out, "%08lx-%08lx %c%c%c%c %08lx %02x:%02x %lu ", region->start, region->end,
		      region->prot & PROT_READ ? 'r' : '-', region->prot & PROT_WRITE ? 'w' : '-',
		      region->prot & PROT_EXEC ? 'x' : '-', region->shared ? 's' : 'p',
		      region->offset, major(device), minor(device), inode ? inode->attr.ino : 0);
	if (inode || region->shared || region->label[0]) {
		buffer_printf(
			out, "%*s",
			(int)(MAPS_NAME_COLUMN - MIN(out->size - line_start, MAPS_NAME_COLUMN)),
			"");
		print_region_name(region, printer);
	}
	buffer_add_text(out, "\n");
	print_region_details(region, printer);
	return out->failed ? -ENOMEM : 0;
}

static int show_regions(const struct synth_node *node, struct task *task, bool detailed,
			struct buffer *out)
{
	AUTO(buffer_fini) struct buffer details = { .limit = out->limit };
	struct task *target;

	int result = proc_live_task(node, task, &target);
	if (result == 0 && detailed)
		result = task_read_host_file(target, "smaps", &details);
	if (result < 0)
		return empty_if_gone(result);

	struct map_printer printer = { task, out, details.data };
	/* The figures in smaps are the host's, for its own regions. */
	return detailed ? mm_for_each_region(target, print_region, &printer)
			: mm_for_each_shown_region(target, print_region, &printer);
}

int proc_show_maps(const struct synth_node *node, struct task *task, struct buffer *out)
{
	return show_regions(node, task, false, out);
}

int proc_show_smaps(const struct synth_node *node, struct task *task, struct buffer *out)
{
	return show_regions(node, task, true, out);
}

int proc_show_smaps_rollup(const struct synth_node *node, struct task *task, struct buffer *out)
{
	struct task *target;

	return proc_live_task(node, task, &target)
		       ?: task_read_host_file(target, "smaps_rollup", out);
}

/* An open /proc/PID/mem is bound to the memory of that moment, so it cannot follow its task into
 * a more privileged program. */
static struct task *mem_target(const struct file *file)
{
	struct task *target;

	if (!file->private || proc_live_task(synth_node_of(file->inode), NULL, &target) < 0)
		return NULL;
	return target->mm == file->private ? target : NULL;
}

static long mem_transfer(struct file *file, struct uio *data, struct file_io *io, bool write)
{
	static char chunk[MEM_CHUNK];
	struct task *target = mem_target(file);
	long total = 0;

	while (target && data->left > 0) {
		long count = (long)MIN(data->left, sizeof(chunk));

		if (write)
			count = uio_copy_in(data, chunk, count);
		if (count > 0)
			count = guest_force(target, write, chunk, uaddr(io->pos), count);
		if (count > 0 && !write)
			count = uio_copy_out(data, chunk, count);
		if (count <= 0)
			return total ?: count;
		io->pos += count;
		total += count;
		if (count < (long)sizeof(chunk))
			break;
	}
	return total;
}

static long read_step(struct file *file, struct uio *dst, struct file_io *io)
{
	return mem_transfer(file, dst, io, false);
}

static long write_step(struct file *file, struct uio *src, struct file_io *io)
{
	return mem_transfer(file, src, io, true);
}

static long mem_read(struct file *file, struct uio *dst, struct file_io *io)
{
	return file_io_in_steps(file, dst, io, read_step);
}

static long mem_write(struct file *file, struct uio *src, struct file_io *io)
{
	return file_io_in_steps(file, src, io, write_step);
}

static int64_t mem_seek(struct file *file, int64_t offset, int whence)
{
	return whence > SEEK_CUR ? -EINVAL : file_seek_within(file, offset, whence, 0);
}

static void mem_release(struct file *file)
{
	if (file->private)
		mm_put(file->private);
}

static void mem_rebind(struct snapshot *snapshot UNUSED, void *object)
{
	struct file *file = object;
	const struct synth_node *node = file->inode ? synth_node_of(file->inode) : NULL;
	struct task *target;

	if (node && node->entry->open == proc_open_mem && proc_live_task(node, NULL, &target) == 0)
		file->private = mm_get(target->mm);
}

static void mem_snapshot(struct snapshot *snapshot, struct file *file)
{
	bool bound = mem_target(file);

	snapshot_file_path(snapshot, file);
	snapshot_bool(snapshot, &bound);
	if (bound)
		snapshot_later(snapshot, SNAPSHOT_RESUME, mem_rebind, file);
}

static const struct file_ops mem_ops = {
	.name = "proc-mem",
	.read = mem_read,
	.write = mem_write,
	.seek = mem_seek,
	.release = mem_release,
	.snapshot = mem_snapshot,
};
FILE_KIND(mem_ops);

int proc_open_mem(const struct synth_node *node, struct task *task, struct file *file)
{
	struct task *target;
	int result = proc_live_task(node, task, &target);

	if (result == 0)
		file_set_ops(file, &mem_ops, mm_get(target->mm));
	return result == -ENOENT ? -ESRCH : result;
}
