/* Patched copies of the text of C libraries, kept per file, so that each new process starts with
 * its calls already carried by the stub.
 *
 * Making a copy takes longer than a short command does, so none is made until the sandbox has been
 * busy or has started a thread. The processes that began before then change to it at their next
 * call.
 *
 * No other library is patched, and whoever reads or maps this one as data finds it plain. */
#include "mm/source.h"

#include "platform/native.h"
#include "platform/patch.h"
#include "vfs/dentry.h"
#include "vfs/file.h"
#include "vfs/open.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#define TEXT_MAX (4 * MIB)

enum {
	LIBRARIES_MAX = 8,
	HEADERS_MAX = 16,
	CALLS_TO_EARN = 200
};

/* The table only fills: a guest that keeps changing its libraries is left with unpatched ones. */
static struct library {
	struct stat original;
	int fd; /* sealed; negative if the file could not be patched */
	struct stat copy;
	uint64_t start, end; /* the offsets of its text, in whole pages */
} libraries[LIBRARIES_MAX];
static size_t library_count;
static unsigned calls_seen;

static bool is_c_library(const struct dentry *dentry)
{
	static const char *const prefixes[] = { "libc.so",  "libc-2.", "libpthread-2.",
						"ld-linux", "ld-2.",   "ld-musl" };

	for (size_t i = 0; dentry && i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(dentry->name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

bool library_is_common(const struct dentry *dentry)
{
	return is_c_library(dentry) || (dentry && strcmp(dentry->name, "ld.so.cache") == 0);
}

static bool find_text(int fd, Elf64_Phdr *text)
{
	struct {
		Elf64_Ehdr file;
		Elf64_Phdr segments[HEADERS_MAX];
	} head;

	if (pread(fd, &head, sizeof(head), 0) != sizeof(head) ||
	    memcmp(head.file.e_ident, ELFMAG, SELFMAG) != 0 ||
	    head.file.e_machine != NATIVE_ELF_MACHINE || head.file.e_phoff != sizeof(head.file))
		return false;
	for (size_t i = 0; i < MIN(head.file.e_phnum, HEADERS_MAX); i++) {
		*text = head.segments[i];
		if (text->p_type == PT_LOAD && text->p_flags == (PF_R | PF_X))
			return text->p_offset < TEXT_MAX && text->p_filesz < TEXT_MAX &&
			       text->p_filesz == text->p_memsz;
	}
	return false;
}

static bool fill_copy(const struct library *library, int copy, int original, const Elf64_Phdr *text)
{
	size_t size = library->end - library->start;
	size_t skip = text->p_offset - library->start;

	if (ftruncate(copy, (off_t)library->end) < 0)
		return false;

	unsigned char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
				    copy, (off_t)library->start);
	if (pages == MAP_FAILED)
		return false;

	bool done = pread(original, pages, size, (off_t)library->start) >=
			    (ssize_t)(skip + text->p_filesz) &&
		    patch_text(pages + skip, text->p_filesz, size - skip) > 0;
	munmap(pages, size);
	return done;
}

static void library_init(struct library *library, const struct map_source *plain)
{
	Elf64_Phdr text;

	*library = (struct library){ .original = plain->host, .fd = -1 };
	if (!find_text(plain->loan.fd, &text))
		return;
	library->start = align_down(text.p_offset, PAGE_SIZE);
	library->end = align_up(text.p_offset + text.p_filesz, PAGE_SIZE);

	AUTO(close) int copy = memfd_create("picket-text", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (copy >= 0 && fill_copy(library, copy, plain->loan.fd, &text) &&
	    fcntl(copy, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) ==
		    0 &&
	    fstat(copy, &library->copy) == 0)
		library->fd = fd_take(&copy);
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       ns_from_timespec(a->st_ctim) == ns_from_timespec(b->st_ctim);
}

static const struct library *library_for(const struct map_source *plain)
{
	for (size_t i = 0; i < library_count; i++)
		if (is_unchanged(&libraries[i].original, &plain->host))
			return &libraries[i];
	if (library_count == LIBRARIES_MAX)
		return NULL;
	library_init(&libraries[library_count], plain);
	return &libraries[library_count++];
}

/* A static program that maps a C library is likely to be an emulator such as valgrind, which would
 * follow a patch to the stub and find that in no map of its own. */
static bool is_static(const struct mm *mm)
{
	const uint64_t *auxv = mm->layout.auxv;

	for (size_t i = 0; i < MM_AUXV_WORDS && auxv[i] != AT_NULL; i += 2)
		if (auxv[i] == AT_BASE)
			return auxv[i + 1] == 0 && !(mm->exe && is_c_library(mm->exe->dentry));
	return false;
}

bool map_source_patched(struct mm *mm, struct map_source *patched, const struct map_source *plain,
			int64_t offset, size_t length, int prot)
{
	if (prot != (PROT_READ | PROT_EXEC) || !patch_is_wanted() || !plain->loan.name ||
	    !is_c_library(plain->file->dentry) || is_static(mm))
		return false;

	if (calls_seen < CALLS_TO_EARN) {
		mm->awaits_patches = true;
		return false;
	}

	/* A site and its trampoline must arrive together. */
	const struct library *library = library_for(plain);
	if (!library || library->fd < 0 || (uint64_t)offset != library->start ||
	    align_up(length, PAGE_SIZE) != library->end - library->start)
		return false;
	*patched = (struct map_source){
		.file = plain->file,
		.loan = { library->fd, 2 * (library - libraries + 1), true },
		.host = library->copy,
		.patched = true,
	};
	return true;
}

struct texts {
	struct text {
		uint64_t start, end, offset;
		struct path path;
	} of[LIBRARIES_MAX];
	size_t count;
};

/* Text with pages of its own has been written to, by a debugger perhaps. */
static int collect_text(const struct mm_region *region, void *context)
{
	struct texts *texts = context;
	const struct mm_file *file = region->file;

	if (file && !file->patched && is_c_library(file->dentry) && file->dentry->cached &&
	    file->dentry->inode == file->inode && region->prot == (PROT_READ | PROT_EXEC) &&
	    !region->shared && !(region->details & REGION_HAS_OWN_PAGES))
		texts->of[texts->count++] =
			(struct text){ region->start, region->end, region->offset,
				       path_get(&(struct path){ file->mount, file->dentry }) };
	return texts->count == LIBRARIES_MAX;
}

/* Only a task that has its memory to itself changes over. Another could unmap the text by the
 * direct lane, unseen, and have whatever it put there replaced. */
void mm_patch_now(struct task *task)
{
	struct texts texts;

	if (!task->mm->awaits_patches || task->mm->references > 1)
		return;
	calls_seen = CALLS_TO_EARN;
	task->mm->awaits_patches = false;
	texts.count = 0;
	mm_for_each_region_in_detail(task, collect_text, &texts);
	for (struct text *text = texts.of; text < texts.of + texts.count; text++) {
		AUTO(file_put) struct file *file = NULL;

		if (path_open_plain(task, &text->path, O_RDONLY, &file) == 0)
			mm_map(task, text->start, text->end - text->start, PROT_READ | PROT_EXEC,
			       MAP_PRIVATE | MAP_FIXED, file, (int64_t)text->offset);
		path_put(&text->path);
	}
}

void mm_patch_when_due(struct task *task)
{
	if (calls_seen == CALLS_TO_EARN || ++calls_seen == CALLS_TO_EARN)
		mm_patch_now(task);
}
