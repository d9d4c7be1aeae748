/* What the cgroup files share. */
#pragma once

#include <limits.h>

#include "oci/cgroup.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CGROUP_UNIFIED "unified"
#define CGROUP_FIX "run as root, or on cgroup v2 under `systemd-run --user --scope -p Delegate=yes`"
#define CGROUP_FILE_MAX MIB
#define CGROUP_SHARES_MAX 262144U
#define CGROUP_WEIGHT_MAX 10000U

/* Reads FOLDER/FILE, for the caller to free; NULL if it cannot. */
char *cgroup_file_read(const char *folder, const char *file);
int cgroup_file_write(const char *folder, const char *file, const char *text);

/* The folder that has `file`, whose controller is the first part of its name; or NULL. */
const char *cgroup_folder_of(const struct cgroup *cgroup, const char *file);

/* Reads one word of a file as a number. "max", -1 and a missing file read as UINT64_MAX. */
uint64_t cgroup_read_word(const struct cgroup *cgroup, const char *file, unsigned word);

/* In microseconds, read in that way. */
uint64_t cgroup_cpu_quota(const struct cgroup *cgroup);
uint64_t cgroup_cpu_period(const struct cgroup *cgroup);

/* Chooses the name of the scope. */
int scope_plan(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error);

/* Has systemd make the scope, around cgroup->keeper. Gives its path below the hierarchies. */
int scope_start(struct cgroup *cgroup, const struct cgroup_request *request, char path[PATH_MAX],
		struct error *error);

/* Tells systemd what is now in these files, lest it write its own values over them. */
int scope_update(const struct cgroup *cgroup, const struct strv *files, struct error *error);

void scope_stop(const struct cgroup *cgroup);
