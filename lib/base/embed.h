/* Makes a file of the source tree a string of the program. The object's dependency on the file is
 * in build-aux/generated.am. */
#pragma once

#define EMBED_TEXT(name, path)                                                                  \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
	extern const char(name)[] __attribute__((visibility("hidden")))
