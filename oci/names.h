/* The words of the runtime spec that Picket accepts, for the readers and for `picket features`. */
#pragma once

#include "base/strv.h"
#include "oci/config.h"

#define OCI_CAPABILITY_COUNT 41 /* up to CAP_CHECKPOINT_RESTORE */
#define OCI_CAPABILITY_NAME_SIZE 32

extern const char *const oci_namespace_names[OCI_NS_COUNT];
extern const char *const oci_hook_stage_names[OCI_HOOK_STAGE_COUNT];

/* Returns the number of "CAP_KILL", or -1. */
int oci_capability_number(const char *name);
const char *oci_capability_name(int number, char name[OCI_CAPABILITY_NAME_SIZE]);

/* Each appends to `names`, and returns 0 or -ENOMEM. */
int oci_mount_option_names(struct strv *names);
int oci_seccomp_action_names(struct strv *names);
int oci_seccomp_operator_names(struct strv *names);
int oci_seccomp_flag_names(struct strv *names);
