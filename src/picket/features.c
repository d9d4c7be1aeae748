#include "oci/features.h"
#include "picket/verb.h"

static const struct verb_syntax syntax = {
	.usage = "features",
	.about = "Prints what this runtime accepts in config.json, in JSON.",
};

int verb_features(struct globals *globals UNUSED, int argc, char **argv, struct error *error)
{
	int status = verb_parse(&syntax, NULL, argc, argv, error);

	return status <= 0 ? status : verb_print(oci_features_to_json(), error);
}
