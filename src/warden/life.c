#include "warden/life.h"

#include "base/auto.h"
#include "oci/life.h"
#include "policy/settings.h"
#include "protocol/status.h"
#include "warden/warden.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* A first process that dies this soon after an OOM kill was the victim, or its shell. */
#define OOM_BLAME_TIME NS_PER_SECOND

/* In the home. */
#define LAST_NUMBER_FILE "last-run"

char *life_path(const struct run *container, const char *name)
{
	const struct sandbox_ref *first = &warden_request()->ref;
	int root_length = (int)(strlen(first->folder) - strlen(first->id));
	char *path;

	return asprintf(&path, "%.*s%s/%s", root_length, first->folder, container->id, name) < 0
		       ? NULL
		       : path;
}

static void save(const struct run *container, const struct oci_life *life)
{
	AUTO(free) char *path = life_path(container, OCI_LIFE_FILE);

	if (path)
		oci_life_save(life, path);
}

void life_record(const struct run *run)
{
	struct oci_life life = { 0 };
	int64_t left = run->deadline.deadline - clock_now();

	if (run->deadline.armed)
		life.deadline = ns_add(clock_read(CLOCK_REALTIME), MAX(left, 0));
	if (run_is_container(run))
		save(run, &life);
}

/* The warden's own word, where it was the warden that ended the sandbox. */
static const char *reason_of(const struct run *container)
{
	const char *own = warden_reason();

	if (container->timed_out)
		return "timeout";
	if (own && strcmp(own, "exit") != 0 && strcmp(own, "timeout") != 0)
		return own;
	if (!container->ended)
		return "sandbox-ended";
	if (container->status == STATUS_KILLED && container->oom_kills && !container->kill_ticket &&
	    container->last_oom + OOM_BLAME_TIME > container->end_time)
		return "oom";
	return container->signal ? "signal" : "exit";
}

void life_record_end(const struct run *container, int status)
{
	struct oci_life life = { .status = status };

	snprintf(life.reason, sizeof(life.reason), "%s", reason_of(container));
	save(container, &life);
}

static int open_last_number(uint32_t *last)
{
	const struct sandbox_request *request = warden_request();
	char path[PATH_MAX];
	uint32_t earlier;

	if (!request->extras.home || !request->settings->audit)
		return -1;
	snprintf(path, sizeof(path), "%s/" LAST_NUMBER_FILE, request->extras.home);

	int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (file >= 0 && pread(file, &earlier, sizeof(earlier), 0) == sizeof(earlier) &&
	    earlier < INT32_MAX / 2)
		*last = MAX(*last, earlier);
	return file;
}

/* A full disk must not stop the exec that would make room. */
uint32_t life_next_number(void)
{
	static uint32_t last;
	static int file = -1;

	if (last && file < 0)
		file = open_last_number(&last);
	last++;
	if (file >= 0 && pwrite(file, &last, sizeof(last), 0) < 0)
		fd_close(&file);
	return last;
}
