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

PKG_CHECK_MODULES([CORE], [libseccomp yajl libcap mount])
PKG_CHECK_MODULES([CRYPTO], [openssl >= 3])
PKG_CHECK_MODULES([ARCHIVE], [libarchive])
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
