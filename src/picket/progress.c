#include "picket/progress.h"

#include <stdio.h>

#define PERCENT 100
#define CLEAR_LINE "\r\033[K"

static int show(void *context, enum pull_stage stage, uint64_t done, uint64_t total)
{
	*(bool *)context = true;
	if (stage == PULL_WAITING)
		fputs(CLEAR_LINE "Waiting for another pull of the image", stderr);
	else if (stage == PULL_FETCHING)
		fprintf(stderr, CLEAR_LINE "Fetching the image: %.1f MiB", (double)done / MIB);
	else
		fprintf(stderr, CLEAR_LINE "Unpacking the image: %.0f%% of %.1f MiB",
			total ? PERCENT * (double)done / (double)total : 0, (double)total / MIB);
	return 0;
}

int progress_get_image(const struct sandbox_host *host, const char *reference,
		       struct pull_options options, struct stored_image *image, struct error *error)
{
	bool has_shown = false;

	options.progress = isatty(STDERR_FILENO) ? show : NULL;
	options.context = &has_shown;

	int result = sandbox_image_get(host, reference, &options, image, error);

	if (has_shown)
		fputs(CLEAR_LINE, stderr);
	return result;
}
