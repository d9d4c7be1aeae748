/* picket-creator: makes one run for sandbox_create() or sandbox_exec(). See sandbox/creation.h. */
#include "creator/caller.h"
#include "creator/container.h"
#include "creator/exec.h"
#include "creator/title.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	static struct creation creation;
	static struct message request;
	struct error error = { 0 };

	title_init(argc, argv);
	if (caller_receive(&request, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.text);
	if (creation_unpack(&creation, &request) < 0)
		caller_reply(error_set(&error, -EBADMSG,
				       CREATOR_PROGRAM " is of another build: restart its caller"),
			     &error);
	creation.host.warn = caller_warn;
	title_set(CREATOR_PROGRAM, creation.create.id ?: creation.exec.id);
	caller_reply(creation.is_exec ? creator_exec(&creation, &error)
				      : creator_create(&creation, &error),
		     &error);
}
