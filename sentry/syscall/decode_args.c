#include "syscall/decode_args.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <signal.h>
#include <string.h>
#include <sys/un.h>

#include "base/ip.h"
#include "kernel/uaccess.h"
#include "syscall/decode_names.h"
#include "syscall/numbers.h"

/* One value at a time is spelled here. */
static struct buffer spelling;

static void add_spelling(const struct decoding *call, const char *key)
{
	audit_record_bytes(call->record, key, spelling.data ? spelling.data : "", spelling.size);
	buffer_clear(&spelling);
}

/* Rows name their sets as text; each is looked up once. */
static const struct name_set *set_of(const struct decoding *call, size_t index)
{
	static const struct name_set *found[SYSCALL_LIMIT][CALL_ARGS];
	const struct name_set **set = &found[call->task->call.number][index];

	if (!*set)
		*set = name_set_find(call->row->arguments[index].names);
	return *set;
}

static void add_flags(const struct decoding *call, const char *key, const struct name_set *set,
		      uint64_t value)
{
	if (!set) {
		audit_record_address(call->record, key, value);
		return;
	}
	name_set_spell(set, value, &spelling);
	add_spelling(call, key);
}

static void add_named(const struct decoding *call, const char *key, const char *name, int value)
{
	if (name)
		audit_record_string(call->record, key, name);
	else
		audit_record_signed(call->record, key, value);
}

static void add_signal(const struct decoding *call, const char *key, int signo)
{
	const char *name = signo > 0 ? sigabbrev_np(signo) : NULL;

	if (!name) {
		audit_record_signed(call->record, key, signo);
		return;
	}
	buffer_add_text(&spelling, "SIG");
	buffer_add_text(&spelling, name);
	add_spelling(call, key);
}

/* As "%#o" would, which costs as much as the rest of the record. */
static void add_mode(const struct decoding *call, const char *key, uint16_t mode)
{
	char text[sizeof("0177777")];
	char *start = text + sizeof(text);

	for (; mode; mode /= OCTAL)
		*--start = (char)('0' + mode % OCTAL);
	*--start = '0';
	audit_record_bytes(call->record, key, start, text + sizeof(text) - start);
}

static const void *copy_of(const struct decoding *call, uint64_t address, size_t *size)
{
	return address ? guest_copy_find(call->task, uaddr(address), false, size) : NULL;
}

const char *decode_string(const struct decoding *call, size_t index, size_t *length)
{
	static char late[PATH_MAX];
	uint64_t address = call->task->call.args[index];
	size_t size = 0;
	const char *text = copy_of(call, address, &size);

	/* The call was refused before it read this, so there is no copy to agree with. */
	if (!text && address && !call->returned && call->task->thread && !call->task->killed &&
	    copy_string_from_guest(call->task, late, uaddr(address), sizeof(late)) != -EFAULT) {
		text = late;
		size = sizeof(late);
	}
	if (text)
		*length = strnlen(text, size);
	return text;
}

static bool add_string(const struct decoding *call, const char *key, size_t index)
{
	size_t length;
	const char *text = decode_string(call, index, &length);

	if (text)
		audit_record_bytes(call->record, key, text, length);
	return text;
}

/* The handler keeps the strings end to end, under the list's own address. */
static bool add_strings(const struct decoding *call, const char *key, uint64_t address)
{
	size_t size = 0;
	const char *next =
		address ? guest_copy_find(call->task, uaddr(address), true, &size) : NULL;

	if (!next)
		return false;
	audit_record_array(call->record, key);
	for (const char *end = next + size; next < end && !call->record->header.truncated;) {
		size_t length = strnlen(next, end - next);

		audit_record_bytes(call->record, NULL, next, length);
		call->record->header.truncated |= next + length == end;
		next += length + 1;
	}
	audit_record_close(call->record);
	return true;
}

/* Returns false, having spelled nothing, unless the address is an IP endpoint. */
static bool spell_endpoint(const void *bytes, size_t size)
{
	union ip_sockaddr address = { 0 };
	char text[IP_TEXT_SIZE];

	memcpy(&address, bytes, MIN(size, sizeof(address)));
	if (address.any.sa_family != AF_INET && address.any.sa_family != AF_INET6)
		return false;

	struct ip_endpoint endpoint = ip_endpoint_from_sockaddr(&address);
	buffer_add_text(&spelling, ip_endpoint_format(&endpoint, text));
	return true;
}

static bool add_sockaddr(const struct decoding *call, const char *key, const void *bytes,
			 size_t size)
{
	const struct sockaddr_un *local = bytes;

	if (!bytes || size < sizeof(local->sun_family))
		return false;

	size_t length = size - sizeof(local->sun_family);
	const char *path = (const char *)bytes + sizeof(local->sun_family);
	if (local->sun_family == AF_UNIX && length && !path[0]) {
		buffer_add_text(&spelling, "@");
		buffer_add(&spelling, path + 1, length - 1);
	} else if (local->sun_family == AF_UNIX) {
		buffer_add(&spelling, path, strnlen(path, length));
	} else if (!spell_endpoint(bytes, size)) {
		name_set_spell(name_set_find("family"), local->sun_family, &spelling);
	}
	add_spelling(call, key);
	return true;
}

static bool add_address_at(const struct decoding *call, const char *key, uint64_t address)
{
	size_t size = 0;
	const void *bytes = copy_of(call, address, &size);

	if (!bytes && address && call->returned)
		bytes = guest_copy_find(call->task, uaddr(address), true, &size);
	return add_sockaddr(call, key, bytes, size);
}

static void add_timespec(const struct decoding *call, const void *bytes)
{
	const struct timespec *time = bytes;

	audit_record_signed(call->record, "sec", time->tv_sec);
	audit_record_signed(call->record, "nsec", time->tv_nsec);
}

static void add_open_how(const struct decoding *call, const void *bytes)
{
	const struct open_how *how = bytes;

	add_flags(call, "flags", name_set_find("open"), how->flags);
	add_mode(call, "mode", how->mode);
	add_flags(call, "resolve", name_set_find("resolve"), how->resolve);
}

/* Its flags come first. */
static void add_clone_args(const struct decoding *call, const void *bytes)
{
	add_flags(call, "flags", name_set_find("clone"), *(const uint64_t *)bytes);
}

static void add_msghdr(const struct decoding *call, const void *bytes)
{
	const struct msghdr *message = bytes;

	(void)add_address_at(call, "name", (uintptr_t)message->msg_name);
	audit_record_unsigned(call->record, "iovlen", message->msg_iovlen);
	audit_record_unsigned(call->record, "controllen", message->msg_controllen);
}

static const struct structure {
	const char *name;
	size_t size;
	void (*add)(const struct decoding *call, const void *bytes);
} structures[] = {
	{ "timespec", sizeof(struct timespec), add_timespec },
	{ "open_how", sizeof(struct open_how), add_open_how },
	{ "clone_args", sizeof(uint64_t), add_clone_args },
	{ "msghdr", sizeof(struct msghdr), add_msghdr },
};

/* The copy of an argument that is a struct of this name and at least this size, or NULL. */
static const void *struct_of(const struct decoding *call, size_t index, const char *name,
			     size_t least)
{
	const struct syscall_argument *argument = &call->row->arguments[index];
	size_t size = 0;

	if (argument->kind != ARGUMENT_STRUCT || strcmp(argument->names, name) != 0)
		return NULL;
	const void *bytes = copy_of(call, call->task->call.args[index], &size);
	return size >= least ? bytes : NULL;
}

static bool add_struct(const struct decoding *call, const char *key, size_t index)
{
	for (size_t i = 0; i < ARRAY_SIZE(structures); i++) {
		const void *bytes = struct_of(call, index, structures[i].name, structures[i].size);

		if (bytes) {
			audit_record_object(call->record, key);
			structures[i].add(call, bytes);
			audit_record_close(call->record);
			return true;
		}
	}
	return false;
}

/* Returns false if all that can be shown is the register. */
static bool add_argument(const struct decoding *call, size_t index)
{
	const char *key = call->row->arguments[index].name;
	uint64_t value = call->task->call.args[index];
	const struct name_set *set;

	switch (call->row->arguments[index].kind) {
	case ARGUMENT_INT:
	case ARGUMENT_FD:
		audit_record_signed(call->record, key, (int)value);
		return true;
	case ARGUMENT_UINT:
		audit_record_unsigned(call->record, key, (unsigned)value);
		return true;
	case ARGUMENT_LONG:
		audit_record_signed(call->record, key, (int64_t)value);
		return true;
	case ARGUMENT_ULONG:
		audit_record_unsigned(call->record, key, value);
		return true;
	case ARGUMENT_MODE:
		add_mode(call, key, value);
		return true;
	case ARGUMENT_SIGNAL:
		add_signal(call, key, (int)value);
		return true;
	case ARGUMENT_FLAGS:
		/* An int's register has whatever its compiler left in the upper half. */
		add_flags(call, key, set_of(call, index), (uint32_t)value);
		return true;
	case ARGUMENT_CHOICE:
		set = set_of(call, index);
		add_named(call, key, set ? name_set_choose(set, value) : NULL, (int)value);
		return true;
	case ARGUMENT_PATH:
	case ARGUMENT_STRING:
		return add_string(call, key, index);
	case ARGUMENT_STRINGS:
		return add_strings(call, key, value);
	case ARGUMENT_SOCKADDR:
		return add_address_at(call, key, value);
	case ARGUMENT_STRUCT:
		return add_struct(call, key, index);
	default:
		return false;
	}
}

static void add_peer(const struct decoding *call, size_t index)
{
	const struct msghdr *message = struct_of(call, index, "msghdr", sizeof(*message));
	uint64_t address = message ? (uintptr_t)message->msg_name : call->task->call.args[index];
	size_t size = 0;

	if (!message && call->row->arguments[index].kind != ARGUMENT_SOCKADDR)
		return;
	const void *bytes = copy_of(call, address, &size);
	if (bytes && call->task->call.number != __NR_bind && spell_endpoint(bytes, size))
		add_spelling(call, "peer");
}

void decode_arguments(const struct decoding *call)
{
	const struct syscall_argument *arguments = call->row->arguments;

	audit_record_object(call->record, "args");
	for (size_t i = 0; arguments[i].kind != ARGUMENT_NONE; i++)
		if (!add_argument(call, i))
			audit_record_address(call->record, arguments[i].name,
					     call->task->call.args[i]);
	audit_record_close(call->record);

	for (size_t i = 0; arguments[i].kind != ARGUMENT_NONE; i++)
		add_peer(call, i);
}

uint64_t decode_open_flags(const struct decoding *call)
{
	const struct syscall_argument *arguments = call->row->arguments;

	for (size_t i = 0; arguments[i].kind != ARGUMENT_NONE; i++) {
		const struct open_how *how = struct_of(call, i, "open_how", sizeof(*how));

		if (how)
			return how->flags;
		if (arguments[i].kind == ARGUMENT_FLAGS && strcmp(arguments[i].names, "open") == 0)
			return call->task->call.args[i];
	}
	return call->task->call.number == __NR_creat ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY;
}
