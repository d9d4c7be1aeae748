/* A *context* is an interpreter that keeps its variables from one cell to the next.
 *
 * It is a held call whose note has its id, language and folder. So the server keeps nothing of it,
 * and it lasts through a pause, a fork and the server's restart. Each language has a default one,
 * whose id is the language's name, and which starts when it is first used. */
#pragma once

#include "serve/code/dialogue.h"
#include "serve/core/token.h"

#include <limits.h>

#define CONTEXTS_MAX 32

struct language {
	const char *name, *alias;
	const char *launcher; /* a shell command, whose $1 is the source */
	const char *source;
};

struct context {
	char id[ID_SIZE];
	const struct language *language;
	char cwd[PATH_MAX]; /* empty for the sandbox's default */
	char call[CALL_NAME_SIZE]; /* empty unless it runs */
};

/* The default ones come first, whether or not they run. */
struct contexts {
	struct context items[CONTEXTS_MAX];
	size_t count;
};

/* NULL and "" are Python. Returns NULL for one that is not served. */
const struct language *language_find(const char *name);

/* Stores the sandbox's contexts, for the caller to free. */
int contexts_list(const struct request *request, struct contexts **contexts, struct error *error);

/* ERROR_NOT_FOUND if there is none. */
int context_find(const struct request *request, const char *id, struct context *context,
		 struct error *error);

/* Makes context->cwd an absolute path. */
int context_place(const struct request *request, struct context *context, struct error *error);

/* Attaches a new dialogue to it. If it does not run, it is started, which needs its turn. */
int context_open(struct context *context, struct dialogue *dialogue, struct error *error);

/* Ends it, if it runs, with all that it has started. */
int context_stop(const struct request *request, struct context *context, struct error *error);
