#include "sandbox/flags.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/hostfile.h"
#include "base/io.h"
#include "oci/path.h"

/* In the state folder. Each flag ends with a NUL. */
#define FLAGS_FILE "flags"
#define FLAGS_SIZE_MAX (16 * MIB)

int flags_save(const struct oci_state *state, const struct strv *flags, struct error *error)
{
	AUTO(free) char *path = oci_path_join(state->folder, FLAGS_FILE);
	AUTO(close)
	int file =
		path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;
	int result = file < 0 ? -errno : 0;

	for (size_t i = 0; i < flags->count && result == 0; i++)
		result = io_write_all(file, flags->items[i], strlen(flags->items[i]) + 1);
	return result < 0 ? error_wrap(error, result, "%s/" FLAGS_FILE, state->folder) : 0;
}

int flags_load(const struct sandbox_host *host, const char *id, struct strv *flags,
	       struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(host, id, &state, error);

	if (result < 0)
		return result;

	AUTO(free) char *path = oci_path_join(state.folder, FLAGS_FILE);
	AUTO(free) char *text = NULL;
	size_t size = 0;

	result = path ? hostfile_read(path, FLAGS_SIZE_MAX, &text, &size) : -ENOMEM;
	if (result == -ENOENT)
		return 0;
	for (size_t at = 0; result == 0 && at < size; at += strlen(text + at) + 1)
		result = strv_add(flags, text + at);
	return result < 0 ? error_wrap(error, result, "%s/" FLAGS_FILE, state.folder) : 1;
}
