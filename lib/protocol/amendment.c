#include "protocol/amendment.h"

void amendment_spec_code(struct codec *codec, struct amendment_spec *spec)
{
	codec_strings(codec, &spec->allow);
	codec_strings(codec, &spec->revoke);
	codec_strings(codec, &spec->secrets);
	codec_strings(codec, &spec->environment);
	codec_plain(codec, &spec->numbers, sizeof(spec->numbers));
}
