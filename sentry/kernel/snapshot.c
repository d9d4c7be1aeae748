#include "kernel/snapshot_stream.h"

#include "base/auto.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define OMITTED_SIZE_MAX MIB

enum {
	NESTING_MAX = 16
};

struct snapshot_object {
	struct hash_link link;
	const struct snapshot_kind *kind;
	void *object; /* NULL while it is being loaded in place */
	uint32_t id; /* from 1; 0 stands for NULL */
};

struct step {
	void (*run)(struct snapshot *snapshot, void *object);
	void *object;
};

bool snapshot_is_loading(const struct snapshot *snapshot)
{
	return snapshot->loading;
}

bool snapshot_is_for_files(const struct snapshot *snapshot)
{
	return snapshot->omitted;
}

void snapshot_omit(struct snapshot *snapshot, const char *path)
{
	if (snapshot->omitted->size < OMITTED_SIZE_MAX)
		buffer_pack_string(snapshot->omitted, path);
}

bool snapshot_has_failed(const struct snapshot *snapshot)
{
	return snapshot->result < 0;
}

struct container *snapshot_container(const struct snapshot *snapshot)
{
	return snapshot->container;
}

struct file *snapshot_stdio(const struct snapshot *snapshot, int fd)
{
	return fd >= 0 && fd < SNAPSHOT_STDIO ? snapshot->stdio[fd] : NULL;
}

void snapshot_fail(struct snapshot *snapshot, int code, const char *format, ...)
{
	va_list arguments;

	if (snapshot_has_failed(snapshot))
		return;
	snapshot->result = code < 0 ? code : -EINVAL;
	snapshot->in.failed = true;
	va_start(arguments, format);
	vsnprintf(snapshot->error->text, sizeof(snapshot->error->text), format, arguments);
	va_end(arguments);
}

bool snapshot_check(struct snapshot *snapshot, bool condition, const char *what)
{
	if (!condition)
		snapshot_fail(snapshot, -EINVAL, "%s: %s",
			      snapshot->loading ? "damaged" : "cannot be saved", what);
	return !snapshot_has_failed(snapshot);
}

bool snapshot_check_memory(struct snapshot *snapshot, const void *memory)
{
	if (!memory)
		snapshot_fail(snapshot, -ENOMEM, "the sentry's memory limit is too small for it");
	return !snapshot_has_failed(snapshot);
}

void snapshot_bool(struct snapshot *snapshot, bool *flag)
{
	uint8_t byte = !snapshot->loading && *flag;

	SNAPSHOT_FIELD(snapshot, "bool", byte);
	*flag = snapshot->loading ? byte != 0 : *flag;
}

size_t snapshot_count(struct snapshot *snapshot, size_t count, size_t limit)
{
	uint64_t number = count;

	SNAPSHOT_FIELD(snapshot, "count", number);
	if (snapshot->loading)
		limit = MIN(limit, snapshot->in.left);
	return snapshot_check(snapshot, number <= limit, "a count is too large") ? number : 0;
}

void snapshot_text(struct snapshot *snapshot, char *text, size_t capacity)
{
	size_t length = snapshot_count(
		snapshot, snapshot->loading ? 0 : strnlen(text, capacity - 1), capacity - 1);

	snapshot_bytes(snapshot, text, length);
	if (snapshot->loading)
		text[length] = '\0';
}

static size_t object_count(const struct snapshot *snapshot)
{
	return snapshot->objects.size / sizeof(struct snapshot_object *);
}

static struct snapshot_object *object_at(const struct snapshot *snapshot, size_t index)
{
	return ((struct snapshot_object **)snapshot->objects.data)[index];
}

static struct snapshot_object *object_add(struct snapshot *snapshot,
					  const struct snapshot_kind *kind)
{
	struct snapshot_object *entry = calloc(1, sizeof(*entry));

	if (entry)
		buffer_add(&snapshot->objects, &entry, sizeof(struct snapshot_object *));
	if (!entry || snapshot->objects.failed) {
		free(entry);
		snapshot_check_memory(snapshot, NULL);
		return NULL;
	}
	entry->kind = kind;
	entry->id = object_count(snapshot);
	return entry;
}

static void save_pointer(struct snapshot *snapshot, const struct snapshot_kind *kind, void *object)
{
	uint64_t hash = hash_number((uintptr_t)object);
	uint32_t id = 0;

	hash_for_each_match(struct snapshot_object, known, &snapshot->by_address, link, hash)
		if (known->object == object && known->kind == kind)
			id = known->id;

	struct snapshot_object *fresh = object && !id ? object_add(snapshot, kind) : NULL;
	if (fresh) {
		fresh->object = object;
		hash_add(&snapshot->by_address, &fresh->link, hash);
		id = fresh->id;
	}
	SNAPSHOT_FIELD(snapshot, "object", id);
	if (fresh && kind->save &&
	    snapshot_check(snapshot, ++snapshot->depth <= NESTING_MAX, kind->name)) {
		kind->save(snapshot, object);
		snapshot->depth--;
	}
}

static void *load_pointer(struct snapshot *snapshot, const struct snapshot_kind *kind)
{
	uint32_t id = 0;

	SNAPSHOT_FIELD(snapshot, "object", id);
	if (!id || !snapshot_check(snapshot, id <= object_count(snapshot) + 1, kind->name))
		return NULL;
	if (id <= object_count(snapshot)) {
		const struct snapshot_object *known = object_at(snapshot, id - 1);

		return snapshot_check(snapshot, known->kind == kind && known->object, kind->name)
			       ? known->object
			       : NULL;
	}

	struct snapshot_object *fresh = object_add(snapshot, kind);
	if (!fresh || !snapshot_check(snapshot, ++snapshot->depth <= NESTING_MAX, kind->name))
		return NULL;
	fresh->object = kind->load ? kind->load(snapshot) : kind->create(snapshot);
	snapshot->depth--;
	return snapshot_check_memory(snapshot, fresh->object) ? fresh->object : NULL;
}

void snapshot_link(struct snapshot *snapshot, const struct snapshot_kind *kind, void *pointer)
{
	if (snapshot->loading)
		*(void **)pointer = load_pointer(snapshot, kind);
	else if (!snapshot_has_failed(snapshot))
		save_pointer(snapshot, kind, *(void **)pointer);
}

void snapshot_ref(struct snapshot *snapshot, const struct snapshot_kind *kind, void *pointer)
{
	snapshot_link(snapshot, kind, pointer);
	if (snapshot->loading && *(void **)pointer && kind->get)
		kind->get(*(void **)pointer);
}

void snapshot_drain(struct snapshot *snapshot)
{
	while (snapshot->visited < object_count(snapshot) && !snapshot_has_failed(snapshot)) {
		const struct snapshot_object *next = object_at(snapshot, snapshot->visited++);

		if (next->kind->visit)
			next->kind->visit(snapshot, next->object);
	}
}

void snapshot_later(struct snapshot *snapshot, enum snapshot_stage stage,
		    void (*step)(struct snapshot *snapshot, void *object), void *object)
{
	if (!snapshot->loading)
		return;
	buffer_add(&snapshot->steps[stage], &(struct step){ step, object }, sizeof(struct step));
	if (snapshot->steps[stage].failed)
		snapshot_check_memory(snapshot, NULL);
}

void snapshot_run_stage(struct snapshot *snapshot, enum snapshot_stage stage)
{
	const struct buffer *steps = &snapshot->steps[stage];

	for (size_t i = 0; i < steps->size / sizeof(struct step) && !snapshot_has_failed(snapshot);
	     i++) {
		struct step step = ((const struct step *)steps->data)[i];

		step.run(snapshot, step.object);
	}
}

int snapshot_finish(struct snapshot *snapshot)
{
	if (!snapshot->loading && !snapshot_has_failed(snapshot))
		snapshot_flush(snapshot);
	snapshot_finish_memory(snapshot);
	for (size_t i = 0; i < object_count(snapshot); i++) {
		struct snapshot_object *entry = object_at(snapshot, i);

		if (snapshot->loading && !snapshot_has_failed(snapshot) && entry->kind->put)
			entry->kind->put(entry->object);
		free(entry);
	}
	for (int stage = 0; stage < SNAPSHOT_STAGES; stage++)
		buffer_fini(&snapshot->steps[stage]);
	buffer_fini(&snapshot->out);
	buffer_fini(&snapshot->objects);
	buffer_fini(&snapshot->memfds);
	hash_fini(&snapshot->by_address);
	return snapshot->result;
}
