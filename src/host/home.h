/* A sandbox's home: the folder DATA_ROOT/sandboxes/ID, which holds what must outlast a reboot.
 *
 * In it are the setup (launch/setup.h) and the work folder that the setup names, with the store
 * of the disk overlay. A rollback makes another work folder, and takes effect when the setup is
 * replaced. Whoever uses a home holds it, by a lock that ends with the process. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define HOME_SETUP "setup.json"

/* The default for --data-root, to be freed. `state_root` is what --root gave, or NULL. */
char *home_default_root(const char *state_root);

/* An absolute path, to be freed; or NULL. */
char *home_path(const char *data_root, const char *id);

/* Adds the ids of the homes in a data root. */
int home_list(const char *data_root, struct strv *ids, struct error *error);

/* ERROR_EXISTS if there is one. */
int home_make(const char *home, struct error *error);

/* Returns a descriptor that holds it until closed. Several may; but with `first`, the answer is
 * -EBUSY if anyone else does. */
int home_hold(const char *home, bool first);

/* Makes an empty work folder, and stores its path for the caller to free. */
int home_add_work_folder(const char *home, char **work_folder, struct error *error);

/* Removes the work folders but this one, as far as it can. */
void home_keep_only(const char *home, const char *work_folder);

/* ERROR_WRONG_STATUS if someone holds it, unless the caller knows that they are `done_with` it. One
 * that is gone already is no error. */
int home_remove(const char *home, bool done_with, struct error *error);
