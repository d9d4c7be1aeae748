/* Extended attributes at an `apply`. Like its owner, a file keeps those that the host gave it: the
 * ids in a guest's access control list may mean other users here. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Gives a draft the access list and the user's attributes of the file that it will replace. */
int xattrs_carry_over(int old, int draft);

/* Each sums up what a file's lists grant, leaving out to whom; 0 if there are none. The first takes
 * a change's attributes, and the second any descriptor. */
uint64_t xattrs_sum_lists(struct reader xattrs);
uint64_t xattrs_sum_lists_of(int fd);
