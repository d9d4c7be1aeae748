/* Much of /etc can be read by every user of the host and is still no stranger's business: the
 * settings of its services, and the tokens in pip.conf, npmrc, gitconfig, environment and
 * profile.d. So a name there is shown only if a program fails or gives another result without it.
 */
#include "fs/hostfs/shown.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

static const struct shown_name apt[] = {
	{ "apt.conf apt.conf.d keyrings mirrors preferences preferences.d sources.list "
	  "sources.list.d trusted.gpg trusted.gpg.d",
	  NULL },
	{ 0 },
};

static const struct shown_name defaults[] = {
	{ "cacerts keyboard locale nss useradd", NULL },
	{ 0 },
};

static const struct shown_name maven[] = {
	{ "logging m2.conf toolchains.xml", NULL },
	{ 0 },
};

static const struct shown_name ssh[] = {
	{ "moduli ssh_known_hosts", NULL },
	{ 0 },
};

static const struct shown_name trust[] = {
	{ "*.cnf *.cnf.d ca-bundle.* ca-trust cert.pem certs", NULL },
	{ 0 },
};

static const struct shown_name pki[] = {
	{ "tls", trust },
	{ "ca-trust java nssdb rpm-gpg trust", NULL },
	{ 0 },
};

static const struct shown_name etc[] = {
	/* The loader and the C library */
	{ "ld.so.* ld-musl-* alternatives nsswitch.conf passwd group hosts host.conf hostname "
	  "resolv.conf gai.conf services protocols networks ethertypes rpc netconfig "
	  "bindresvport.blacklist localtime timezone locale.* mtab",
	  NULL },
	/* What system this is */
	{ "*-release *_version debian_chroot issue issue.net machine-id", NULL },
	/* Shells, terminals and the basic tools */
	{ "profile bash.bashrc bashrc bash_completion bash_completion.d zsh zshenv zshrc "
	  "zprofile fish csh.* shells inputrc terminfo DIR_COLORS* xattr.conf magic magic.mime "
	  "mime.types mailcap manpath.config man_db.conf groff vim vimrc virc nanorc emacs "
	  "screenrc mke2fs.conf rmt iproute2 libnl* libaudit.conf fuse.conf",
	  NULL },
	/* su, useradd and their like */
	{ "login.defs pam.conf pam.d authselect security skel adduser.conf deluser.conf subuid "
	  "subgid selinux",
	  NULL },
	/* Package managers */
	{ "dpkg debconf.conf ucf.conf rpm dnf pacman.conf makepkg.conf sgml xml", NULL },
	/* Certificates and ciphers */
	{ "ca-certificates ca-certificates.conf crypto-policies gnutls gcrypt gss pkcs11", NULL },
	/* Languages and build tools */
	{ "python[23]* pypy* perl java java-* .java jvm* ant.conf groovy gradle php php.ini "
	  "php.d R julia mono erlang ghc* ocaml* fpc*.cfg gnucobol clang* gdb gdbinit gdbinit.d "
	  "gprofng.rc lcovrc tcltk octave* postgresql-common",
	  NULL },
	/* Fonts, pictures, documents and browsers */
	{ "fonts X11 gtk-[234].0 glvnd vulkan OpenCL drirc ImageMagick-* ghostscript papersize "
	  "libpaper.d texmf texlive matplotlibrc libreoffice asciidoc chromium.d firefox "
	  "firefox-esr",
	  NULL },
	{ "apt", apt },
	{ "default", defaults },
	{ "maven", maven },
	{ "pki", pki },
	{ "ssh", ssh },
	{ "ssl", trust },
	{ 0 },
};

const struct shown_name shown_of_host_root[] = { { "etc", etc }, { "*", NULL }, { 0 } };

static bool matches_any(const char *patterns, const char *name)
{
	for (size_t length; *patterns; patterns += length + (patterns[length] == ' ')) {
		char pattern[NAME_MAX + 1];

		length = strcspn(patterns, " ");
		*(char *)mempcpy(pattern, patterns, length) = '\0';
		if (fnmatch(pattern, name, 0) == 0)
			return true;
	}
	return false;
}

const struct shown_name *shown_find(const struct shown_name *list, const char *name)
{
	static const struct shown_name any = { "*", NULL };

	if (!list)
		return &any;
	while (list->patterns && !matches_any(list->patterns, name))
		list++;
	return list->patterns ? list : NULL;
}
