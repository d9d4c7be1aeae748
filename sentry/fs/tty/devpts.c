#include "fs/tty/devpts.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

#include "fs/tty/control.h"
#include "fs/tty/tty.h"
#include "kernel/charge.h"
#include "kernel/task.h"
#include "vfs/mount.h"
#include "vfs/open.h"
#include "vfs/synth.h"

#define TERMINALS_MAX 4096 /* kernel.pty.max */
#define NAME_SIZE sizeof("4294967295")

struct devpts {
	unsigned long uid, gid; /* of new slaves; CRED_ID_NONE for the opener's */
	unsigned long mode, ptmx_mode, max;
	struct tty **terminals; /* by index; borrowed */
	size_t capacity;
};

static const struct synth_entry slave_entry, root_entry;

/* A node's id is its terminal's index, and its subid the serial. */
static struct tty *terminal_of(const struct synth_node *node)
{
	const struct devpts *devpts = node->context;
	struct tty *tty = (size_t)node->id < devpts->capacity ? devpts->terminals[node->id] : NULL;

	return tty && tty->state.serial == (uint64_t)node->subid ? tty : NULL;
}

static struct devpts *instance_at(const struct dentry *root)
{
	const struct synth_node *node = root ? synth_node_of(root->inode) : NULL;

	return node && node->entry == &root_entry ? node->context : NULL;
}

static int name_of(size_t index, char name[static NAME_SIZE])
{
	return snprintf(name, NAME_SIZE, "%u", (unsigned)index);
}

static int slave_stat(const struct synth_node *node, struct inode_attr *attr)
{
	const struct tty *tty = terminal_of(node);

	if (!tty)
		return -ENOENT;
	attr->mode = S_IFCHR | tty->state.mode;
	attr->uid = tty->state.uid;
	attr->gid = tty->state.gid;
	attr->rdev = tty_device(tty);
	return 0;
}

static int slave_change(const struct synth_node *node, const struct attr_change *change)
{
	struct tty *tty = terminal_of(node);

	if (!tty)
		return -ENOENT;
	if (change->fields & ATTR_MODE)
		tty->state.mode = change->mode & ALLPERMS;
	if (change->fields & ATTR_UID)
		tty->state.uid = change->uid;
	if (change->fields & ATTR_GID)
		tty->state.gid = change->gid;
	return 0;
}

static int ptmx_stat(const struct synth_node *node, struct inode_attr *attr)
{
	attr->mode = S_IFCHR | ((const struct devpts *)node->context)->ptmx_mode;
	attr->rdev = TTY_PTMX_DEVICE;
	return 0;
}

static int root_lookup(const struct synth_node *dir, UNUSED struct task *task, const char *name,
		       struct synth_node *child)
{
	const struct devpts *devpts = dir->context;
	unsigned long index = strtoul(name, NULL, DECIMAL);
	char proper[NAME_SIZE];

	name_of(index, proper);
	if (index >= devpts->capacity || !devpts->terminals[index] || strcmp(name, proper) != 0)
		return -ENOENT;
	child->entry = &slave_entry;
	child->id = (long)index;
	child->subid = (long)devpts->terminals[index]->state.serial;
	return 0;
}

static int root_list(const struct synth_node *dir, UNUSED struct task *task,
		     struct synth_listing *listing)
{
	const struct devpts *devpts = dir->context;
	int result = 0;

	for (size_t index = 0; index < devpts->capacity && result == 0; index++) {
		char name[NAME_SIZE];

		name_of(index, name);
		if (devpts->terminals[index])
			result = synth_list(listing, name, S_IFCHR);
	}
	return result;
}

static const struct synth_entry slave_entry = {
	.name = "N",
	.mode = S_IFCHR,
	.stat = slave_stat,
	.change = slave_change,
};

static const struct synth_entry root_entry = {
	.name = "",
	.mode = S_IFDIR | (ACCESSPERMS & ~(S_IWGRP | S_IWOTH)),
	.children = (const struct synth_entry[]){ { "ptmx", S_IFCHR, .stat = ptmx_stat }, { 0 } },
	.lookup = root_lookup,
	.list = root_list,
};

static void devpts_free(void *context)
{
	struct devpts *devpts = context;

	charged_free(devpts->terminals);
	charged_free(devpts);
}

/* Passes over options that it does not know, such as "newinstance". */
static int parse_option(struct devpts *devpts, const char *text)
{
	const struct {
		const char *prefix;
		unsigned long *value;
		int base;
		unsigned long max;
	} options[] = {
		{ "uid=", &devpts->uid, DECIMAL, CRED_ID_NONE - 1 },
		{ "gid=", &devpts->gid, DECIMAL, CRED_ID_NONE - 1 },
		{ "mode=", &devpts->mode, OCTAL, ALLPERMS },
		{ "ptmxmode=", &devpts->ptmx_mode, OCTAL, ALLPERMS },
		{ "max=", &devpts->max, DECIMAL, UINT32_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		size_t length = strlen(options[i].prefix);
		char *end;

		if (strncmp(text, options[i].prefix, length) != 0)
			continue;
		*options[i].value = strtoul(text + length, &end, options[i].base);
		if (end == text + length || (*end && *end != ',') ||
		    *options[i].value > options[i].max)
			return -EINVAL;
	}
	return 0;
}

int devpts_new(const char *data, struct dentry **root)
{
	static const struct synth_type type = { "devpts", DEVPTS_SUPER_MAGIC, &root_entry,
						devpts_free };
	struct devpts settings = {
		.uid = CRED_ID_NONE,
		.gid = CRED_ID_NONE,
		.mode = S_IRUSR | S_IWUSR,
		.ptmx_mode = DEFFILEMODE, /* /dev/ptmx links to it */
		.max = TERMINALS_MAX,
	};

	for (const char *option = data; option && *option; option += strcspn(option, ",")) {
		option += strspn(option, ",");
		if (parse_option(&settings, option) < 0)
			return -EINVAL;
	}

	struct devpts *devpts = charged_alloc(sizeof(*devpts));

	if (!devpts)
		return -ENOMEM;
	*devpts = settings;

	int result = synth_new(&type, devpts, root);

	if (result < 0)
		devpts_free(devpts);
	return result;
}

/* Gives the terminal this index, which is free. */
static int place(struct devpts *devpts, struct tty *tty, size_t index)
{
	if (index >= MIN(devpts->max, TERMINALS_MAX))
		return -ENOSPC;
	if (index >= devpts->capacity) {
		size_t capacity = 2 * index + 1;
		struct tty **grown =
			charged_realloc(devpts->terminals, capacity * sizeof(struct tty *));

		if (!grown)
			return -ENOMEM;
		devpts->terminals = grown;
		while (devpts->capacity < capacity)
			grown[devpts->capacity++] = NULL;
	}
	devpts->terminals[index] = tty;
	tty->state.index = index;
	return 0;
}

void devpts_remove(struct tty *tty)
{
	struct devpts *devpts = instance_at(tty->devpts.dentry);

	if (devpts && tty->state.index < devpts->capacity &&
	    devpts->terminals[tty->state.index] == tty)
		devpts->terminals[tty->state.index] = NULL;
}

int devpts_number(struct tty *tty)
{
	static uint64_t last_serial;
	struct devpts *devpts = instance_at(tty->devpts.dentry);
	size_t index = tty->state.index;

	if (!devpts)
		return -ENODEV;
	while (index < devpts->capacity && devpts->terminals[index])
		index++;
	tty->state.serial = ++last_serial;
	return place(devpts, tty, index);
}

int devpts_add(const struct path *root, uid_t uid, gid_t gid, struct file *master)
{
	const struct devpts *devpts = instance_at(root->dentry);

	if (!devpts)
		return -ENODEV;

	AUTO(tty_put) struct tty *tty = tty_new();

	if (!tty)
		return -ENOMEM;
	tty->devpts = path_get(root);

	int result = devpts_number(tty);

	if (result < 0)
		return result;
	tty->state.mode = devpts->mode;
	tty->state.uid = devpts->uid == CRED_ID_NONE ? uid : devpts->uid;
	tty->state.gid = devpts->gid == CRED_ID_NONE ? gid : devpts->gid;
	tty_open_master(tty, master);
	return 0;
}

int devpts_open_master(struct file *file, struct task *task)
{
	const struct path beside = { file->mount, file->dentry->parent };
	AUTO(path_put) struct path root = { 0 };

	if (!task)
		return -ENXIO;
	if (instance_at(beside.dentry))
		root = path_get(&beside);
	else if (path_lookup(task, AT_FDCWD, "/dev/pts", LOOKUP_FOLLOW, &root) < 0)
		return -ENODEV;
	return devpts_add(&root, task->cred->fsuid, task->cred->fsgid, file);
}

int devpts_open_slave(struct file *file, struct task *task)
{
	const struct synth_node *node = synth_node_of(file->inode);
	struct tty *tty = node && node->entry == &slave_entry ? terminal_of(node) : NULL;
	int result = tty ? tty_open_slave(tty, file, task) : -EIO;

	/* A session leader with no terminal takes the first that it opens, if that is free. */
	if (result == 0 && task && !(file->flags & O_NOCTTY) && (file->mode & FILE_READABLE))
		(void)tty_take_control(tty, task->process, false);
	return result;
}

int devpts_find_slave(const struct tty *tty, struct path *found)
{
	AUTO(dentry_put) struct dentry *dentry = NULL;
	char name[NAME_SIZE];
	int length = name_of(tty->state.index, name);
	int result = dentry_lookup(tty->devpts.dentry, name, length, NULL, &dentry);

	if (result < 0 || !dentry->inode)
		return result ?: -EIO;
	*found = path_get(&(struct path){ tty->devpts.mount, dentry });
	return 0;
}

int devpts_open_peer(struct tty *tty, struct task *task, unsigned flags, struct file **opened)
{
	AUTO(path_put) struct path path = { 0 };

	return devpts_find_slave(tty, &path) ?: path_open_unchecked(task, &path, flags, opened);
}
