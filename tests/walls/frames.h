/* The rogue's attempts on the packet link. */
#pragma once

/* Sends the frames in the file that tests/e2e/network/forge.py wrote, having asked the warden to
 * admit the peer of each. Returns 0, or -1 with errno set. */
long rogue_send_frames(const char *path);
