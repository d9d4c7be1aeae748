/* A snapshot may be anyone's. Most of a bequest can only take away, and is taken on trust. What
 * names a file to write or to read, or lifts a default, is taken only from the user's own. */
#include "oci-run/inherit.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "launch/bequest.h"
#include "picket/report.h"

/* Beside a log that is one file, the folder for those of its heirs. */
#define HEIRS_SUFFIX ".d/"
#define DESCRIPTOR_NAMES "/@(dev/std*|dev/fd/*|proc/*)"

static int refuse_audit(const char *why, const char *flag, const char *path, struct error *error)
{
	return error_raise(
		error, ERROR_INVALID,
		"the snapshot's --%s %s %s: give --%s, or --no-inherit to drop all of its settings",
		flag, path, why, flag);
}

/* The first sandbox may still be writing its log, and so may any other heir. In a folder, each has
 * a file of its own. */
static int place_log(char **path, struct error *error)
{
	struct stat status;
	char *folder;

	if (stat(*path, &status) < 0)
		status.st_mode = (*path)[strlen(*path) - 1] == '/' ? S_IFDIR : S_IFREG;
	if (S_ISDIR(status.st_mode))
		return 0;
	if (!S_ISREG(status.st_mode) || fnmatch(DESCRIPTOR_NAMES, *path, FNM_EXTMATCH) == 0)
		return refuse_audit("is a stream, which sandboxes cannot share", "audit", *path,
				    error);
	if (asprintf(&folder, "%s" HEIRS_SUFFIX, *path) < 0)
		return -ENOMEM;
	report(REPORT_WARNING, "%s is the log of the sandbox that was saved; this one's is in %s",
	       *path, folder);
	free(*path);
	*path = folder;
	return 0;
}

/* `given` is a shallow copy of the settings from before they inherited. */
static int review(struct settings *settings, const struct settings *given,
		  const struct image *snapshot, struct error *error)
{
	bool takes_log = settings->audit && !given->audit;
	bool takes_key = settings->audit_key && !given->audit_key;
	bool lifts_memory = !given->memory && settings->memory > memory_default();
	bool lifts_pids = !given->pids && settings->pids > PIDS_DEFAULT;

	if (!(takes_log || takes_key || lifts_memory || lifts_pids) || image_is_own(snapshot))
		return takes_log ? place_log(&settings->audit, error) : 0;
	if (takes_log)
		return refuse_audit("was named elsewhere", "audit", settings->audit, error);
	if (takes_key)
		return refuse_audit("was named elsewhere", "audit-key", settings->audit_key, error);
	report(REPORT_WARNING,
	       "the snapshot was made elsewhere, and cannot raise a default limit: give %s for more",
	       !lifts_pids    ? "--memory"
	       : lifts_memory ? "--memory and --pids"
			      : "--pids");
	settings->memory = lifts_memory ? 0 : settings->memory;
	settings->pids = lifts_pids ? 0 : settings->pids;
	return 0;
}

static int take_bequest(struct recipe *recipe, struct settings *settings, struct error *error)
{
	AUTO(bequest_fini) struct bequest bequest = { 0 };
	struct settings given = *settings;
	int result = bequest_unpack(&recipe->snapshot.origin, &bequest, error)
			     ?: settings_inherit(settings, &bequest.settings, error);

	if (result < 0)
		return error_wrap(error, result, "snapshot %s", recipe->snapshot.path);
	if (!bequest.is_recorded)
		report(REPORT_WARNING,
		       "snapshot %s is from Picket 0.1 (format 1), and does not record its restrictions, limits, masks "
		       "or audit settings: only those given now apply. --no-inherit says that you know",
		       recipe->snapshot.path);
	if (bequest.has_other_limits)
		report(REPORT_WARNING,
		       "of its bundle's limits, the snapshot passes on only those on memory, CPU time and pids; `picket restore` applies all");
	bequest_hand_over(&bequest, &recipe->config, settings);
	return review(settings, &given, &recipe->snapshot, error);
}

int inherit(struct recipe *recipe, struct arguments *arguments, const struct origin_traits *traits,
	    struct error *error)
{
	struct settings *settings = &arguments->settings;
	enum overlay_kind wanted = settings->overlay;
	int result = origin_repeat(traits, settings, &recipe->extras, error);

	/* That is a grant, and so is not inherited. */
	if (result == 0 && !traits->root_overlay && !arguments->files_only &&
	    wanted != OVERLAY_NONE)
		return error_raise(
			error, ERROR_INVALID,
			"the snapshot's programs ran on their root with no overlay: add --overlay none to let them again, or --files-only");
	if (result == 0 && wanted != OVERLAY_AUTO && wanted != settings->overlay)
		report(REPORT_WARNING,
		       "the policy file's overlay does not apply: a restored sandbox has its snapshot's kind");
	return result < 0 || arguments->no_inherit ? result : take_bequest(recipe, settings, error);
}
