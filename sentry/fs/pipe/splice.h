/* Moving bytes from one file to another without passing through the guest. All may suspend, and
 * return the count moved. */
#pragma once

#include "vfs/file.h"

/* One end of a move. With io.positioned, io.pos follows what has been moved. */
struct splice_end {
	struct file *file;
	struct file_io io;
};

/* splice(2): at least one end is a pipe, and they are not the same one. With `keep`, which needs a
 * pipe as the source, the bytes stay there as well: tee(2). */
SUSPENDS long splice_move(struct splice_end *from, struct splice_end *to, size_t size, bool keep);

/* splice(2) from a host stream to a regular file. The host's pipe cannot take bytes back, so a
 * write that falls short gives its error, never a count. */
SUSPENDS long splice_drain(struct splice_end *from, struct splice_end *to, size_t size);

/* sendfile(2) and copy_file_range(2): the source is seekable. Goes on until `size`, end-of-file, a
 * short write or a signal. */
SUSPENDS long splice_copy(struct splice_end *from, struct splice_end *to, size_t size);
