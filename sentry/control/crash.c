#include "control/crash.h"

#include "base/io.h"
#include "protocol/status.h"

#include <stdio.h>
#include <unistd.h>
#include <unwind.h>

enum {
	REPORT_SIZE = 512,
	FRAME_TEXT_MAX = 24,
	HANDLER_STACK_SIZE = 64 * KIB,
};

struct report {
	char text[REPORT_SIZE];
	size_t length;
};

/* The linker's name for the program's first byte. */
extern const char image_start[] __asm__("__executable_start");

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
	struct report *report = argument;

	if (report->length + FRAME_TEXT_MAX > sizeof(report->text))
		return _URC_END_OF_STACK;
	report->length += snprintf(report->text + report->length, FRAME_TEXT_MAX, " %#lx",
				   _Unwind_GetIP(context) - (uintptr_t)image_start);
	return _URC_NO_REASON;
}

static void report_and_exit(int signo, siginfo_t *info, UNUSED void *context)
{
	struct report report;

	if (signo == SIGSYS)
		report.length =
			snprintf(report.text, sizeof(report.text),
				 "picket-sentry: forbidden host call %d, at", info->si_syscall);
	else
		report.length =
			snprintf(report.text, sizeof(report.text),
				 "picket-sentry: signal %d for %p, at", signo, info->si_addr);
	io_write_all(STDERR_FILENO, report.text, report.length);
	report.length = 0;
	_Unwind_Backtrace(add_frame, &report);
	report.text[report.length++] = '\n';
	io_write_all(STDERR_FILENO, report.text, report.length);
	_exit(STATUS_SIGNAL_BASE + signo);
}

void crash_reports_init(void)
{
	static const int fatal[] = { SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT };
	static char stack[HANDLER_STACK_SIZE];
	struct sigaction action = { .sa_sigaction = report_and_exit,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND };

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		sigaction(fatal[i], &action, NULL);
}

#ifdef SENTRY_SANITIZED
/* A confined process can neither start a symbolizer nor give a worker a signal stack. */
const char *sanitizer_options(void) __asm__("__asan_default_options");

const char *sanitizer_options(void)
{
	return "symbolize=0:use_sigaltstack=0:detect_leaks=0:color=never";
}
#endif
