/* picket audit: hands over to picket-audit, which has OpenSSL and the verbs. */
#include <unistd.h>

#include "base/part.h"
#include "picket/verb.h"

int verb_audit(UNUSED struct globals *globals, UNUSED int argc, char **argv, struct error *error)
{
	char program[PATH_MAX];

	int result = part_path("picket-audit", program, error);
	if (result < 0)
		return result;
	execv(program, argv);
	return error_errno(error, "%s", program);
}
