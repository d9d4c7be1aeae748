#include "doctor/trial.h"

#include "base/auto.h"
#include "base/hostfile.h"
#include "base/part.h"
#include "base/strv.h"
#include "oci/helper.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PATIENCE_SECONDS 60
#define FOLDER_DEPTH 2
#define QUESTION "read"
#define ANSWER QUESTION " signalled\n"

static const char script[] = "trap 'state=signalled' USR1; (kill -USR1 $$) & wait; wait; "
			     "read -r word <question; echo \"$word $state\" >answer";

struct trial {
	char folder[PATH_MAX / 2];
	const char *const *flags;
};

static int add_all(struct strv *list, const char *const *words)
{
	int result = 0;

	while (*words)
		result = result ?: strv_add(list, *words++);
	return result;
}

static int enter(const void *context, struct error *error)
{
	static const char *const command[] = {
		"--policy",  "/dev/stdin", "--mount", "shared:/trial:rw",
		"--workdir", "/trial",	   "--",      "/bin/sh",
		"-c",	     script,	   NULL
	};
	const struct trial *trial = context;
	struct strv arguments = { 0 };
	char path[PATH_MAX];

	if (part_path("oci-run", path, error) < 0)
		return -ENOENT;
	if (chdir(trial->folder) < 0 || mkdir("shared", S_IRWXU) < 0 ||
	    hostfile_replace("shared/question", QUESTION "\n", S_IRUSR) < 0)
		return error_errno(error, "cannot write in %s", trial->folder);
	if (strv_add(&arguments, path) < 0 || add_all(&arguments, trial->flags) < 0 ||
	    add_all(&arguments, command) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	execv(path, arguments.items);
	return error_errno(error, "%s", path);
}

static int check_answer(const struct trial *trial, struct error *error)
{
	AUTO(free) char *answer = NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/shared/answer", trial->folder);
	if (hostfile_read(path, KIB, &answer, NULL) < 0 || strcmp(answer, ANSWER) != 0)
		return error_set(error, -EPROTO, "it exited with 0, but had not done its work");
	return 0;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *walk UNUSED)
{
	return remove(path);
}

int trial_run(const char *const *flags, struct error *error)
{
	struct trial trial = { .flags = flags };
	struct helper helper = {
		.input = "{}", .timeout = PATIENCE_SECONDS, .enter = enter, .context = &trial
	};

	snprintf(trial.folder, sizeof(trial.folder), "%s/picket-doctor.XXXXXX",
		 getenv("TMPDIR") ?: P_tmpdir);
	if (!mkdtemp(trial.folder))
		return error_errno(error, "cannot make %s", trial.folder);

	int result = helper_run(&helper, error) ?: check_answer(&trial, error);
	nftw(trial.folder, remove_entry, FOLDER_DEPTH, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return result;
}
