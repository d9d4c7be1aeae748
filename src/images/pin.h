/* Pins: how a sandbox or a snapshot keeps its image from being removed.
 *
 * The holder's folder gets a file with the image's id, and the image gets a symbolic link to that
 * folder. The pin holds while the link leads to such a file, so it ends with the folder, however
 * that is removed. Where it can be, the file is a hard link to the image's own. Its count of links
 * then tells even of a holder that has been moved. */
#pragma once

#include "base/error.h"

/* The two are listed apart, so that a start does not look at every snapshot's pin. */
#define PIN_SANDBOX "sandboxes"
#define PIN_SNAPSHOT "snapshots"

/* Pins the image whose root file system is `root`, in place of any that the folder had. If `root`
 * is no image's or is NULL, it only does the latter. */
int pin_place(const char *root, const char *kind, const char *holder, struct error *error);

/* ERROR_WRONG_STATUS, naming a holder, if the image has a pin. The caller has the folder's lock. */
int pins_refuse(const char *folder, const char *id, struct error *error);
