/* Windows: a descriptor that is lent to one task's stub, which can then read on in it, ask about it
 * and close it with no call (platform/answers.h).
 *
 * The file is in one slot of one table, and nothing else holds it. So only that table leads to it,
 * and the table recalls the window before anyone looks at the slot. A recall brings the file's
 * offset and flags up to date, and closes the descriptor if the guest has. Nothing here suspends.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct fdtable;
struct file;
struct file_window;
struct task;

/* Whether nobody could tell if reads of the file came early, or its close late. */
bool window_suits(const struct file *file);

/* Lends the task's window, in which the caller has put any attributes, and `size` bytes from the
 * file's offset. */
void window_lend(struct task *task, struct file_window *window, int fd, struct file *file,
		 uint32_t size);

/* Lends a window that says that a non-blocking file has nothing to read, if that is so, until its
 * `poll` operation says otherwise. That operation must name one queue. Others may hold such a file.
 */
void window_lend_empty(struct task *task, struct file_window *window, int fd, struct file *file);

void window_recall(struct task *task);

#define WINDOW_ANY_FD (-1)
#define WINDOW_CLOSED_FDS (-2) /* those that the guest has closed */
void window_recall_from(const struct fdtable *table, int fd);

/* For a call that may change a file, or what a read or a close of it does. */
void window_recall_all(void);

/* How often that has happened. */
uint64_t window_recall_count(void);
