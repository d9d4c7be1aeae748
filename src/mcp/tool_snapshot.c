/* The tools `snapshot` and `rollback`. Snapshots are kept in the sandbox's home, so they last as
 * long as its files do. */
#include "mcp/tools.h"

#include "base/clock.h"
#include "base/hostfile.h"
#include "mcp/session.h"
#include "oci/path.h"
#include "snapshot/manifest.h"

#include <ctype.h>
#include <dirent.h>
#include <sys/stat.h>

#define SNAPSHOTS_MAX 16
#define SNAPSHOT_NAME_MAX 64

/* The snapshots that there are. */
struct shelf {
	char *folder;
	struct strv names;
	size_t latest;
};

static void shelf_fini_auto(struct shelf *shelf)
{
	free(shelf->folder);
	strv_fini(&shelf->names);
}

static bool is_valid_name(const char *name)
{
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) || name[length] == '-' || name[length] == '_')
		length++;
	return length && length <= SNAPSHOT_NAME_MAX && !name[length];
}

static int shelf_read(struct shelf *shelf)
{
	DIR *folder = opendir(shelf->folder);
	int64_t newest = 0;
	int result = 0;

	for (const struct dirent *entry; folder && result == 0 && (entry = readdir(folder));) {
		char manifest[NAME_MAX + sizeof("/" MANIFEST)];
		struct stat status;

		snprintf(manifest, sizeof(manifest), "%s/" MANIFEST, entry->d_name);
		if (!is_valid_name(entry->d_name) ||
		    fstatat(dirfd(folder), manifest, &status, 0) < 0)
			continue;
		if (ns_from_timespec(status.st_mtim) >= newest) {
			newest = ns_from_timespec(status.st_mtim);
			shelf->latest = shelf->names.count;
		}
		result = strv_add(&shelf->names, entry->d_name);
	}
	if (folder)
		closedir(folder);
	return result;
}

static int shelf_open(struct shelf *shelf, const struct tool_use *use, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	const char *name = tool_string(use, "name");
	int result = sandbox_state(&use->session->host, use->session->id, &state, error);

	if (result < 0)
		return result;
	if (name && !is_valid_name(name))
		return error_raise(error, ERROR_INVALID,
				   "a snapshot's name is up to %d letters, digits, - and _",
				   SNAPSHOT_NAME_MAX);
	if (!state.home)
		return error_raise(
			error, ERROR_WRONG_STATUS,
			"this sandbox has no snapshots: the user has not given it --overlay disk");
	shelf->folder = oci_path_join(state.home, "snapshots");
	return shelf->folder ? shelf_read(shelf) : -ENOMEM;
}

static void shelf_show(const struct shelf *shelf, struct tool_use *use)
{
	for (size_t i = 0; i < shelf->names.count; i++)
		buffer_printf(&use->text, "%s%s",
			      i ? ", " : "The snapshots are: ", shelf->names.items[i]);
}

static int save(struct session *session, const struct shelf *shelf, const char *name,
		struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(free) char *path = oci_path_join(shelf->folder, name);
	struct checkpoint_request request = { session->id, path, .leave_running = true };
	int result = path ? hostfile_make_folders(shelf->folder, S_IRWXU) : -ENOMEM;

	return result ?: session_check(session, &state, error) ?: sandbox_checkpoint(&session->host, &request, error);
}

int tool_snapshot(struct tool_use *use, struct error *error)
{
	AUTO(shelf_fini) struct shelf shelf = { 0 };
	char made_up[SNAPSHOT_NAME_MAX];
	const char *name = tool_string(use, "name");
	int result = shelf_open(&shelf, use, error);

	if (result < 0)
		return result;
	for (unsigned number = 1; !name; number++) {
		snprintf(made_up, sizeof(made_up), "snapshot-%u", number);
		name = strv_contains(&shelf.names, made_up) ? NULL : made_up;
	}
	if (shelf.names.count >= SNAPSHOTS_MAX && !strv_contains(&shelf.names, name)) {
		shelf_show(&shelf, use);
		return error_raise(
			error, ERROR_INVALID,
			"there are %d snapshots already; give the name of one to replace it",
			SNAPSHOTS_MAX);
	}
	result = save(use->session, &shelf, name, error);
	if (result == 0)
		buffer_printf(&use->text, "Saved the snapshot %s", name);
	return result;
}

int tool_rollback(struct tool_use *use, struct error *error)
{
	AUTO(shelf_fini) struct shelf shelf = { 0 };
	int result = shelf_open(&shelf, use, error);

	if (result < 0)
		return result;
	if (shelf.names.count == 0)
		return error_raise(error, ERROR_NOT_FOUND, "no snapshot has been made");

	const char *name = tool_string(use, "name") ?: shelf.names.items[shelf.latest];
	AUTO(free) char *path = oci_path_join(shelf.folder, name);

	if (!strv_contains(&shelf.names, name)) {
		shelf_show(&shelf, use);
		return error_raise(error, ERROR_NOT_FOUND, "there is no snapshot %s", name);
	}
	result = path ? session_roll_back(use->session, path, error) : -ENOMEM;
	if (result == 0)
		buffer_printf(&use->text, "Rolled back to the snapshot %s", name);
	return result;
}
