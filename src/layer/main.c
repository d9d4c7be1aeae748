/* picket-layer: the warden runs it for --changes, which keeps libarchive out of every other
 * program. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "layer/tar.h"

int main(int argc, char **argv)
{
	struct error error = { 0 };

	if (argc != 2 || strcmp(argv[1], "tar") != 0) {
		fputs("picket-layer: this program is a part of Picket; see oci-run --changes\n",
		      stderr);
		return EXIT_FAILURE;
	}

	/* A layer's names are UTF-8, whatever the user's locale is. */
	setlocale(LC_CTYPE, "C.UTF-8");
	if (layer_write(STDIN_FILENO, STDOUT_FILENO, &error) < 0) {
		fprintf(stderr, "picket-layer: %s\n", error.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
