/* picket audit show --summary: a digest, for people or as JSON. */
#pragma once

#include "audit/digest.h"

/* Finishes the digest, and prints it on standard output. */
int summary_print(struct digest *digest, bool as_json, struct error *error);
