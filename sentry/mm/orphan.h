/* Files that have lost their last name and their last descriptor, and that only mappings keep.
 *
 * Such a file must give its space back when it is unmapped, but munmap() goes by the direct lane
 * unseen. So the sentry looks at the maps of those who had it: when it becomes an orphan, when its
 * space is wanted, and meanwhile at growing intervals. */
#pragma once

#include <stdbool.h>

struct inode;

/* Call it when a file has neither names nor open files any more. May put the inode's last reference
 * but the caller's. */
void orphan_note(struct inode *inode);

bool orphans_exist(void);

/* Lets go of every orphan that is no longer mapped. Costs nothing while there are none. */
void orphans_release(void);

/* For mm.c: no address space has the file any more. */
void orphan_forget(struct inode *inode);
