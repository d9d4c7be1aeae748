#include "mm/patched_text.h"

#include "kernel/charge.h"
#include "mm/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

/* Each text has a range of numbers to itself. */
#define EDITIONS_PER_TEXT (UINT64_C(1) << 16)

/* A mapping shows zeroes after the end of its file. */
static bool read_page(int fd, uint64_t offset, unsigned char page[static PAGE_SIZE])
{
	ssize_t size = pread(fd, page, PAGE_SIZE, (off_t)offset);

	if (size > 0)
		memset(page + size, 0, PAGE_SIZE - size);
	return size > 0;
}

static bool open_text(struct map_source *source, struct task *task, struct file *file,
		      uint64_t offset, size_t size)
{
	return map_source_open(source, task, file, (int64_t)offset, size, PROT_READ | PROT_EXEC,
			       false) == 0 &&
	       !source->anonymous;
}

bool patched_text_matches(const struct patched_text *text, struct task *task, struct file *file,
			  uint64_t file_offset)
{
	AUTO(map_source_close) struct map_source source = { 0 };
	unsigned char page[PAGE_SIZE];

	if (file_offset != text->file_offset ||
	    !open_text(&source, task, file, file_offset, text->patcher.capacity))
		return false;
	for (size_t i = 0; i < text->page_count; i++)
		if (!read_page(source.loan.fd, file_offset + text->pages[i].offset, page) ||
		    memcmp(page, text->pages[i].original, PAGE_SIZE) != 0)
			return false;
	return true;
}

static bool load_page(struct patched_text *text, int fd, uint64_t within)
{
	uint64_t offset = align_down(MIN(within, text->patcher.capacity - 1), PAGE_SIZE);

	for (size_t i = 0; i < text->page_count; i++)
		if (text->pages[i].offset == offset)
			return true;

	AUTO(charged_free)
	unsigned char *original =
		text->page_count < PATCHED_PAGES_MAX ? charged_alloc(PAGE_SIZE) : NULL;
	if (!original || !read_page(fd, text->file_offset + offset, original))
		return false;
	memcpy(text->patcher.text + offset, original, PAGE_SIZE);
	text->pages[text->page_count++] =
		(struct patched_page){ .offset = offset, .original = TAKE(original) };
	return true;
}

static bool reserve_copy(struct patched_text *text, uint64_t file_offset, uint64_t size)
{
	static uint64_t texts_made;
	size_t capacity = align_up(size, PAGE_SIZE);
	void *copy = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (copy == MAP_FAILED)
		return false;
	madvise(copy, capacity, MADV_NOHUGEPAGE);
	text->file_offset = file_offset;
	text->patcher = (struct patcher){ .text = copy, .size = size, .capacity = capacity };
	text->first_edition = ++texts_made * EDITIONS_PER_TEXT;
	return true;
}

static bool publish(struct patched_text *text)
{
	AUTO(close) int fd = memfd_create("picket-text", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct stat status;

	for (struct patched_page *page = text->pages; page < text->pages + text->page_count;
	     page++) {
		const unsigned char *bytes = text->patcher.text + page->offset;

		if (memcmp(bytes, page->original, PAGE_SIZE) != 0 &&
		    pwrite(fd, bytes, PAGE_SIZE, (off_t)(text->file_offset + page->offset)) !=
			    PAGE_SIZE)
			return false;
	}
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0 ||
	    fstat(fd, &status) < 0)
		return false;

	for (struct patched_page *page = text->pages; page < text->pages + text->page_count; page++)
		page->is_changed =
			memcmp(text->patcher.text + page->offset, page->original, PAGE_SIZE) != 0;
	if (text->edition)
		close(text->fd);
	text->fd = fd_take(&fd);
	text->status = status;
	text->edition = MAX(text->edition + 1, text->first_edition);
	return true;
}

/* The last page comes first, since it has the trampolines. Next is the page of the first patch,
 * which may have the exits. */
bool patched_text_add(struct patched_text *text, struct task *task, struct file *file,
		      uint64_t file_offset, uint64_t size, const struct text_site *site)
{
	AUTO(map_source_close) struct map_source source = { 0 };

	if (!text->patcher.exit_frugal)
		patched_text_fini(text);
	return open_text(&source, task, file, file_offset, size) &&
	       (text->patcher.text || reserve_copy(text, file_offset, size)) &&
	       load_page(text, source.loan.fd, size - 1) &&
	       load_page(text, source.loan.fd, site->offset) &&
	       load_page(text, source.loan.fd, site->offset + PATCH_REACH) &&
	       load_page(text, source.loan.fd, site->offset - MIN(site->offset, PATCH_REACH)) &&
	       patch_site(&text->patcher, site->offset, site->number, site->frugal) &&
	       publish(text);
}

void patched_text_fini(struct patched_text *text)
{
	if (text->edition)
		close(text->fd);
	if (text->patcher.text)
		munmap(text->patcher.text, text->patcher.capacity);
	for (size_t i = 0; i < text->page_count; i++)
		charged_free(text->pages[i].original);
	*text = (struct patched_text){ 0 };
}
