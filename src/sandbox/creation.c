/* The outermost struct is copied whole, which carries every number and flag, and the counts of its
 * arrays. What its pointers lead to follows, and unpacking puts a new pointer in place of each. */
#include "sandbox/creation.h"

#include "base/auto.h"

#include <fcntl.h>
#include <string.h>

/* Codes the `count` items that `pointer` leads to, and then whatever `each` codes for one. */
#define CODE_ITEMS(codec, pointer, count, each)                   \
	do {                                                      \
		CODE_PLAIN_ITEMS(codec, pointer, count);          \
		for (size_t i = 0; (pointer) && i < (count); i++) \
			each(codec, &(pointer)[i]);               \
	} while (0)
#define CODE_PLAIN_ITEMS(codec, pointer, count) \
	code_memory(codec, &(pointer), (count) * sizeof(*(pointer)))

/* `field` is the address of a pointer. Packing writes nothing, since threads may share a config. */
static void code_memory(struct codec *codec, void *field, size_t size)
{
	void **memory = field;

	if (!*memory)
		return;
	if (codec->in) {
		*memory = !codec->in->failed && size <= codec->in->left ? malloc(size + 1) : NULL;
		codec->in->failed |= !*memory;
	}
	if (*memory)
		codec_plain(codec, *memory, size);
}

/* `field` is the address of a string, which may be NULL. */
static void code_text(struct codec *codec, void *field)
{
	char **text = field;

	if (*text && codec->out) {
		buffer_pack_string(codec->out, *text);
	} else if (*text) {
		*text = strdup(reader_string(codec->in));
		codec->in->failed |= !*text;
	}
}

static void code_list(struct codec *codec, struct strv *list)
{
	if (codec->out) {
		for (size_t i = 0; i < list->count; i++)
			buffer_pack_string(codec->out, list->items[i]);
		return;
	}

	size_t count = list->count;

	*list = (struct strv){ 0 };
	while (list->count < count && !codec->in->failed)
		codec->in->failed |= strv_add(list, reader_string(codec->in)) < 0;
}

/* If one of these fails, a struct has gained a field. Code it below if it holds a pointer. */
#define EXPECT_SIZE(type, size) _Static_assert(sizeof(type) == (size), #type " has changed")
EXPECT_SIZE(struct oci_process, 576);
EXPECT_SIZE(struct oci_mount, 96);
EXPECT_SIZE(struct oci_resources, 248);
EXPECT_SIZE(struct oci_config, 1272);
EXPECT_SIZE(struct settings, 376);
EXPECT_SIZE(struct create_request, 304);
EXPECT_SIZE(struct exec_request, 104);

static void code_process(struct codec *codec, struct oci_process *process)
{
	code_list(codec, &process->args);
	code_list(codec, &process->env);
	code_text(codec, &process->cwd);
	CODE_PLAIN_ITEMS(codec, process->groups, process->group_count);
	code_text(codec, &process->apparmor_profile);
	code_text(codec, &process->selinux_label);
}

static void code_id_map(struct codec *codec, struct oci_id_map *map)
{
	CODE_PLAIN_ITEMS(codec, map->ranges, map->count);
}

static void code_mount(struct codec *codec, struct oci_mount *mount)
{
	code_text(codec, &mount->destination);
	code_text(codec, &mount->type);
	code_text(codec, &mount->source);
	code_text(codec, &mount->data);
	code_id_map(codec, &mount->uid_map);
	code_id_map(codec, &mount->gid_map);
}

static void code_device(struct codec *codec, struct oci_device *device)
{
	code_text(codec, &device->path);
}

static void code_pair(struct codec *codec, struct oci_pair *pair)
{
	code_text(codec, &pair->key);
	code_text(codec, &pair->value);
}

static void code_pairs(struct codec *codec, struct oci_pairs *pairs)
{
	CODE_ITEMS(codec, pairs->items, pairs->count, code_pair);
}

static void code_cgroup_line(struct codec *codec, struct oci_cgroup_line *line)
{
	code_text(codec, &line->v1_file);
	code_text(codec, &line->v1_text);
	code_text(codec, &line->v2_file);
	code_text(codec, &line->v2_text);
}

static void code_resources(struct codec *codec, struct oci_resources *resources)
{
	code_text(codec, &resources->cpus);
	code_text(codec, &resources->mems);
	CODE_ITEMS(codec, resources->lines, resources->line_count, code_cgroup_line);
}

static void code_hook(struct codec *codec, struct oci_hook *hook)
{
	code_text(codec, &hook->path);
	code_list(codec, &hook->args);
	code_list(codec, &hook->env);
}

static void code_hooks(struct codec *codec, struct oci_hooks *hooks)
{
	CODE_ITEMS(codec, hooks->items, hooks->count, code_hook);
}

static void code_config(struct codec *codec, struct oci_config *config)
{
	code_text(codec, &config->bundle);
	code_text(codec, &config->root);
	code_process(codec, &config->process);
	code_text(codec, &config->hostname);
	code_text(codec, &config->domainname);
	CODE_ITEMS(codec, config->mounts, config->mount_count, code_mount);
	code_list(codec, &config->masked_paths);
	code_list(codec, &config->readonly_paths);
	CODE_ITEMS(codec, config->devices, config->device_count, code_device);
	code_pairs(codec, &config->sysctls);
	for (size_t kind = 0; kind < OCI_NS_COUNT; kind++)
		code_text(codec, &config->namespaces[kind].path);
	code_id_map(codec, &config->uid_map);
	code_id_map(codec, &config->gid_map);
	code_text(codec, &config->cgroups_path);
	code_text(codec, &config->mount_label);
	code_resources(codec, &config->resources);
	code_memory(codec, &config->seccomp, config->seccomp_size);
	for (size_t stage = 0; stage < OCI_HOOK_STAGE_COUNT; stage++)
		code_hooks(codec, &config->hooks[stage]);
	code_pairs(codec, &config->annotations);
	code_list(codec, &config->warnings);
}

static void code_settings(struct codec *codec, struct settings *settings)
{
	code_list(codec, &settings->allow);
	code_list(codec, &settings->deny);
	code_list(codec, &settings->grantable);
	code_text(codec, &settings->dns);
	code_text(codec, &settings->proxy);
	code_list(codec, &settings->no_proxy);
	code_text(codec, &settings->ask);
	code_list(codec, &settings->socket);
	code_list(codec, &settings->publish);
	code_list(codec, &settings->secret);
	code_list(codec, &settings->ca);
	code_text(codec, &settings->audit);
	code_text(codec, &settings->audit_key);
	code_list(codec, &settings->deny_path);
	code_list(codec, &settings->deny_exec);
	code_list(codec, &settings->deny_syscall);
	code_text(codec, &settings->policy);
	code_list(codec, &settings->masks);
	code_list(codec, &settings->flags);
}

static void code_io(struct codec *codec, struct sandbox_io *io)
{
	code_text(codec, &io->console_socket);
	code_text(codec, &io->pidfd_socket);
}

static void code_creation(struct codec *codec, struct creation *creation)
{
	codec_plain(codec, creation, sizeof(*creation));
	code_text(codec, &creation->host.root);
	code_text(codec, &creation->host.data_root);
	code_text(codec, &creation->create.id);
	code_text(codec, &creation->create.pid_file);
	code_text(codec, &creation->create.snapshot_folder);
	code_io(codec, &creation->create.io);
	code_text(codec, &creation->create.extras.changes_path);
	code_text(codec, &creation->create.extras.home);
	code_text(codec, &creation->create.extras.work_folder);
	code_text(codec, &creation->exec.id);
	code_text(codec, &creation->exec.call);
	code_list(codec, &creation->exec.cgroups);
	code_text(codec, &creation->exec.pid_file);
	code_io(codec, &creation->exec.io);
	code_config(codec, &creation->config);
	code_settings(codec, &creation->settings);
}

static struct sandbox_io *io_of(struct creation *creation)
{
	return creation->is_exec ? &creation->exec.io : &creation->create.io;
}

static int add_copy(struct message *message, int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return message_add_fd(message, copy < 0 ? -errno : copy);
}

/* The descriptors are those of the run from 3 on, those that are lent, and then the snapshot's
 * parts and files. */
int creation_pack(const struct creation *creation, struct message *message)
{
	const struct image *snapshot = creation->create.extras.snapshot;
	const struct settings *settings = creation->create.settings ?: creation->exec.narrowing;
	struct creation whole = *creation;
	const struct sandbox_io *io = io_of(&whole);
	int result = 0;

	if (creation->is_exec)
		whole.config.process = *creation->exec.process;
	else
		whole.config = *creation->create.config;
	if (settings)
		whole.settings = *settings;
	if (snapshot) {
		whole.snapshot = *snapshot;
		whole.snapshot.origin = whole.snapshot.file_list = (struct buffer){ 0 };
	}
	message->header.type = creation->is_exec ? MESSAGE_EXEC : MESSAGE_CREATE;
	code_creation(&(struct codec){ .out = &message->body }, &whole);

	for (size_t i = STDIO_COUNT; i < io->fd_count && result == 0; i++)
		result = add_copy(message, io->fds[i]);
	for (size_t i = 0; i < LENT_MAX && result == 0; i++)
		if (creation->create.extras.lent[i])
			result = add_copy(message, creation->create.extras.lent[i]);
	result = result ?: snapshot ? image_pass(snapshot, message) : 0;
	if (result < 0 || !snapshot || snapshot->files < 0)
		return result;
	return add_copy(message, snapshot->files);
}

static int take_fds(struct creation *creation, const struct channel_fds *passed)
{
	struct sandbox_io *io = io_of(creation);
	size_t parts = creation->create.extras.snapshot ? creation->snapshot.part_count : 0;
	bool has_files = creation->create.extras.snapshot && creation->snapshot.files >= 0;
	const int *next = passed->fds;
	int *lent = creation->create.extras.lent;
	size_t lent_count = 0;

	for (size_t i = 0; i < LENT_MAX; i++)
		lent_count += lent[i] != 0;
	io->fds = creation->fds;
	io->fd_count = MAX(io->fd_count, (size_t)STDIO_COUNT);
	if (io->fd_count > CREATION_FDS_MAX || parts > IMAGE_PARTS_MAX ||
	    passed->count != io->fd_count - STDIO_COUNT + lent_count + parts + has_files)
		return -EBADMSG;
	for (int fd = 0; fd < (int)io->fd_count; fd++)
		creation->fds[fd] = fd < STDIO_COUNT ? fd : *next++;
	for (size_t i = 0; i < LENT_MAX; i++)
		lent[i] = lent[i] ? *next++ : 0;
	creation->snapshot.folder = -1;
	creation->snapshot.files = has_files ? next[parts] : -1;
	for (size_t i = 0; i < parts; i++)
		creation->snapshot.parts[i].fd = next[i];
	return 0;
}

int creation_unpack(struct creation *creation, const struct message *message)
{
	struct reader body = message_reader(message);

	code_creation(&(struct codec){ .in = &body }, creation);
	if (body.failed || body.left)
		return -EBADMSG;
	creation->host = (struct sandbox_host){ .root = creation->host.root,
						.data_root = creation->host.data_root,
						.patience = creation->host.patience };
	creation->create.config = &creation->config;
	creation->create.settings = &creation->settings;
	if (creation->create.extras.snapshot)
		creation->create.extras.snapshot = &creation->snapshot;
	creation->exec.process = &creation->config.process;
	if (creation->exec.narrowing)
		creation->exec.narrowing = &creation->settings;
	return take_fds(creation, &message->passed);
}
