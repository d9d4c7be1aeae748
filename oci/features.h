#pragma once

/* Returns the features document of the runtime spec, for the caller to free; or NULL. */
char *oci_features_to_json(void);
