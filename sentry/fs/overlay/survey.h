/* Comparing an overlay with its lower tree. */
#pragma once

#include "protocol/changes.h"
#include "vfs/mount.h"

struct finding {
	struct list link;
	enum change_kind kind;
	struct dentry *dentry; /* NULL for a deletion */
	struct change_base base;
	char path[];
};

/* Appends a finding for each difference in one mount, parents first. */
int overlay_survey(struct mount *mount, struct list *findings);

void findings_free(struct list *findings);
