/* From an open file to the ELF images that will run, and the credentials that they get. */
#include "process/program.h"

#include "kernel/charge.h"
#include "kernel/uio.h"
#include "process/ptrace.h"
#include "vfs/acl.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/mount.h"
#include "vfs/open.h"
#include "vfs/xattr.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
	SCRIPT_LINE_MAX = 256,
	SCRIPT_DEPTH_MAX = 5
};

/* The start of a file, which usually holds all that exec reads of it. */
struct head {
	union {
		Elf64_Ehdr elf;
		char bytes[1024];
	};
	size_t size;
};

void program_fini(struct program *program)
{
	buffer_fini(&program->arguments.bytes);
	buffer_fini(&program->environment.bytes);
	free(program->name);
	file_put(program->main.file);
	file_put(program->interpreter.file);
	cred_put(program->cred);
	charge_release(program->charged);
}

static int read_head(struct task *task, struct file *file, struct head *head)
{
	struct uio into = uio_local(head->bytes, sizeof(head->bytes));

	memset(head, 0, sizeof(*head));

	long size = file_read_at(task, file, &into, 0);
	head->size = MAX(size, 0);
	return (int)MIN(size, 0);
}

static int read_part(struct task *task, struct file *file, const struct head *head, void *part,
		     size_t size, uint64_t offset)
{
	struct uio into = uio_local(part, size);

	if (offset + size > head->size)
		return file_read_at(task, file, &into, (int64_t)offset) == (long)size ? 0
										      : -ENOEXEC;
	memcpy(part, head->bytes + offset, size);
	return 0;
}

static int read_image(struct task *task, struct program_file *program, const struct head *head)
{
	Elf64_Phdr headers[ELF_HEADERS_MAX];

	if (!elf_header_is_valid(&head->elf) ||
	    read_part(task, program->file, head, headers, head->elf.e_phnum * sizeof(*headers),
		      head->elf.e_phoff) < 0)
		return -ENOEXEC;
	return elf_parse(&program->image, &head->elf, headers);
}

static int open_interpreter(struct program *program, struct task *task,
			    const struct head *main_head)
{
	const struct elf_image *image = &program->main.image;
	char path[PATH_MAX];
	struct head head;

	if (read_part(task, program->main.file, main_head, path, image->interpreter_size,
		      image->interpreter_offset) < 0 ||
	    path[image->interpreter_size - 1] != '\0')
		return -ENOEXEC;

	int result =
		path_open_exec(task, AT_FDCWD, path, LOOKUP_FOLLOW, &program->interpreter.file);
	if (result == 0)
		result = read_head(task, program->interpreter.file, &head);
	if (result < 0)
		return result;
	return read_image(task, &program->interpreter, &head) < 0 ? -ELIBBAD : 0;
}

/* Splits "#!INTERPRETER [ARGUMENT]" in place. The argument is all the rest of the line. */
static int parse_script_line(char *line, char **interpreter, char **argument)
{
	char *end = memchr(line, '\n', SCRIPT_LINE_MAX);
	bool is_cut = !end && strnlen(line, SCRIPT_LINE_MAX) == SCRIPT_LINE_MAX;

	if (!end)
		end = line + strnlen(line, SCRIPT_LINE_MAX - 1);
	*end = '\0';
	*interpreter = line + strlen("#!") + strspn(line + strlen("#!"), " \t");

	char *rest = *interpreter + strcspn(*interpreter, " \t");
	if (rest == *interpreter || (is_cut && !*rest))
		return -ENOEXEC;
	while (end > rest && (end[-1] == ' ' || end[-1] == '\t'))
		*--end = '\0';
	*argument = *rest ? rest + strspn(rest, " \t") : NULL;
	*rest = '\0';
	return 0;
}

/* Replaces argv[0] with the interpreter, its argument and the script. With `script` NULL, argv[0]
 * is the script already. */
static int prepend_interpreter(struct string_list *list, const char *interpreter,
			       const char *argument, const char *script)
{
	const char *const front[] = { interpreter, argument, script };
	size_t dropped = script ? strlen(list->bytes.data) + 1 : 0;
	struct string_list fresh = { .count = list->count - (script != NULL) };

	for (size_t i = 0; i < ARRAY_SIZE(front); i++) {
		if (front[i]) {
			buffer_add(&fresh.bytes, front[i], strlen(front[i]) + 1);
			fresh.count++;
		}
	}
	buffer_add(&fresh.bytes, list->bytes.data + dropped, list->bytes.size - dropped);
	buffer_fini(&list->bytes);
	*list = fresh;
	return fresh.bytes.failed ? -ENOMEM : 0;
}

static int follow_script(struct program *program, struct task *task, struct head *head, int depth)
{
	char *interpreter;
	char *argument;
	int result = parse_script_line(head->bytes, &interpreter, &argument);

	if (result == 0)
		result = prepend_interpreter(&program->arguments, interpreter, argument,
					     depth ? NULL : program->name);
	if (result < 0)
		return result;
	file_put(TAKE(program->main.file));
	return path_open_exec(task, AT_FDCWD, interpreter, LOOKUP_FOLLOW, &program->main.file);
}

static bool shares_fs_outside(const struct task *task)
{
	unsigned inside = 0;

	list_for_each(struct task, sibling, &task->process->tasks, sibling)
		inside += sibling->fs == task->fs;
	return task->fs->references > inside;
}

static int find_cred(struct program *program, struct task *task)
{
	const struct file *file = program->main.file;
	struct cred_exec_file given = { 0 };
	char caps[CRED_FILE_CAPS_MAX];

	/* Reading the file has suspended. The mode that grants an identity must be one that lets
	 * this task run it: an installer may have made it set-user-ID and barred others in one
	 * step. */
	if (acl_permits(file->dentry, task->cred, PERMIT_EXEC) < 0)
		return -EACCES;
	program->unreadable = acl_permits(file->dentry, task->cred, PERMIT_READ) < 0;
	if (!file->mount || !(file->mount->flags & MOUNT_NOSUID)) {
		const struct inode_attr *attr = &file->inode->attr;
		long size = xattr_get_raw(file->dentry, CRED_FILE_CAPS_NAME, caps, sizeof(caps));

		given = (struct cred_exec_file){ attr->mode, attr->uid, attr->gid,
						 size > 0 ? caps : NULL, MAX(size, 0) };
	}

	/* Whoever shares the root and working directory could change them under the new program. */
	bool restrained = shares_fs_outside(task) || (task->tracee && ptrace_restrains(task));
	return cred_for_exec(task->cred, &given, restrained, &program->cred, &program->secure);
}

static int set_name(struct program *program, int dirfd, const char *path)
{
	const char *comm = *path ? basename(path) : program->main.file->dentry->name;

	snprintf(program->comm, sizeof(program->comm), "%s", comm);
	if (dirfd == AT_FDCWD || *path == '/')
		program->name = strdup(path);
	else if (asprintf(&program->name, "/dev/fd/%d%s%s", dirfd, *path ? "/" : "", path) < 0)
		program->name = NULL;
	return program->name ? 0 : -ENOMEM;
}

int program_resolve(struct program *program, struct task *task, struct file *file, int dirfd,
		    const char *path)
{
	/* An interpreter could not open the script by a descriptor that exec is about to close. */
	bool name_is_lost =
		dirfd != AT_FDCWD && *path != '/' && fdtable_cloexec(task->fds, dirfd) > 0;
	struct head head;

	program->main.file = file;

	int result = set_name(program, dirfd, path);
	for (int depth = 0; result == 0; depth++) {
		result = read_head(task, program->main.file, &head);
		if (result < 0 || strncmp(head.bytes, "#!", strlen("#!")) != 0)
			break;
		if (name_is_lost)
			return -ENOENT;
		result = depth == SCRIPT_DEPTH_MAX ? -ELOOP
						   : follow_script(program, task, &head, depth);
	}
	if (result == 0)
		result = read_image(task, &program->main, &head);
	if (result == 0 && program->main.image.interpreter_size)
		result = open_interpreter(program, task, &head);
	return result < 0 ? result : find_cred(program, task);
}
