/* Settings before a verb that creates nothing.
 *
 * An engine puts the same flags before every verb. Those with which the container was created are
 * in force, and need nothing done. Any other is a request, which is met or refused. */
#pragma once

#include "picket/verb.h"

/* Refuses each setting that the container lacks; or only warns of it, for a lenient verb. */
int repeated_check(const struct globals *globals, const char *id, struct error *error);

/* The same, for a verb that acts on the settings in `honoured`, as "a|b". */
int repeated_check_except(const struct globals *globals, const char *id, const char *honoured,
			  struct error *error);

/* For exec: puts the settings that can narrow a call into `narrowing`, and refuses the rest. */
int repeated_narrow(const struct globals *globals, const char *id, bool by_engine,
		    struct settings *narrowing, struct error *error);

/* For a verb that has no container: refuses each setting that `honours`, if not NULL, does not. */
int repeated_refuse(const struct globals *globals, const char *verb,
		    bool (*honours)(const char *name), struct error *error);
