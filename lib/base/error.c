#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(struct error *error, const char *cause, const char *format, va_list arguments)
	PRINTF(3, 0);

/* Works on a copy, since the cause or an argument may be the present text. */
static void compose(struct error *error, const char *cause, const char *format, va_list arguments)
{
	struct error fresh = { 0 };
	int used = vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);

	if (cause && used >= 0 && (size_t)used < sizeof(fresh.text)) {
		size_t room = sizeof(fresh.text) - used;

		snprintf(fresh.text + used, room, ": %.*s", (int)room, cause);
	}
	*error = fresh;
}

int error_set(struct error *error, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	compose(error, NULL, format, arguments);
	va_end(arguments);
	return code;
}

int error_raise(struct error *error, enum error_kind kind, const char *format, ...)
{
	static const int numbers[ERROR_KIND_COUNT] = {
		[ERROR_OTHER] = EIO,
		[ERROR_INVALID] = EINVAL,
		[ERROR_NOT_FOUND] = ENOENT,
		[ERROR_EXISTS] = EEXIST,
		[ERROR_NOT_RUNNING] = ESRCH,
		[ERROR_WRONG_STATUS] = EBUSY,
		[ERROR_NO_ANSWER] = ETIMEDOUT,
		[ERROR_COMMAND_MISSING] = ENOENT,
		[ERROR_COMMAND_UNRUNNABLE] = ENOEXEC,
	};
	va_list arguments;

	va_start(arguments, format);
	compose(error, NULL, format, arguments);
	va_end(arguments);
	error->kind = kind;
	return -numbers[kind];
}

int error_errno(struct error *error, const char *format, ...)
{
	int number = errno ? errno : EIO;
	va_list arguments;

	va_start(arguments, format);
	compose(error, strerror(number), format, arguments);
	va_end(arguments);
	return -number;
}

int error_wrap(struct error *error, int code, const char *format, ...)
{
	enum error_kind kind = error->kind;
	va_list arguments;

	va_start(arguments, format);
	compose(error, error->text[0] ? error->text : strerror(-code), format, arguments);
	va_end(arguments);
	error->kind = kind;
	return code;
}
