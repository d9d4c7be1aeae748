/* Copying a new program's arguments and environment. */
#include "process/program.h"

#include "kernel/charge.h"
#include "kernel/uaccess.h"

#include <string.h>

/* Linux's limits: on one string, and on all with their pointers. */
#define STRING_MAX (128 * KIB)
#define TOTAL_MIN (128 * KIB)
#define TOTAL_MAX (6 * MIB)

/* Strings mostly lie side by side, and so do pointers: read a page of either at a time. */
struct page_cache {
	uint64_t address; /* 1 for none */
	char bytes[PAGE_SIZE];
};

/* Returns the bytes from `address` to the end of its page, or NULL. */
static const char *page_at(struct page_cache *cache, struct task *task, uint64_t address,
			   size_t *size)
{
	uint64_t page = align_down(address, PAGE_SIZE);

	if (cache->address != page &&
	    guest_transfer(task, false, &(struct iovec){ cache->bytes, PAGE_SIZE }, 1,
			   &(struct iovec){ (void *)page, PAGE_SIZE }, 1) != PAGE_SIZE)
		return NULL;
	cache->address = page;
	*size = page + PAGE_SIZE - address;
	return cache->bytes + (address - page);
}

static int read_pointer(struct page_cache *cache, struct task *task, uint64_t address,
			uint64_t *pointer)
{
	size_t size;
	const char *bytes = page_at(cache, task, address, &size);

	if (!bytes || size < sizeof(*pointer))
		return copy_from_guest(task, pointer, uaddr(address), sizeof(*pointer));
	memcpy(pointer, bytes, sizeof(*pointer));
	return 0;
}

static int read_string(struct page_cache *cache, struct task *task, uint64_t address,
		       struct buffer *out)
{
	for (size_t done = 0, size; done < STRING_MAX; done += size) {
		const char *bytes = page_at(cache, task, address + done, &size);

		if (!bytes)
			return -EFAULT;
		size = MIN(size, STRING_MAX - done);

		const char *end = memchr(bytes, '\0', size);
		buffer_add(out, bytes, end ? (size_t)(end + 1 - bytes) : size);
		if (end)
			return out->failed ? -ENOMEM : 0;
	}
	return -E2BIG;
}

static size_t list_cost(const struct string_list *list)
{
	return list->bytes.size + list->count * sizeof(uint64_t);
}

static size_t total_cost(const struct program *program)
{
	return list_cost(&program->arguments) + list_cost(&program->environment);
}

static bool is_too_big(const struct program *program, const struct task *task)
{
	return total_cost(program) >
	       MAX(MIN(task_rlimit(task, RLIMIT_STACK) / 4, TOTAL_MAX), TOTAL_MIN);
}

static int copy_list(struct program *program, struct string_list *list, struct task *task,
		     uaddr_t array)
{
	struct page_cache pointers;
	struct page_cache strings;

	pointers.address = 1;
	strings.address = 1;
	for (uint64_t next = array.value, pointer; array.value; next += sizeof(pointer)) {
		int result = read_pointer(&pointers, task, next, &pointer);

		if (result < 0 || !pointer)
			return result;
		result = read_string(&strings, task, pointer, &list->bytes);
		if (result < 0)
			return result;
		list->count++;
		if (is_too_big(program, task))
			return -E2BIG;
	}
	return 0;
}

static void list_add(struct string_list *list, const char *text)
{
	buffer_add(&list->bytes, text, strlen(text) + 1);
	list->count++;
}

static int finish_strings(struct program *program)
{
	/* Programs take argv[0] for granted, set-user-ID ones included. */
	if (!program->arguments.count)
		list_add(&program->arguments, "");
	if (program->arguments.bytes.failed || program->environment.bytes.failed ||
	    !charge_take(total_cost(program)))
		return -ENOMEM;
	program->charged = total_cost(program);
	return 0;
}

int program_copy_arguments(struct program *program, struct task *task, uaddr_t argv)
{
	const struct buffer *arguments = &program->arguments.bytes;
	int result = copy_list(program, &program->arguments, task, argv);

	guest_copy_keep(task, argv, true, arguments->data, MIN(arguments->size, 2 * STRING_MAX));
	return result;
}

int program_copy_strings(struct program *program, struct task *task, uaddr_t argv, uaddr_t envp)
{
	int result = program_copy_arguments(program, task, argv);

	if (result == 0)
		result = copy_list(program, &program->environment, task, envp);
	return result < 0 ? result : finish_strings(program);
}

int program_set_strings(struct program *program, struct task *task, char *const *argv,
			char *const *envp)
{
	for (; argv && *argv; argv++)
		list_add(&program->arguments, *argv);
	for (; envp && *envp; envp++)
		list_add(&program->environment, *envp);
	return is_too_big(program, task) ? -E2BIG : finish_strings(program);
}
