#include "picket/user.h"

#include "base/option.h"
#include "images/catalog.h"
#include "sandbox/calls.h"

#include <string.h>

/* Outside an image, numbers mean what they do to runc, which changes nothing else. */
int exec_user_apply(struct oci_state *state, const struct sandbox_host *host, char *user,
		    struct error *error)
{
	struct oci_process *process = &state->process;
	int status;

	if (!user)
		return 0;

	bool in_image = catalog_is_root(state->rootfs, NULL);

	if ((in_image || user[strspn(user, "0123456789:")]) && *user != '-') {
		status = sandbox_find_user(host, state->id, user, in_image, process, error);
	} else {
		status = id_parse(strsep(&user, ":"), &process->uid, error);
		if (status == 0 && user)
			status = id_parse(user, &process->gid, error);
	}
	return status < 0 ? error_wrap(error, status, "--user") : 0;
}
