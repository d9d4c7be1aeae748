#include "mm/hot_sites.h"

#include "kernel/scope.h"
#include "mm/patched_text.h"
#include "platform/pagemap.h"
#include "platform/patch.h"
#include "platform/platform.h"
#include "vfs/file.h"
#include "vfs/inode.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#define TEXT_PROT (PROT_READ | PROT_EXEC)

enum {
	PROGRAMS_MAX = 12,
	SITES_MAX = 96,
	CALLS_TO_EARN = 24,
};

/* The file's identity is only a hint: the pages are compared with the file before each use. A
 * process can jump anywhere in its text, and so choose patches that would break it. So only those
 * with the same rights share them. */
struct program_key {
	uint64_t device, inode, text_size;
	uintptr_t scope;
	uint32_t exec_id, user;
};

static struct program_sites {
	struct program_key key; /* all 0 while it is free */
	struct mutex lock; /* held while `text` is in use */
	uint64_t last_used;
	struct hot_site {
		uint32_t offset; /* from the first page of the text; 0 while it is free */
		uint8_t calls;
		bool is_patched;
	} sites[SITES_MAX];
	struct patched_text text;
} programs[PROGRAMS_MAX];

static uint64_t text_start(const struct mm *mm)
{
	return align_down(mm->layout.start_code, PAGE_SIZE);
}

static struct program_key key_of(const struct task *task)
{
	const struct mm *mm = task->mm;
	const struct scope *scope = task->process->scope;

	while (scope->parent && scope_may_inspect(scope, scope->parent))
		scope = scope->parent;
	return (struct program_key){
		.device = mm->exe->inode->attr.dev,
		.inode = mm->exe->inode->attr.ino,
		.text_size = mm->layout.end_code - text_start(mm),
		.scope = (uintptr_t)scope,
		.exec_id = scope->exec_id,
		.user = task->cred->euid,
	};
}

static void forget(struct program_sites *program)
{
	patched_text_fini(&program->text);
	memset(program->sites, 0, sizeof(program->sites));
}

/* With `make`, it takes the place of the program that has been idle for longest. */
static struct program_sites *program_of(const struct task *task, bool make)
{
	static uint64_t uses;
	const struct program_key key = key_of(task);
	struct program_sites *oldest = NULL;

	for (struct program_sites *program = programs; program < programs + PROGRAMS_MAX;
	     program++) {
		if (memcmp(&program->key, &key, sizeof(key)) == 0) {
			program->last_used = ++uses;
			return program;
		}
		if (!program->lock.locked && (!oldest || program->last_used < oldest->last_used))
			oldest = program;
	}
	if (!make || !oldest)
		return NULL;
	forget(oldest);
	oldest->key = key;
	oldest->last_used = ++uses;
	return oldest;
}

static struct hot_site *site_of(struct program_sites *program, uint32_t offset)
{
	for (struct hot_site *site = program->sites; site < program->sites + SITES_MAX; site++) {
		if (!site->offset)
			site->offset = offset;
		if (site->offset == offset)
			return site;
	}
	return NULL;
}

static void add_pages(struct map_batch *batch, const struct patched_text *text, uint64_t address)
{
	struct map_source source = { .file = batch->task->mm->exe,
				     .loan.fd = text->fd,
				     .host = text->status,
				     .patched = true };

	/* A sibling may fork as soon as one page is mapped, so both notes come first. */
	batch->task->mm->patch_edition = text->edition;
	if (batch->result >= 0)
		batch->result = mm_note_source(batch->task->mm, &source);
	for (size_t i = 0; i < text->page_count; i++)
		if (text->pages[i].is_changed)
			batch_map_source(batch, address + text->pages[i].offset, PAGE_SIZE,
					 TEXT_PROT, MAP_PRIVATE, &source,
					 (int64_t)(text->file_offset + text->pages[i].offset));
}

void hot_sites_map(struct map_batch *batch, uint64_t text_offset)
{
	struct mm *mm = batch->task->mm;
	struct program_sites *program =
		mm->watched || !mm->exe->inode ? NULL : program_of(batch->task, false);

	if (!program || !program->text.edition || program->lock.locked)
		return;

	MUTEX_GUARD(&program->lock);
	if (!patched_text_matches(&program->text, batch->task, mm->exe,
				  align_down(text_offset, PAGE_SIZE))) {
		forget(program);
		return;
	}
	add_pages(batch, &program->text, text_start(mm));
	batch_flush(batch);
}

struct survey {
	const struct mm *mm;
	uint64_t covered; /* up to this address, the text is as exec mapped it */
	uint64_t file_offset; /* of its first page */
};

static int survey_region(const struct mm_region *region, void *context)
{
	struct survey *survey = context;
	uint64_t start = text_start(survey->mm);

	if (region->end <= start)
		return 0;
	if (survey->covered == start)
		survey->file_offset = region->offset + (start - region->start);
	if (region->start > survey->covered || !region->file ||
	    region->file->inode != survey->mm->exe->inode || region->shared ||
	    region->prot != TEXT_PROT ||
	    region->offset + (start - region->start) != survey->file_offset)
		return -EINVAL;
	survey->covered = region->end;
	return survey->covered >= survey->mm->layout.end_code;
}

static void note_own_page(void *found, UNUSED uint64_t start, UNUSED uint64_t end)
{
	*(bool *)found = true;
}

/* Such a page has been written to, by a debugger perhaps. */
static bool has_own_pages(struct task *task, const struct patched_text *text)
{
	AUTO(close)
	int pagemap = platform_open_proc(thread_host_tid(task->thread), "pagemap", O_RDONLY);
	bool found = false;

	for (size_t i = 0; i < text->page_count && !found; i++) {
		uint64_t page = text_start(task->mm) + text->pages[i].offset;

		found |= pagemap_read_each_own(pagemap, page, page + PAGE_SIZE, note_own_page,
					       &found) < 0;
	}
	return found;
}

/* A process that has the patches of a record since forgotten keeps those: the two would not mix. */
static bool bring_up_to_date(struct task *task, struct program_sites *program,
			     struct hot_site *site)
{
	struct mm *mm = task->mm;
	struct patched_text *text = &program->text;
	struct survey survey = { .mm = mm, .covered = text_start(mm) };
	struct map_batch batch = { .task = task };

	if (mm_for_each_region(task, survey_region, &survey) != 1)
		return false;
	if (text->page_count && !patched_text_matches(text, task, mm->exe, survey.file_offset)) {
		forget(program);
		return true;
	}
	if (mm->patch_edition && !patched_text_has_edition(text, mm->patch_edition))
		return false;
	if (!site->is_patched) {
		/* A thread with no stack for signals must have room for them on its own. */
		const struct text_site wanted = { site->offset, (int)task->call.number,
						  task->signals.stack.size != 0 };

		site->is_patched = patched_text_add(text, task, mm->exe, survey.file_offset,
						    program->key.text_size, &wanted);
	}
	if (!site->is_patched)
		return true;
	if (has_own_pages(task, text))
		return false;
	add_pages(&batch, text, text_start(mm));
	return batch_flush(&batch) == 0;
}

void hot_sites_note_call(struct task *task)
{
	struct mm *mm = task->mm;
	uint64_t call = task->call.ip - SYSCALL_INSTRUCTION_SIZE;

	if (call <= mm->layout.start_code || call >= mm->layout.end_code || mm->watched ||
	    mm->stays_unpatched || !mm->exe || !mm->exe->inode ||
	    !patch_suits((int)task->call.number) ||
	    mm->layout.end_code - text_start(mm) > PATCHED_TEXT_MAX)
		return;

	struct program_sites *program = program_of(task, true);
	struct hot_site *site = program ? site_of(program, call - text_start(mm)) : NULL;
	if (!site || program->lock.locked)
		return;
	if (site->is_patched ? mm->patch_edition == program->text.edition
			     : site->calls == CALLS_TO_EARN || ++site->calls < CALLS_TO_EARN)
		return;

	MUTEX_GUARD(&program->lock);
	mm->stays_unpatched = !bring_up_to_date(task, program, site);
}
