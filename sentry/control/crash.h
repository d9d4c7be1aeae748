/* The sentry's last words. It leaves no core file, since that would hold the guests' data; a fault
 * or a forbidden host call prints where it happened, as offsets for addr2line, and ends it. */
#pragma once

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define SENTRY_SANITIZED
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define SENTRY_SANITIZED
#endif

/* Call before the seccomp filter is loaded. */
void crash_reports_init(void);
