#include "picket/output.h"

#include "base/auto.h"
#include "base/io.h"
#include "picket/report.h"

#include <inttypes.h>

int output_pass(int socket, struct error *error)
{
	AUTO(buffer_fini) struct buffer bytes = { 0 };
	int kind = sandbox_call_receive(socket, &bytes, error);
	struct reader body = reader_of(bytes.data, bytes.size);
	int status = 0;

	if (kind == CALL_OUTPUT_STDOUT || kind == CALL_OUTPUT_STDERR)
		status = io_write_all(kind == CALL_OUTPUT_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
				      bytes.data, bytes.size);
	if (kind == CALL_OUTPUT_DROPPED)
		report(REPORT_WARNING,
		       "%" PRIu64 " bytes of output were dropped: only the latest is kept",
		       reader_u64(&body));
	if (kind == CALL_OUTPUT_UNREAD)
		report(REPORT_WARNING, "input was dropped: the call's standard input is closed");
	return status < 0 ? error_wrap(error, status, "cannot pass the output on") : kind;
}
