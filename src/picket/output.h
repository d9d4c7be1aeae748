/* A held call's output, on the standard streams of `picket`. */
#pragma once

#include "sandbox/calls.h"

/* Waits for one piece, and passes it on or warns of a loss. Returns its enum call_output. */
int output_pass(int socket, struct error *error);
