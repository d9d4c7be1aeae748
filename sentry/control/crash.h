/* The sentry's last words. It leaves no core file, since that would hold the guests' data; a fault
 * or a forbidden host call prints where it happened, as offsets for addr2line, and ends it. */
#pragma once

/* Call before the seccomp filter is loaded. */
void crash_reports_init(void);
