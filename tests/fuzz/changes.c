/* The sentry's stream of changes, all the way into an archive. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/auto.h"
#include "base/io.h"
#include "layer/tar.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(close) int stream = memfd_create("stream", MFD_CLOEXEC);
	AUTO(close) int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct error error = { 0 };

	if (stream < 0 || sink < 0 || io_write_all(stream, data, size) < 0 ||
	    lseek(stream, 0, SEEK_SET) != 0)
		abort();
	if (layer_write(stream, sink, true, &error) < 0 && !error.text[0])
		abort();
	return 0;
}
