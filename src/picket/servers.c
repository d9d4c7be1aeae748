/* picket serve and picket mcp hand over to programs of their own, so that no other verb loads them.
 */
#include <string.h>
#include <unistd.h>

#include "base/part.h"
#include "picket/verb.h"

static int hand_over(const char *name, char **argv, struct error *error)
{
	char program[PATH_MAX];

	int result = part_path(name, program, error);
	if (result < 0)
		return result;
	execv(program, argv);
	return error_errno(error, "%s", program);
}

int verb_serve(struct globals *globals, UNUSED int argc, UNUSED char **argv, struct error *error)
{
	return hand_over("picket-serve", globals->command_line, error);
}

/* The options before the verb and those after it are all oci-run's, so the verb is left out. */
int verb_mcp(struct globals *globals, int argc, char **argv, struct error *error)
{
	if (argv != globals->command_line)
		memmove(argv, argv + 1, argc * sizeof(*argv));
	return hand_over("picket-mcp", globals->command_line, error);
}
