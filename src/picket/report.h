/* Messages for the user, on standard error and in the file of --log, as runc writes them. */
#pragma once

#include "base/error.h"

enum report_level {
	REPORT_ERROR,
	REPORT_WARNING,
	REPORT_DEBUG
};
enum report_format {
	REPORT_TEXT,
	REPORT_JSON
};

/* Until this is called, errors and warnings go to standard error. `path` may be NULL. */
int report_open(const char *path, enum report_format format, bool debug, struct error *error);

/* Writes one line. Control characters in it are escaped. */
void report(enum report_level level, const char *format, ...) PRINTF(2, 3);

/* For struct sandbox_host. */
void report_warning(void *context, const char *text);
