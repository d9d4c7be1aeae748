#include "creator/title.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

static char *start;
static size_t room;

void title_init(int argc, char **argv)
{
	if (argc == 0)
		return;
	start = argv[0];
	room = strchr(argv[argc - 1], '\0') + 1 - start;
}

void title_show(const char *text)
{
	if (!room)
		return;
	memset(start, 0, room);
	snprintf(start, room, "%s", text);
}

void title_set(const char *name, const char *id)
{
	char text[2 * NAME_MAX];

	prctl(PR_SET_NAME, name);
	snprintf(text, sizeof(text), "%s %s", name, id);
	title_show(text);
}
