/* The few pages of one program's text that have patches, in a sealed file that guests can map.
 *
 * Each new patch makes a new *edition* of that file. It has all that the earlier ones had, at the
 * same places, so a running process can change over one page at a time, in the order of `pages`. */
#pragma once

#include "kernel/task.h"
#include "platform/patch.h"

#include <sys/stat.h>

#define PATCHED_TEXT_MAX (512 * MIB)

struct file;

enum {
	PATCHED_PAGES_MAX = 40
};

/* All zeroes is an empty one. */
struct patched_text {
	uint64_t file_offset; /* of the text's first page */
	struct patcher patcher; /* its copy of the text has only `pages` */
	struct patched_page {
		uint64_t offset; /* in the text */
		unsigned char *original;
		bool is_changed;
	} pages[PATCHED_PAGES_MAX];
	size_t page_count;
	uint64_t first_edition, edition; /* 0 for none; no number is used twice */
	int fd; /* the edition, with the offsets of the program's file */
	struct stat status; /* of `fd` */
};

struct text_site {
	uint64_t offset; /* of the syscall instruction, in the text */
	int number;
	bool frugal; /* as for patch_site() */
};

/* Returns whether there is a new edition, with the site patched. */
SUSPENDS bool patched_text_add(struct patched_text *text, struct task *task, struct file *file,
			       uint64_t file_offset, uint64_t size, const struct text_site *site);

/* Whether the file has the pages from which it was made. */
SUSPENDS bool patched_text_matches(const struct patched_text *text, struct task *task,
				   struct file *file, uint64_t file_offset);

static inline bool patched_text_has_edition(const struct patched_text *text, uint64_t edition)
{
	return text->edition && edition >= text->first_edition && edition <= text->edition;
}

void patched_text_fini(struct patched_text *text);
