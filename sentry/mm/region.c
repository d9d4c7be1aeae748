/* Reading the host's /proc/PID/maps. A guest can choose the name of a mapped file, but the host
 * escapes newlines in it, and only the names of anonymous regions are looked at. */
#include "mm/mm.h"

#include "mm/source.h"
#include "platform/platform.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

/* Holds the longest line: a path of which every byte is escaped. */
#define CHUNK_SIZE (20 * KIB)

static const char *label_of(const struct mm *mm, const struct mm_region *region, const char *name)
{
	static const char *const labels[] = { "[stack]", "[vdso]", "[vvar]", "[vvar_vclock]",
					      "[vsyscall]" };

	if (region->host_inode)
		return "";
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
		if (strcmp(name, labels[i]) == 0)
			return labels[i];
	if (region->start <= mm->layout.start_stack && mm->layout.start_stack < region->end)
		return "[stack]";
	return region->start < mm->layout.brk && region->end > mm->layout.start_brk ? "[heap]" : "";
}

/* "start-end rwxp offset major:minor inode   name" */
static bool parse_line(const struct mm *mm, char *line, struct mm_region *region)
{
	region->start = strtoull(line, &line, 16);
	region->end = strtoull(line + (*line == '-'), &line, 16);
	if (strnlen(line, sizeof(" rwxp")) < sizeof(" rwxp"))
		return false;
	region->prot = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
		       (line[3] == 'x' ? PROT_EXEC : 0);
	region->shared = line[4] == 's';
	region->offset = strtoull(line + strlen(" rwxp"), &line, 16);

	unsigned major = strtoul(line, &line, 16);
	unsigned minor = strtoul(line + (*line == ':'), &line, 16);
	region->host_device = makedev(major, minor);
	region->host_inode = strtoull(line, &line, 10);
	region->file = region->host_inode
			       ? mm_find_file(mm, region->host_device, region->host_inode)
			       : NULL;
	region->label = label_of(mm, region, line + strspn(line, " "));
	return !thread_owns_range(region->start, region->end);
}

int mm_for_each_region(struct task *task, int (*visit)(const struct mm_region *, void *context),
		       void *context)
{
	if (!task->thread || !task->mm)
		return -ESRCH;

	AUTO(close) int maps = platform_open_proc(thread_host_tid(task->thread), "maps", O_RDONLY);
	char text[CHUNK_SIZE];
	size_t size = 0;
	ssize_t added;

	if (maps < 0)
		return maps;
	while ((added = read(maps, text + size, sizeof(text) - size)) > 0) {
		char *line = text;

		size += added;
		for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
			struct mm_region region;

			*end = '\0';

			int result =
				parse_line(task->mm, line, &region) ? visit(&region, context) : 0;
			if (result)
				return result;
		}
		size -= line - text;
		memmove(text, line, size);
	}
	return added < 0 ? -errno : 0;
}

static int match_address(const struct mm_region *region, void *context)
{
	struct mm_region *wanted = context;

	if (region->end <= wanted->start)
		return 0;
	if (region->start > wanted->start)
		return -EFAULT;
	*wanted = *region;
	return 1;
}

int mm_find_region(struct task *task, uint64_t address, struct mm_region *region)
{
	struct mm_region found = { .start = address };

	if (mm_for_each_region(task, match_address, &found) != 1)
		return -EFAULT;
	*region = found;
	return 0;
}
