/* Saving and loading the kernel's objects.
 *
 * Each kind has one function, beside its own code, that names its fields in order. The same
 * function saves and loads, so the two cannot drift apart:
 *
 *	static void pipe_visit(struct snapshot *snapshot, void *object)
 *	{
 *		struct pipe *pipe = object;
 *
 *		SNAPSHOT_FIELD(snapshot, "pipe.capacity", pipe->capacity);
 *		snapshot_check(snapshot, pipe->capacity <= PIPE_MAX, "pipe size");
 *		if (snapshot_has(snapshot, "pipe.owner"))
 *			snapshot_pid(snapshot, &pipe->owner);
 *	}
 *
 * Released snapshots must go on loading. So a field keeps its name and its place, whatever its
 * variable comes to be called; a struct grows only at its end; and anything new is saved under
 * snapshot_has(), as `owner` is here.
 *
 * A save happens with every task frozen outside any call, so no waiter of a call exists; it must
 * change nothing. A load happens in a fresh sentry, which exits if it fails: nothing need be
 * undone. Failure sticks, and later reads give zeroes and NULL. What is loaded is untrusted: check
 * every count, index, enum and pointer before it is used, and derive what can be derived (reference
 * counts, list links, totals) rather than saving it. Times by clock_now() stay valid as they are.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct container;
struct file;
struct pid;
struct snapshot;
struct task;

bool snapshot_is_loading(const struct snapshot *snapshot);
/* A load of the files and none of the processes. It goes on past a file that cannot be had. */
bool snapshot_is_for_files(const struct snapshot *snapshot);
/* Tells the user of such a file. */
void snapshot_omit(struct snapshot *snapshot, const char *path);

bool snapshot_has_failed(const struct snapshot *snapshot);

/* The first failure stands. Its text reaches the user: say what cannot be saved, or what is off. */
void snapshot_fail(struct snapshot *snapshot, int code, const char *format, ...) PRINTF(3, 4);

/* Fails with "damaged: WHAT" unless the condition holds. Returns false after any failure. */
bool snapshot_check(struct snapshot *snapshot, bool condition, const char *what);
/* The same for an allocation. */
bool snapshot_check_memory(struct snapshot *snapshot, const void *memory);

/* Plain bytes: no pointers, and no bool, which has only two valid values. Where a snapshot has a
 * shorter field, the rest is loaded as zeroes. */
void snapshot_field(struct snapshot *snapshot, const char *name, void *bytes, size_t size);
#define SNAPSHOT_FIELD(snapshot, name, field) \
	snapshot_field(snapshot, name, &(field), sizeof(field))

/* Marks an addition to the format. True when saving, and when loading a snapshot that has it. */
bool snapshot_has(struct snapshot *snapshot, const char *addition);

/* Contents, whose size an earlier field has given. */
void snapshot_bytes(struct snapshot *snapshot, void *bytes, size_t size);
void snapshot_bool(struct snapshot *snapshot, bool *flag);

/* Saves `count` and returns it, or returns the one loaded: at most `limit`, and at most the number
 * of bytes left, so each item must take at least one. */
size_t snapshot_count(struct snapshot *snapshot, size_t count, size_t limit);

/* A string in an array of `capacity` bytes. */
void snapshot_text(struct snapshot *snapshot, char *text, size_t capacity);

/* A memfd and its contents, holes kept; loading makes a new one that allows sealing. Guests'
 * shared mappings of it are restored as mappings of the new one. Seals are the caller's. */
void snapshot_memfd(struct snapshot *snapshot, int *fd);

/* The same for a host file that the caller has made empty, and may close afterwards. Returns false
 * if a load of the files alone has had to do without the memory files, and the contents were there.
 */
bool snapshot_contents(struct snapshot *snapshot, int fd);

/* Objects that are shared, or that point at each other. Each is visited once. */
struct snapshot_kind {
	const char *name;

	/* Either the object is made empty at its first mention, with one reference, and is visited
	 * later. Cycles and long chains are then no trouble, but a visitor must not look inside
	 * what it has only been given a pointer to: see snapshot_later(). */
	void *(*create)(struct snapshot *snapshot);
	void (*visit)(struct snapshot *snapshot, void *object);

	/* Or it is saved in place at its first mention, and loaded whole, with one reference. That
	 * suits what is found again by name. Such objects must not nest without bound. */
	void (*save)(struct snapshot *snapshot, void *object);
	void *(*load)(struct snapshot *snapshot);

	/* Take and drop a reference; both NULL for a kind that counts none. The reference that an
	 * object was made with is dropped when all is loaded. */
	void (*get)(void *object);
	void (*put)(void *object);
};

/* `pointer` is the address of a pointer to such an object, or to NULL. Loading takes a reference
 * for it with snapshot_ref(), and none with snapshot_link(). */
void snapshot_ref(struct snapshot *snapshot, const struct snapshot_kind *kind, void *pointer);
void snapshot_link(struct snapshot *snapshot, const struct snapshot_kind *kind, void *pointer);

enum snapshot_stage {
	SNAPSHOT_CONNECT, /* every object has been visited: check and link them */
	SNAPSHOT_ACTIVATE, /* all are connected: poll, add waiters, arm timers */
	SNAPSHOT_RESUME, /* tasks have their host threads and memory */
	SNAPSHOT_STAGES,
};

/* When loading, has `step` called at that stage, unless the load has failed by then. Steps run in
 * the order of asking, on the loader's fiber, and may ask for more. Does nothing when saving. */
void snapshot_later(struct snapshot *snapshot, enum snapshot_stage stage,
		    void (*step)(struct snapshot *snapshot, void *object), void *object);

/* The container that is being saved or filled. */
struct container *snapshot_container(const struct snapshot *snapshot);

/* What the caller of a load has for descriptors 0, 1 and 2 of the first process; may be
 * NULL. Borrowed. */
struct file *snapshot_stdio(const struct snapshot *snapshot, int fd);

/* A reference to a pid. One of another pid space is saved as NULL. From SNAPSHOT_ACTIVATE on, its
 * task, process, group and session are in place: name a task or a process by it. */
void snapshot_pid(struct snapshot *snapshot, struct pid **pid);
