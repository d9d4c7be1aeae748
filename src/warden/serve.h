/* The warden's control socket. Each connection has a fiber, which answers one request at a time.
 * A connection that makes a run stays with it, and is then the stand-in's. */
#pragma once

/* Takes both descriptors. Returns 0 or a negative errno. */
int serve_start(int listener, int first_connection);

/* Accepts no more connections. */
void serve_stop(void);
