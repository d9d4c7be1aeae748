/* Base64, as proto3's JSON has it. OpenSSL does the work. */
#pragma once

#include "base/buffer.h"

/* Appends the standard alphabet, with padding. */
void base64_add(struct buffer *text, const void *bytes, size_t size);

/* Appends what `text` stands for: either alphabet, padded or not. Returns 0, -EINVAL or -ENOMEM. */
int base64_read(struct buffer *bytes, const char *text);
