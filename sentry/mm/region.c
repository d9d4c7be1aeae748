/* Reading the host's /proc/PID/maps. A guest can choose the name of a mapped file, but the host
 * escapes newlines in it, and only the names of anonymous regions are looked at. */
#include "mm/mm.h"

#include "mm/image.h"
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
	region->imaged = !region->file && !region->shared && image_is_inode(region->host_inode);
	if (region->imaged) {
		region->host_device = 0;
		region->host_inode = 0;
		region->offset = 0;
	}
	region->details = 0;
	region->label = label_of(mm, region, line + strspn(line, " "));
	return !thread_owns_range(region->start, region->end);
}

/* In smaps, lines of "Name: value" follow a region's own. Returns whether this was the last. */
static bool parse_detail(const char *line, struct mm_region *region)
{
	static const struct {
		const char *name;
		enum region_detail detail;
	} flags[] = {
		{ " mw", REGION_MAY_WRITE },
		{ " gd", REGION_GROWS_DOWN },
		{ " dc", REGION_NOT_FORKED },
		{ " wf", REGION_WIPED_ON_FORK },
	};
	const char *value = strchrnul(line, ':');

	if (!strncmp(line, "Anonymous:", strlen("Anonymous:")) ||
	    !strncmp(line, "Swap:", strlen("Swap:")))
		region->details |= strtoull(value + 1, NULL, 10) ? REGION_HAS_OWN_PAGES : 0;
	if (!strncmp(line, "Shared_Dirty:", strlen("Shared_Dirty:")))
		region->details |= strtoull(value + 1, NULL, 10) ? REGION_SHARES_PAGES : 0;
	if (strncmp(line, "VmFlags:", strlen("VmFlags:")) != 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		region->details |= strstr(value, flags[i].name) ? flags[i].detail : 0;
	return true;
}

static int read_regions(struct task *task, bool in_detail,
			int (*visit)(const struct mm_region *, void *context), void *context)
{
	if (!task->thread || !task->mm)
		return -ESRCH;

	AUTO(close)
	int maps = platform_open_proc(thread_host_tid(task->thread), in_detail ? "smaps" : "maps",
				      O_RDONLY);
	struct mm_region region = { 0 };
	bool is_guests = false;
	char text[CHUNK_SIZE];
	size_t size = 0;
	ssize_t added;

	if (maps < 0)
		return maps;
	while ((added = read(maps, text + size, sizeof(text) - size)) > 0) {
		char *line = text;

		size += added;
		for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
			bool is_whole = !in_detail;

			*end = '\0';
			if (*line >= 'A' && *line <= 'Z')
				is_whole = parse_detail(line, &region);
			else
				is_guests = parse_line(task->mm, line, &region);

			int result = is_whole && is_guests ? visit(&region, context) : 0;
			if (result)
				return result;
		}
		size -= line - text;
		memmove(text, line, size);
	}
	return added < 0 ? -errno : 0;
}

int mm_for_each_region(struct task *task, int (*visit)(const struct mm_region *, void *context),
		       void *context)
{
	return read_regions(task, false, visit, context);
}

int mm_for_each_region_in_detail(struct task *task,
				 int (*visit)(const struct mm_region *, void *context),
				 void *context)
{
	return read_regions(task, true, visit, context);
}

struct joiner {
	struct mm_region held; /* empty at first */
	int (*visit)(const struct mm_region *, void *context);
	void *context;
};

static bool continues_text(const struct mm_region *first, const struct mm_region *next)
{
	return first->file && next->file && (first->file->patched || next->file->patched) &&
	       first->file->inode == next->file->inode && first->end == next->start &&
	       first->prot == next->prot && first->shared == next->shared &&
	       first->offset + (first->end - first->start) == next->offset;
}

static int join_region(const struct mm_region *region, void *context)
{
	struct joiner *joiner = context;
	struct mm_region *held = &joiner->held;

	if (continues_text(held, region)) {
		held->end = region->end;
		held->file = region->file;
		return 0;
	}

	int result = held->end ? joiner->visit(held, joiner->context) : 0;
	*held = *region;
	return result;
}

int mm_for_each_shown_region(struct task *task,
			     int (*visit)(const struct mm_region *, void *context), void *context)
{
	struct joiner joiner = { .visit = visit, .context = context };
	int result = mm_for_each_region(task, join_region, &joiner);

	return result == 0 && joiner.held.end ? visit(&joiner.held, context) : result;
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
