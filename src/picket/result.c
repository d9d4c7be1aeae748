#include "picket/result.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"

#include <fcntl.h>
#include <sys/stat.h>

int result_open(const char *path, int *file, struct error *error)
{
	*file = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, DEFFILEMODE)
		     : -1;
	return path && *file < 0 ? error_errno(error, "--result %s", path) : 0;
}

int result_collect(struct call_watch *watch, int file, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	int status = sandbox_call_await(watch, NO_DEADLINE, error);

	if (status < 0)
		return status;
	if (file >= 0) {
		call_result_format(&text, &watch->result);
		status = text.failed ? -ENOMEM : io_write_all(file, text.data, text.size);
	}
	return status < 0 ? error_wrap(error, status, "--result")
			  : call_result_status(&watch->result);
}
