/* Running picket-unpack for a pull: see unpack/protocol.h. Each gives -EFBIG past the limit. */
#pragma once

#include "base/buffer.h"
#include "images/pull.h"

struct helper_work {
	const struct reference *reference;
	const struct pull_options *options;
	uint64_t limit;
};

/* Has skopeo append the image's configuration, as the source has it now. */
int helper_inspect(const struct helper_work *work, struct buffer *config, struct error *error);

/* Has skopeo copy the image into `folder`. */
int helper_fetch(const struct helper_work *work, const char *folder, struct error *error);

/* `fds` is by the helper's numbers; its first three are not read. Stores the last report, whose id
 * is terminated. */
int helper_unpack(const struct helper_work *work, const int *fds, struct unpack_report *report,
		  struct error *error);
