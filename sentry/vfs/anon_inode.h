/* Anonymous inodes are made on demand for files that have none, such as pipes and sockets, so that
 * /proc/PID/fd/N and AT_EMPTY_PATH can lead to them. */
#pragma once

#include "vfs/path.h"

/* The path holds a reference to the file. */
int anon_inode_new(struct file *file, struct path *path);

/* Borrows the file that `inode` stands in for, or returns NULL. */
struct file *anon_inode_file(const struct inode *inode);

/* What fstat() shows of a file that has no inode. */
void anon_inode_stat(struct file *file, struct inode_attr *attr);
