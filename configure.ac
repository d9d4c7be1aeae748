AC_PREREQ([2.69])
AC_INIT([Picket], [0.1.0], [], [picket])
AC_CONFIG_SRCDIR([sentry/syscall/table.h])
AC_CONFIG_AUX_DIR([build-aux])
m4_syscmd([build-aux/list-sources])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar no-define -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host], [x86_64-*linux*], [], [AC_MSG_ERROR([Picket runs on x86-64 Linux only])])

AC_PROG_CC
AM_PROG_AS
AM_PROG_AR
AC_PROG_RANLIB

dnl PICKET_NEED(WHAT, PROGRAM): stops unless the program compiles.
AC_DEFUN([PICKET_NEED], [
	AC_MSG_CHECKING([for $1])
	AC_COMPILE_IFELSE([AC_LANG_SOURCE([[$2]])], [AC_MSG_RESULT([yes])],
		[AC_MSG_RESULT([no])
		AC_MSG_ERROR([Picket needs $1])])])

PICKET_NEED([glibc 2.34 or later], [
#include <features.h>
_Static_assert(__GLIBC_PREREQ(2, 34), "");])
PICKET_NEED([the headers of Linux 5.14 or later], [
#include <linux/landlock.h>
#include <linux/mount.h>
#include <linux/seccomp.h>
int wanted = MOUNT_ATTR_NOSYMFOLLOW | SECCOMP_ADDFD_FLAG_SEND;])
PICKET_NEED([a compiler with GNU C's extensions, such as gcc 12], [
static void release(int *scoped) { *scoped = 0; }
int f(int a) { __attribute__((cleanup(release))) typeof(a) b = ({ a ?: 1; }); return b; }])
AC_CHECK_DECL([fsopen], [], [AC_SUBST([COMPAT_CPPFLAGS], ['-isystem $(srcdir)/compat'])],
	[#include <sys/mount.h>])

m4_ifndef([PKG_CHECK_MODULES], [m4_fatal([pkg-config is needed; ./dev setup names the packages])])
PKG_CHECK_MODULES([CORE], [libseccomp >= 2.5 yajl >= 2 libcap mount])
PKG_CHECK_MODULES([CRYPTO], [openssl >= 3])
PKG_CHECK_MODULES([ARCHIVE], [libarchive])
PKG_CHECK_MODULES([GIT], [libgit2 >= 1])
PKG_CHECK_MODULES([HTTP2], [libnghttp2 >= 1.46])
PKG_CHECK_MODULES([HTTP], [libmicrohttpd >= 0.9.75 zlib])
PKG_CHECK_MODULES([PROTOBUF], [libprotobuf-c])
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([without check, there are no unit tests])])
AC_PATH_PROG([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is needed for the containerd shim])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_ENABLE([sanitizers],
	[AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan, for testing only])])
AM_CONDITIONAL([SANITIZERS], [test "$enable_sanitizers" = yes])

AC_ARG_ENABLE([mailbox],
	[AS_HELP_STRING([--disable-mailbox], [run every sandbox as with --mailbox off])])
AS_IF([test "$enable_mailbox" = no], [AC_DEFINE([WITHOUT_MAILBOX])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
