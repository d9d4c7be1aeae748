/*
 * The readers of config.json's parts, and writers for those that the state keeps.
 * A reader takes NULL for an absent part, and fails through json_fail.
 */
#pragma once

#include "base/json.h"
#include "base/json_writer.h"
#include "oci/config.h"
#include "oci/path.h"

void oci_process_read(struct oci_process *process, const struct json *node, struct strv *warnings);
void oci_process_write(const struct oci_process *process, struct json_writer *writer);

void oci_hooks_read(struct oci_hooks hooks[OCI_HOOK_STAGE_COUNT], const struct json *node);
void oci_hooks_write(const struct oci_hooks hooks[OCI_HOOK_STAGE_COUNT],
		     struct json_writer *writer);
int oci_hooks_copy(struct oci_hooks *copy, const struct oci_hooks *hooks);
void oci_hooks_fini(struct oci_hooks *hooks);

void oci_pairs_read(struct oci_pairs *pairs, const struct json *node);

void oci_id_map_read(struct oci_id_map *map, const struct json *node);

/* Refuses an option that the file system lacks. Sets *why_ignored, to NULL if it is honoured. */
int oci_mount_data_judge(const char *type, const char *option, const char **why_ignored,
			 struct error *error);

/* The MS_* flags of "rslave" and the like. */
unsigned long oci_propagation_read(const struct json *node);

/* After oci_linux_read(), since a mount may take the container's id mapping. */
void oci_mounts_read(struct oci_config *config, const struct json *node);
void oci_linux_read(struct oci_config *config, const struct json *node);
void oci_resources_read(struct oci_resources *resources, const struct json *node);
void oci_seccomp_read(struct oci_config *config, const struct json *node);

struct oci_number oci_number_read(const struct json *node, int64_t minimum, int64_t maximum);

/* Returns a copy of a path that must be absolute, or NULL. */
char *oci_path_read(const struct json *node);

/* Returns the position of a string among `names`, in which NULL is a gap; or fails, with -1. */
int oci_name_read(const struct json *node, const char *const *names, size_t count);

/* Notes that `node`, if it is there, is being ignored. */
void oci_warn(struct strv *warnings, const struct json *node, const char *reason);
