/* picket serve: hands over to picket-serve, so that no other verb loads an HTTP server. */
#include <unistd.h>

#include "base/part.h"
#include "picket/verb.h"

int verb_serve(struct globals *globals, UNUSED int argc, UNUSED char **argv, struct error *error)
{
	char program[PATH_MAX];

	int result = part_path("picket-serve", program, error);
	if (result < 0)
		return result;
	execv(program, globals->command_line);
	return error_errno(error, "%s", program);
}
