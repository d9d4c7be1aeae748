/* picket audit keygen */
#include "audit/key.h"
#include "audit/verbs.h"

static const struct audit_usage usage = {
	.operand = "FILE",
	.about =
		"Writes a new Ed25519 key to FILE, for --audit-key, and its public half to FILE.pub.",
	.options = (const struct option_spec[]){ { 0 } },
	.examples = "  picket audit keygen audit.key\n"
		    "  oci-run --audit job.jsonl --audit-key audit.key -- uname -a\n",
};

int audit_verb_keygen(int argc, char **argv, struct error *error)
{
	const char *path;

	int result = audit_usage_parse(&usage, NULL, argc, argv, &path, error);
	return path ? key_generate(path, error) : result;
}
