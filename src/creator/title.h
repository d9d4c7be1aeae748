/* What ps(1) shows for the creator, and for the processes that it forks. */
#pragma once

/* Titles overwrite the arguments, which are of no use afterwards. */
void title_init(int argc, char **argv);

/* Names the process, and shows "NAME ID" as its command line. */
void title_set(const char *name, const char *id);

/* Changes the command line alone. */
void title_show(const char *text);
