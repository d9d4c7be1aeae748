/* A file's attributes, in the forms that guests get. */
#pragma once

#include <sys/stat.h>

struct file;

/* For a file that the present call has opened, and so needs no more news from the host. Returns 0
 * or a negative errno. It writes every byte of both, and reads none. */
int stat_of_new_file(struct file *file, struct stat *stat, struct statx *statx);
