/* Diverts the call sites of guest code to the stub. */
#pragma once

#include "base/macro.h"

struct thread;

enum {
	PATCH_GAP_SIZES = 16,
	PATCH_REACH = 256, /* how far on either side of a site patch_site() reads */
};

/* The patching of one copy of an executable segment. Set the first three, and zero the rest. */
struct patcher {
	unsigned char *text;
	size_t size; /* of its code */
	size_t capacity; /* the bytes from there to here are free */
	size_t slack_used;
	size_t searched[PATCH_GAP_SIZES], search_end; /* for padding of each size */
	size_t exit_known, exit_any, exit_frugal; /* jumps to the stub's entries */
};

/* Whether this sandbox's guests can use patched code. */
bool patch_is_wanted(void);

/* Patches, in place, a copy of an executable segment whose first `size` bytes are code, and whose
 * bytes up to `capacity` are free. Returns how many sites it diverted. */
size_t patch_text(unsigned char *text, size_t size, size_t capacity);

/* Whether a site that has made this call, and not through the stub, would gain by a patch. */
bool patch_suits(int number);

/* Diverts one such site, whose syscall instruction is at offset `call`. With `frugal`, its calls
 * will use no stack. It changes only the site's page and the free bytes. A thread may be anywhere
 * in the old pages when the new ones replace them, if the free bytes come first and then the pages
 * of each site in turn. */
bool patch_site(struct patcher *patcher, size_t call, int number, bool frugal);

/* Puts back what each site had, in a copy of the thread's patched text at `address`. That copy then
 * runs with neither the other pages of its patches nor this stub. */
void patch_undo(struct thread *thread, unsigned char *copy, size_t size, uint64_t address);
