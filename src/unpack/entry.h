/* Laying one entry of a layer into the tree. */
#pragma once

#include <archive.h>

#include "unpack/files.h"

/* Reads the entry's data from `tar`. */
int entry_lay(struct files *files, struct archive *tar, struct archive_entry *entry,
	      struct error *error);

/* Images leave /etc/hosts to the engine. This gives one to a tree that has an /etc without. */
int entry_supply_hosts(struct files *files, struct error *error);
