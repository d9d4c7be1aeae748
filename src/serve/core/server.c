#include "serve/core/server.h"

#include "base/auto.h"
#include "oci/path.h"

#include <stdarg.h>

char *server_path(const struct server *server, const char *format, ...)
{
	char *below = NULL;
	va_list arguments;

	va_start(arguments, format);

	int size = vasprintf(&below, format, arguments);

	va_end(arguments);
	if (size < 0)
		return NULL;

	char *path = oci_path_join(server->folder, below);

	free(below);
	return path;
}
