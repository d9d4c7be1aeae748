#include "picket/report.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <termios.h>
#include <time.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/json_writer.h"
#include "base/visible.h"

#define LOG_MODE 0644

static const char *const level_names[] = { "error", "warning", "debug" };

static struct {
	const char *path;
	enum report_format format;
	bool debug;
} logbook;

static int log_open(void)
{
	return open(logbook.path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, LOG_MODE);
}

int report_open(const char *path, enum report_format format, bool debug, struct error *error)
{
	logbook.path = path && *path ? path : NULL;
	logbook.format = format;
	logbook.debug = debug;
	if (!logbook.path)
		return 0;

	AUTO(close) int fd = log_open();

	if (fd < 0)
		logbook.path = NULL;
	return fd < 0 ? error_errno(error, "--log %s", path) : 0;
}

static void log_write(int fd, enum report_level level, const char *message)
{
	char stamp[sizeof("2000-01-01T00:00:00Z")];
	time_t now = time(NULL);
	struct json_writer writer;
	struct tm fields;

	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &fields));
	json_writer_init(&writer, false);
	if (logbook.format == REPORT_JSON) {
		json_begin_object(&writer, NULL);
		json_put_string(&writer, "level", level_names[level]);
		json_put_string(&writer, "msg", message);
		json_put_string(&writer, "time", stamp);
		json_end_object(&writer);
	} else {
		json_put_string(&writer, NULL, message);
	}

	AUTO(free) char *text = json_writer_finish(&writer);

	if (text && logbook.format == REPORT_JSON)
		dprintf(fd, "%s\n", text);
	else if (text)
		dprintf(fd, "time=\"%s\" level=%s msg=%s\n", stamp, level_names[level], text);
}

static void terminal_write(enum report_level level, const char *message)
{
	AUTO(buffer_fini) struct buffer line = { 0 };

	buffer_printf(&line, "%s: ", program_invocation_short_name);
	if (level != REPORT_ERROR)
		buffer_printf(&line, "%s: ", level_names[level]);
	visible_add_text(&line, message);
	/* A terminal that has been lent to a guest does not return the carriage by itself. */
	struct termios modes;
	bool raw = tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST);

	dprintf(STDERR_FILENO, "%s%s\n", line.failed ? "out of memory" : line.data,
		raw ? "\r" : "");
}

void report(enum report_level level, const char *format, ...)
{
	AUTO(free) char *message = NULL;
	va_list arguments;

	if (level == REPORT_DEBUG && !logbook.debug)
		return;
	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		message = NULL;
	va_end(arguments);

	const char *text = message ? message : "out of memory";
	AUTO(close) int fd = logbook.path ? log_open() : -1;

	if (fd >= 0)
		log_write(fd, level, text);
	else if (logbook.format == REPORT_JSON)
		log_write(STDERR_FILENO, level, text);
	/* With a log, standard error is the container's: only an error belongs there too. */
	if (fd >= 0 ? level == REPORT_ERROR : logbook.format == REPORT_TEXT)
		terminal_write(level, text);
}

void report_warning(UNUSED void *context, const char *text)
{
	report(REPORT_WARNING, "%s", text);
}
