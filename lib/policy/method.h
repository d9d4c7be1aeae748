/* HTTP methods, as sets. Case does not matter, since some servers ignore it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define METHODS_ANY UINT32_MAX
/* Stands for every method that has no name here. Only "*" holds it. */
#define METHOD_OTHER (UINT32_C(1) << 31)

enum {
	METHODS_TEXT_SIZE = 192
};

/* The set that holds just this method. */
uint32_t method_parse(const char *text, size_t length);

/* "GET,HEAD", or "*" if the set holds METHOD_OTHER. Returns `text`. */
char *methods_format(uint32_t methods, char text[METHODS_TEXT_SIZE]);
