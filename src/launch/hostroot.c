#include "launch/hostroot.h"

#include "base/auto.h"
#include "base/macro.h"
#include "base/option.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#define MODE_PLAIN 0755
#define MODE_SHARED 01777

const char *const hostroot_folders[] = {
	"/usr",	  "/etc",    "/bin",	      "/sbin",	      "/lib",	      "/lib32",
	"/lib64", "/libx32", "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/apt", "/var/cache/debconf",
	NULL,
};

const char *const hostroot_private[] = {
	"/etc/shadow",
	"/etc/shadow-",
	"/etc/gshadow",
	"/etc/gshadow-",
	"/etc/security/opasswd",
	"/etc/krb5.keytab",
	"/etc/ssl/private",
	"/etc/pki/tls/private",
	"/etc/ssh/ssh_host_rsa_key",
	"/etc/ssh/ssh_host_ecdsa_key",
	"/etc/ssh/ssh_host_ed25519_key",
	"/etc/picket",
	NULL,
};

static const struct {
	const char *name;
	mode_t mode;
} empty_folders[] = {
	{ "dev", MODE_PLAIN },	       { "home", MODE_PLAIN },	    { "mnt", MODE_PLAIN },
	{ "proc", MODE_PLAIN },	       { "root", MODE_PLAIN },	    { "run", MODE_PLAIN },
	{ "sys", MODE_PLAIN },	       { "tmp", MODE_SHARED },	    { "var", MODE_PLAIN },
	{ "var/lib", MODE_PLAIN },     { "var/cache", MODE_PLAIN }, { "var/log", MODE_PLAIN },
	{ "var/tmp", MODE_SHARED },    { "run/lock", MODE_SHARED }, { "var/cache/apt", MODE_PLAIN },
	{ "var/log/apt", MODE_PLAIN }, { "opt", MODE_PLAIN },
};

/* System accounts have such homes, and nothing would run without them. */
#define SYSTEM_FOLDERS "?(/usr?(/local))?(/@(bin|sbin|lib?(32|64|x32|exec)|include|share|etc))"

static int add_home(struct strv *homes, const char *path)
{
	AUTO(free) char *home = path && path[0] == '/' ? realpath(path, NULL) : NULL;

	if (!home || fnmatch(SYSTEM_FOLDERS, home, FNM_EXTMATCH) == 0 || strv_contains(homes, home))
		return 0;
	return strv_add(homes, home);
}

static int add_home_of(struct strv *homes, const struct passwd *user)
{
	return user ? add_home(homes, user->pw_dir) : 0;
}

int hostroot_list_homes(struct strv *homes)
{
	static const char *const ids[] = { "SUDO_UID", "PKEXEC_UID" };
	static const char *const names[] = { "SUDO_USER", "DOAS_USER" };
	int result = add_home(homes, getenv("HOME")) ?: add_home(homes, getenv("SUDO_HOME"));

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(ids); i++) {
		const char *text = getenv(ids[i]);
		uint32_t id;

		if (text && id_parse(text, &id, &(struct error){ 0 }) == 0)
			result = add_home_of(homes, getpwuid(id));
	}
	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(names); i++) {
		const char *name = getenv(names[i]);

		result = name ? add_home_of(homes, getpwnam(name)) : 0;
	}
	return result ?: add_home_of(homes, getpwuid(getuid()));
}

/* Where the host has merged /bin into /usr, so does the guest. */
static int copy_if_link(int root, const char *host_path)
{
	char target[PATH_MAX];
	ssize_t length = readlink(host_path, target, sizeof(target) - 1);

	if (length < 0)
		return 0;
	target[length] = '\0';
	return symlinkat(target, root, host_path + 1) < 0 ? -errno : 0;
}

int hostroot_make(const char *path)
{
	if (mkdir(path, MODE_PLAIN) < 0)
		return -errno;

	AUTO(close) int root = open(path, O_PATH | O_CLOEXEC);
	int result = root < 0 ? -errno : 0;

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(empty_folders); i++)
		if (mkdirat(root, empty_folders[i].name, empty_folders[i].mode) < 0)
			result = -errno;
	for (const char *const *folder = hostroot_folders; result == 0 && *folder; folder++)
		result = copy_if_link(root, *folder);
	if (result == 0 && symlinkat("../run", root, "var/run") < 0)
		result = -errno;
	return result;
}
