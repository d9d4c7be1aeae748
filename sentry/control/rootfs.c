#include "control/rootfs.h"

#include "base/auto.h"
#include "fs/dev/dev.h"
#include "fs/disk/disk.h"
#include "fs/hostfs/hostfs.h"
#include "fs/hostfs/shown.h"
#include "fs/proc/proc.h"
#include "fs/sys/sys.h"
#include "fs/tmpfs/tmpfs.h"
#include "fs/tty/devpts.h"
#include "ipc/mqueue.h"
#include "kernel/container.h"
#include "kernel/machine.h"
#include "policy/host_socket.h"
#include "store/store.h"
#include "vfs/mount.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define TMPFS_DEFAULT_MODE 01777
#define FOLDER_MODE 0755

/* One mount in the making. */
struct site {
	struct container *container;
	const struct container_spec *spec;
	const struct mount_spec *mount;
	size_t grant;
};

/* --disk, for all the overlays of the sandbox. A member of the pod can only lower it. */
static struct tmpfs_quota overlay_quota;

static unsigned mount_flags_of(uint32_t given)
{
	static const struct {
		uint32_t given, flag;
	} pairs[] = {
		{ MS_RDONLY, MOUNT_READ_ONLY },	     { MS_NOSUID, MOUNT_NOSUID },
		{ MS_NODEV, MOUNT_NODEV },	     { MS_NOEXEC, MOUNT_NOEXEC },
		{ MS_NOATIME, MOUNT_NOATIME },	     { MS_STRICTATIME, MOUNT_STRICTATIME },
		{ MS_NODIRATIME, MOUNT_NODIRATIME }, { MS_NOSYMFOLLOW, MOUNT_NOSYMFOLLOW },
	};
	unsigned flags = 0;

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		flags |= given & pairs[i].given ? pairs[i].flag : 0;
	return flags & MOUNT_STRICTATIME ? flags & ~MOUNT_NOATIME : flags;
}

static int open_grant(const struct site *site)
{
	char path[NAME_MAX];

	snprintf(path, sizeof(path), "/" SENTRY_GRANTS "/%u/%zu", site->spec->numbers.slot,
		 site->grant);

	int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* 0 stands for none. */
static int store_or_none(int fd)
{
	return MAX(fd, 0);
}

static int make_bind(const struct site *site, struct dentry **root)
{
	const struct container_numbers *numbers = &site->spec->numbers;
	bool is_root = site->grant == SENTRY_ROOT_GRANT;
	struct hostfs_rules rules = {
		.public_only = is_root && numbers->public_only,
		.shown = is_root && numbers->needed_only ? shown_of_host_root : NULL,
		.is_shared = !is_root,
		.plain_files_only = !is_root && numbers->plain_files_only,
	};
	struct dentry *host = NULL;
	int fd = open_grant(site);
	int result = fd < 0 ? fd : hostfs_new(fd, rules, site->mount->id_mapping, &host);

	if (result < 0 || !site->mount->overlay) {
		*root = host;
		return result;
	}
	result = numbers->on_disk
			 ? disk_overlay_new(host, site->mount->destination, root)
			 : overlay_new(host, &(struct tmpfs_options){ .quota = &overlay_quota },
				       root);
	dentry_put(host);
	return result;
}

/* As with runc, a tmpfs takes the mode of the folder that it covers. */
static int make_in_memory(const struct site *site, mode_t mode, struct dentry **root)
{
	uint64_t memory = machine_memory(&site->container->limits);
	struct tmpfs_options options = { .size = memory / 2, .mode = mode };
	AUTO(path_put) struct path covered = { 0 };
	bool covers =
		mount_lookup(site->container->mounts, site->mount->destination, &covered) == 0;

	if (covers)
		options.mode = path_inode(&covered)->attr.mode & ALLPERMS;

	int result = tmpfs_parse_options(site->mount->data, memory, &options);
	if (result < 0)
		return result;
	/* Only one that has a size has a store of its own. */
	options.store = store_or_none(open_grant(site));
	return covers && site->mount->copy_up ? overlay_new(covered.dentry, &options, root)
					      : tmpfs_new(&options, root);
}

static int make_tmpfs(const struct site *site, struct dentry **root)
{
	return make_in_memory(site, TMPFS_DEFAULT_MODE, root);
}

/* A tmpfs by another name: nothing in the sentry may grow without bound. */
static int make_ramfs(const struct site *site, struct dentry **root)
{
	int result = make_in_memory(site, FOLDER_MODE, root);

	if (result == 0) {
		(*root)->sb->type = "ramfs";
		(*root)->sb->magic = RAMFS_MAGIC;
	}
	return result;
}

/* A tmpfs by another name, of which only one node is shown. */
static int make_socket(UNUSED const struct site *site, struct dentry **root)
{
	static const char name[] = "/" HOST_SOCKET_MOUNT;
	AUTO(dentry_put) struct dentry *folder = NULL;
	struct path node = { 0 };
	int result = tmpfs_new(&(struct tmpfs_options){ .size = PAGE_SIZE, .mode = FOLDER_MODE },
			       &folder);
	struct mount_table *table = result < 0 ? NULL : mount_table_new(folder, "", 0);

	if (!table)
		return result ?: -ENOMEM;
	folder->sb->type = HOST_SOCKET_MOUNT;
	result = mount_create(table, name, &(struct inode_spec){ .mode = S_IFSOCK | DEFFILEMODE })
			 ?: mount_lookup(table, name, &node);
	if (result == 0)
		*root = dentry_get(node.dentry);
	path_put(&node);
	mount_table_free(table);
	return result;
}

static int make_proc(const struct site *site, struct dentry **root)
{
	return procfs_new(site->container->pids, site->mount->data, root);
}

static int make_sysfs(UNUSED const struct site *site, struct dentry **root)
{
	return sysfs_new(root);
}

static int make_cgroup(UNUSED const struct site *site, struct dentry **root)
{
	return cgroupfs_new(root);
}

static int make_devpts(const struct site *site, struct dentry **root)
{
	return devpts_new(site->mount->data, root);
}

static int make_mqueue(const struct site *site, struct dentry **root)
{
	return mqueuefs_new(site->container->ipc, root);
}

static const struct file_system {
	const char *type, *source;
	int (*make)(const struct site *site, struct dentry **root);
} file_systems[] = {
	{ "bind", "host", make_bind },	      { "tmpfs", "tmpfs", make_tmpfs },
	{ "proc", "proc", make_proc },	      { "sysfs", "sysfs", make_sysfs },
	{ "cgroup", "cgroup2", make_cgroup }, { "cgroup2", "cgroup2", make_cgroup },
	{ "devpts", "devpts", make_devpts },  { "mqueue", "mqueue", make_mqueue },
	{ "ramfs", "ramfs", make_ramfs },     { HOST_SOCKET_MOUNT, "", make_socket },
};

static int attach(const struct site *site)
{
	const struct mount_spec *mount = site->mount;

	for (size_t i = 0; i < ARRAY_SIZE(file_systems); i++) {
		struct dentry *root = NULL;

		if (strcmp(mount->type, file_systems[i].type) != 0)
			continue;

		int result = file_systems[i].make(site, &root);
		if (result < 0)
			return result;
		result = mount_attach(site->container->mounts, mount->destination, root,
				      *mount->source ? mount->source : file_systems[i].source,
				      mount_flags_of(mount->flags));
		dentry_put(root);
		return result;
	}
	return -ENODEV;
}

static int mount_root(struct container *container, const struct container_spec *spec)
{
	const struct container_numbers *numbers = &spec->numbers;
	struct mount_spec mount = { .destination = "/",
				    .overlay = numbers->root_overlay,
				    .id_mapping =
					    numbers->root_is_image ? HOSTFS_IMAGE_MAPPING : 0 };
	struct dentry *root = NULL;
	int result = make_bind(&(struct site){ container, spec, &mount, SENTRY_ROOT_GRANT }, &root);

	if (result < 0)
		return result;
	container->mounts = mount_table_new(root, mount.overlay ? "overlay" : "host",
					    numbers->root_read_only ? MOUNT_READ_ONLY : 0);
	dentry_put(root);
	return container->mounts ? 0 : -ENOMEM;
}

static int make_device(struct mount_table *mounts, const struct device_spec *device)
{
	const struct device_numbers *numbers = &device->numbers;
	struct inode_spec node = { .mode = numbers->mode,
				   .uid = numbers->uid,
				   .gid = numbers->gid,
				   .rdev = makedev(numbers->major, numbers->minor) };
	int result = mount_create(mounts, device->path, &node);

	return result == -EEXIST ? 0 : result;
}

static int open_store(const struct container *container, const struct container_numbers *numbers,
		      struct error *error)
{
	int top = open("/" SENTRY_GRANTS "/" STORE_TOP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int sealed = open("/" SENTRY_GRANTS "/" STORE_SEALED, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int result = top < 0 || sealed < 0 ? -errno
					   : disk_open(top, sealed, numbers->disk,
						       machine_memory(&container->limits),
						       numbers->restored == RESTORE_ALL, error);

	return result < 0 ? error_wrap(error, result, "cannot open the sandbox's files") : 0;
}

/* The folders between the home and a mount in it must be the user's too. A failure shows when the
 * user writes there. */
static void make_home(struct mount_table *mounts, const struct container_spec *spec,
		      const struct process_spec *process)
{
	const struct inode_spec folder = { .mode = S_IFDIR | FOLDER_MODE,
					   .uid = process->numbers.uid,
					   .gid = process->numbers.gid };
	const char *home = strv_lookup(&process->env, "HOME") ?: "";
	size_t length = strlen(home);

	if (*home != '/')
		return;
	mount_create(mounts, home, &folder);
	for (size_t i = 0; i < spec->mount_count; i++) {
		const char *destination = spec->mounts[i].destination;

		if (strncmp(destination, home, length) != 0 || destination[length] != '/')
			continue;
		for (const char *end = destination + length; (end = strchr(end + 1, '/'));) {
			AUTO(free) char *between = strndup(destination, end - destination);

			mount_create(mounts, between ?: home, &folder);
		}
	}
}

int rootfs_build(struct container *container, const struct container_spec *spec,
		 const struct process_spec *process, struct error *error)
{
	if (!overlay_quota.limit) {
		overlay_quota.limit = spec->numbers.disk ?: machine_memory(&container->limits) / 2;
		overlay_quota.store =
			store_or_none(open("/" SENTRY_GRANTS "/" SENTRY_STORE, O_PATH | O_CLOEXEC));
		memfd_set_limit(overlay_quota.limit);
	} else if (spec->numbers.disk) {
		overlay_quota.limit = MIN(overlay_quota.limit, spec->numbers.disk);
	}

	int result = spec->numbers.on_disk ? open_store(container, &spec->numbers, error) : 0;
	if (result < 0)
		return result;
	if (spec->numbers.is_callers_user)
		hostfs_show_caller_as(process->numbers.uid, process->numbers.gid);
	result = mount_root(container, spec);
	if (result < 0)
		return error_wrap(error, result, "root.path");
	if (spec->numbers.makes_home && spec->numbers.restored != RESTORE_ALL)
		make_home(container->mounts, spec, process);
	for (size_t i = 0; i < spec->mount_count; i++) {
		const struct mount_spec *mount = &spec->mounts[i];

		result = attach(&(struct site){ container, spec, mount, SENTRY_MOUNT_GRANT(i) });
		if (result == -EINVAL && *mount->data)
			error_set(error, result, "a value in \"%s\" is not valid", mount->data);
		if (result < 0)
			return error_wrap(error, result, "cannot mount %s at %s", mount->type,
					  mount->destination);
	}
	for (size_t i = 0; i < spec->device_count; i++) {
		result = make_device(container->mounts, &spec->devices[i]);
		if (result < 0)
			return error_wrap(error, result, "linux.devices: %s",
					  spec->devices[i].path);
	}
	result = dev_populate(container->mounts);
	if (result < 0)
		return error_wrap(error, result, "cannot fill /dev");
	/* A failure shows when the process enters it. */
	mount_create(container->mounts, process->cwd,
		     &(struct inode_spec){ .mode = S_IFDIR | FOLDER_MODE });
	return 0;
}

static int for_each_path(struct mount_table *mounts, const struct strv *paths,
			 int (*apply)(struct mount_table *, const char *), const char *field,
			 struct error *error)
{
	for (size_t i = 0; i < paths->count; i++) {
		int result = apply(mounts, paths->items[i]);

		if (result < 0)
			return error_wrap(error, result, "%s: %s", field, paths->items[i]);
	}
	return 0;
}

int rootfs_seal(struct container *container, const struct container_spec *spec, struct error *error)
{
	return for_each_path(container->mounts, &spec->readonly_paths, mount_make_read_only,
			     "linux.readonlyPaths", error)
		       ?: for_each_path(container->mounts, &spec->masked_paths, mount_mask,
					"linux.maskedPaths", error);
}
