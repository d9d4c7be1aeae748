/*
 * The options of a mount that belong to its file system. Each is honoured, dropped with a warning,
 * or refused: the sentry is handed none that it does not act on.
 */
#include <fnmatch.h>

#include "oci/config_parts.h"

#define HONOURED NULL

/* The first row that matches decides. Both names are patterns. */
static const struct data_option {
	const char *type, *option;
	const char *why_ignored;
} data_options[] = {
	{ "overlay", "*", HONOURED }, /* the host's kernel judges them */
	{ "bind", "*", "a bind mount takes no option of a file system" },
	{ "cgroup?(2)", "*", "the guest sees only a summary of its own cgroup" },
	{ "*", "?(fs|def|root)context=*", "the sandbox's own file systems have no labels" },
	{ "@(tmp|ram)fs", "@(size|nr_blocks|nr_inodes|mode|uid|gid)=*", HONOURED },
	{ "tmpfs", "@(inode32|inode64|huge=never|mpol=default)", HONOURED },
	{ "tmpfs", "@(huge|mpol)=*", "the host places the sandbox's memory" },
	{ "devpts", "@(newinstance|@(uid|gid|mode|ptmxmode|max)=*)", HONOURED },
	{ "proc", "hidepid=@(0|1|2|4|off|noaccess|invisible|ptraceable)", HONOURED },
	{ "proc", "@(gid=+([0-9])|subset=pid)", HONOURED },
};

int oci_mount_data_judge(const char *type, const char *option, const char **why_ignored,
			 struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(data_options); i++) {
		const struct data_option *row = &data_options[i];

		if (fnmatch(row->type, type, FNM_EXTMATCH) == 0 &&
		    fnmatch(row->option, option, FNM_EXTMATCH) == 0) {
			*why_ignored = row->why_ignored;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "the sandbox's %s has no option \"%s\"; remove it", type,
			 option);
}
