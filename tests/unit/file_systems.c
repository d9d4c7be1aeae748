/* Seeded random work on hostfs, an overlay over it and a tmpfs, with no guest. The guest tests say
 * whether each call is right; these say that nothing is left behind, whatever the order. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "base/loop.h"
#include "fs/hostfs/hostfs.h"
#include "fs/overlay/survey.h"
#include "fs/tmpfs/tmpfs.h"
#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/uio.h"
#include "unit.h"
#include "vfs/attr.h"
#include "vfs/context.h"
#include "vfs/directory.h"
#include "vfs/file.h"
#include "vfs/inotify.h"
#include "vfs/name.h"
#include "vfs/open.h"
#include "vfs/xattr.h"

enum {
	STEPS = 15000,
	HELD_FILES = 8,
	NAME_SIZE = 32,
	DESCRIPTOR_LIMIT = 900,
};

static struct container container;
static struct pid pid;
static struct process process = { .pid = &pid, .container = &container };
static struct task task = { .process = &process, .pid = &pid };
static struct tmpfs_quota quota = { .limit = 4 * MIB };
static struct file *held[HELD_FILES];
static struct file *inotify;

static struct name_at random_name(const char *mount, char name[NAME_SIZE])
{
	char *end = stpcpy(name, mount);

	for (long depth = 1 + random() % 3; depth > 0; depth--)
		end += sprintf(end, "/%c", "abc"[random() % 3]);
	return (struct name_at){ AT_FDCWD, name };
}

static void open_and_write(const char *name)
{
	static const unsigned flags[] = { O_RDONLY, O_PATH, O_RDWR | O_CREAT, O_WRONLY | O_TRUNC,
					  O_RDWR | O_TMPFILE };
	static char bytes[300 * KIB];
	struct open_request request = { flags[random() % ARRAY_SIZE(flags)], .mode = DEFFILEMODE };
	struct file **slot = &held[random() % HELD_FILES];
	struct uio src = uio_local(bytes, sizeof(bytes) >> random() % 10);

	file_put(TAKE(*slot));
	if (path_open_at(&task, AT_FDCWD, name, &request, slot) == 0)
		file_write_at(&task, *slot, &src, random() % 2 * (int64_t)KIB * 9);
}

static void use_path(const struct path *path, struct name_at other)
{
	AUTO(buffer_fini) struct buffer listing = { 0 };
	struct inode_attr attr;

	path_stat(path, &attr);
	if (inode_is_dir(path_inode(path)))
		directory_list(path->dentry, &task, &listing);
	if (random() % 4 == 0)
		name_link(&task, path, other);
	else if (random() % 4 == 0)
		xattr_set(&task, path, "user.a", "value", random() % 5, 0);
	else if (random() % 8 == 0)
		inotify_watch(inotify, path, IN_ALL_EVENTS | (random() % 2 ? IN_ONESHOT : 0));
}

static void take_a_step(void)
{
	static const char *const mounts[] = { "/host", "/overlay", "/tmp" };
	const char *mount = mounts[random() % ARRAY_SIZE(mounts)];
	char names[2][NAME_SIZE];
	struct name_at first = random_name(mount, names[0]);
	struct name_at second = random_name(mount, names[1]);
	AUTO(path_put) struct path path = { 0 };

	switch (random() % 8) {
	case 0:
		name_create(&task, first,
			    random() % 8 ? &(struct inode_spec){ .mode = S_IFDIR | ACCESSPERMS }
					 : &(struct inode_spec){ .mode = S_IFLNK, .target = "b" },
			    NULL);
		break;
	case 1:
	case 2:
		open_and_write(first.name);
		break;
	case 3:
	case 4:
		name_remove(&task, first, random() % 2);
		break;
	case 5:
		name_rename(&task, first, second, random() % 4 ? 0 : RENAME_EXCHANGE);
		break;
	default:
		if (path_lookup(&task, AT_FDCWD, first.name, 0, &path) == 0)
			use_path(&path, second);
	}
}

static void attach(struct mount_table *table, const char *target, int result, struct dentry **root)
{
	ck_assert_int_eq(result, 0);
	ck_assert_int_eq(mount_attach(table, target, *root, NULL, 0), 0);
	dentry_put(*root);
}

/* The overlay's lower tree is the one at /host, so it changes under the overlay all the time. */
static struct mount_table *mount_all(void)
{
	struct tmpfs_options options = { .quota = &quota, .mode = ACCESSPERMS };
	struct dentry *root;
	struct dentry *lower;

	ck_assert_int_eq(tmpfs_new(&options, &root), 0);
	struct mount_table *table = mount_table_new(root, NULL, 0);
	dentry_put(root);
	attach(table, "/host",
	       hostfs_new(open("host", O_PATH), (struct hostfs_rules){ 0 }, 0, &root), &root);
	ck_assert_int_eq(hostfs_new(open("host", O_PATH), (struct hostfs_rules){ 0 }, 0, &lower),
			 0);
	attach(table, "/overlay", overlay_new(lower, &options, &root), &root);
	dentry_put(lower);
	attach(table, "/tmp", tmpfs_new(&options, &root), &root);
	return table;
}

static size_t count_entries(const char *path, const char *link_prefix)
{
	DIR *folder = opendir(path);
	char target[PATH_MAX];
	size_t count = 0;

	for (struct dirent *entry; (entry = readdir(folder));) {
		ssize_t length = readlinkat(dirfd(folder), entry->d_name, target, sizeof(target));

		count += link_prefix ? length > 0 && strncmp(target, link_prefix,
							     strlen(link_prefix)) == 0
				     : entry->d_name[0] != '.';
	}
	closedir(folder);
	return count;
}

static void work_and_take_down(unsigned seed)
{
	struct mount_table *table = mount_all();
	struct list findings = LIST_INIT(findings);
	struct path overlay = { 0 };

	task.fs = fs_context_new(table);
	ck_assert_int_eq(inotify_new(0, &inotify), 0);
	srandom(seed);
	for (int step = 0; step < STEPS; step++)
		take_a_step();

	ck_assert_int_eq(mount_lookup(table, "/overlay", &overlay), 0);
	ck_assert_int_eq(overlay_survey(overlay.mount, &findings), 0);
	ck_assert(!list_is_empty(&findings));
	findings_free(&findings);
	path_put(&overlay);
	for (size_t i = 0; i < HELD_FILES; i++)
		file_put(TAKE(held[i]));
	file_put(inotify);
	fs_context_put(task.fs);
	mount_table_free(table);
}

static void work_as_the_task(void *folder)
{
	size_t charged = charge_total();

	fiber_set_local(&task);
	for (unsigned seed = 1; seed <= 3; seed++) {
		work_and_take_down(seed);
		ck_assert_uint_eq(quota.used, 0);
		ck_assert_uint_eq(charge_total(), charged);
		ck_assert_uint_eq(count_entries("store", NULL), 0);
		ck_assert_uint_eq(count_entries("/proc/self/fd", folder), 1);
	}
	loop_stop();
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int type,
		      UNUSED struct FTW *place)
{
	return remove(path);
}

UNIT_TEST(random_work_leaves_no_memory_room_or_descriptor_behind)
{
	char folder[] = "/tmp/picket-files-XXXXXX";

	ck_assert(mkdtemp(folder) && chdir(folder) == 0 && loop_init() == 0);
	ck_assert(mkdir("store", S_IRWXU) == 0 && mkdir("host", S_IRWXU) == 0);
	hostfs_init(open("store", O_PATH), DESCRIPTOR_LIMIT, false);
	task.cred = cred_new(getuid(), getgid());
	process.scope = scope_new(NULL);
	process.limits[RLIMIT_FSIZE].rlim_cur = RLIM_INFINITY;
	ck_assert(fiber_start(work_as_the_task, folder));
	loop_run();
	ck_assert_int_eq(nftw(folder, remove_one, DESCRIPTOR_LIMIT, FTW_DEPTH | FTW_PHYS), 0);
}
