/* The sentry's root holds nothing but its grants, so what Landlock adds is this: a descriptor or a
 * /proc link that leads outside the root is of no use for opening anything. */
#include "control/landlock.h"

#include "base/auto.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

/* Debian 12's headers stop at version 2. */
enum {
	ABI_REFER = 2,
	ABI_TRUNCATE = 3,
	ABI_NETWORK = 4,
	ABI_SCOPES = 6,
};

#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_UP_TO_REFER (ACCESS_REFER | (ACCESS_REFER - 1))
#define ACCESS_TCP_BIND_AND_CONNECT 3ULL
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS 3ULL

#define ACCESS_NEVER \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)

struct ruleset_attributes {
	uint64_t files, network, scopes;
};

static int allow_beneath(int ruleset, int fd, uint64_t access)
{
	struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = fd };

	return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* A memfd needs no rule, and takes none. */
static bool allow_running(int ruleset, int file)
{
	return allow_beneath(ruleset, file,
			     LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE) == 0 ||
	       errno == EBADFD;
}

int landlock_confine(int stub, struct error *error)
{
	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	if (version < ABI_REFER)
		return 0;

	struct ruleset_attributes handled = {
		.files = ACCESS_UP_TO_REFER | (version >= ABI_TRUNCATE ? ACCESS_TRUNCATE : 0),
		.network = version >= ABI_NETWORK ? ACCESS_TCP_BIND_AND_CONNECT : 0,
		.scopes = version >= ABI_SCOPES ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
	};
	AUTO(close)
	int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	AUTO(close) int root = open("/", O_PATH | O_CLOEXEC);

	if (ruleset < 0 || root < 0 ||
	    allow_beneath(ruleset, root, handled.files & ~ACCESS_NEVER) < 0 ||
	    !allow_running(ruleset, stub) || syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return error_errno(error, "cannot apply Landlock");
	return 0;
}
