/* The settings by which distributions keep user namespaces from ordinary users. */
#pragma once

/* Names the one that is in force for this process, with the fix; or gives NULL. */
const char *restriction_on_user_namespaces(void);
