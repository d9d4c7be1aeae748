#include "oci/mount_flags.h"

#include <string.h>
#include <sys/mount.h>

// clang-format off
#define SWITCH(on, off, bits) { on, bits, false }, { off, bits, true }
#define RECURSIVE(name, bits) { name, bits, false }, { "r" name, (bits) | MS_REC, false }
// clang-format on

const struct mount_flag mount_flags[] = {
	SWITCH("ro", "rw", MS_RDONLY),
	SWITCH("noexec", "exec", MS_NOEXEC),
	SWITCH("nosuid", "suid", MS_NOSUID),
	SWITCH("nodev", "dev", MS_NODEV),
	SWITCH("sync", "async", MS_SYNCHRONOUS),
	SWITCH("silent", "loud", MS_SILENT),
	SWITCH("mand", "nomand", MS_MANDLOCK),
	SWITCH("noatime", "atime", MS_NOATIME),
	SWITCH("nodiratime", "diratime", MS_NODIRATIME),
	SWITCH("relatime", "norelatime", MS_RELATIME),
	SWITCH("strictatime", "nostrictatime", MS_STRICTATIME),
	SWITCH("lazytime", "nolazytime", MS_LAZYTIME),
	SWITCH("iversion", "noiversion", MS_I_VERSION),
	SWITCH("nosymfollow", "symfollow", MS_NOSYMFOLLOW),
	RECURSIVE("bind", MS_BIND),
	RECURSIVE("private", MS_PRIVATE),
	RECURSIVE("slave", MS_SLAVE),
	RECURSIVE("shared", MS_SHARED),
	RECURSIVE("unbindable", MS_UNBINDABLE),
	{ "dirsync", MS_DIRSYNC, false },
	{ "remount", MS_REMOUNT, false },
	{ "move", MS_MOVE, false },
	{ 0 },
};

const struct mount_flag *mount_flag_find(const char *name)
{
	for (const struct mount_flag *row = mount_flags; row->name; row++) {
		if (strcmp(row->name, name) == 0)
			return row;
	}
	return NULL;
}
