/* The calls that are worth diverting to the stub. */
#pragma once

/* From 0 for the commonest, or -1 for a call that this sandbox's stub does not carry. */
int carried_rank(int number);

/* Sets their bits in a map of STUB_CALLS_MAX. */
void carried_mark(unsigned char *bitmap);
