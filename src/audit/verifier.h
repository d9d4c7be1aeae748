/* Checks a log, line by line. A whole log starts with a start record, counts up without gaps,
 * and ends with an end record and a seal; each seal states the hash of all that precedes it. */
#pragma once

#include "audit/chain.h"

struct verifier {
	EVP_PKEY *key; /* owned: the one given, else the one that the log names, else NULL */
	struct chain chain;
	uint64_t count; /* of good records */
	uint64_t sealed; /* how many of them the last good seal covers, itself included */
	uint64_t seals;
	uint64_t file_start; /* the first record of the file that is being read, for messages */
	bool ended;
};

/* Takes over `key`, which may be NULL. */
void verifier_init(struct verifier *verifier, EVP_PKEY *key);
void verifier_fini(struct verifier *verifier);

/* Takes the next line, without its newline. The error names the record. */
int verifier_add(struct verifier *verifier, const char *line, size_t size, struct error *error);

/* Judges the log once it has all been added. `cut` says that part of a line was left over. */
int verifier_finish(const struct verifier *verifier, bool cut, struct error *error);
