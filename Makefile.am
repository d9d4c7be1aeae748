include sources.am

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/lib -I$(srcdir)/src -I$(srcdir)/sentry \
	-I$(srcdir)/sentry/arch/x86_64 -I$(builddir)/shim $(COMPAT_CPPFLAGS) \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	$(CORE_CFLAGS) $(CRYPTO_CFLAGS) $(ARCHIVE_CFLAGS) $(GIT_CFLAGS) $(PROTOBUF_CFLAGS) $(HTTP_CFLAGS) \
	$(HTTP2_CFLAGS)
warnings = -std=gnu11 -Wall -Wextra $(WERROR)
if SANITIZERS
protection = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer \
	-DCHECK_SUSPENSION
else
protection = -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
endif
AM_CFLAGS = $(warnings) $(protection) -fPIE -pthread -ffunction-sections -fdata-sections
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections

# Each program takes from the archives only what it calls, and so loads only those libraries.
ARFLAGS = cr
noinst_LIBRARIES = libhost.a libsentry.a libshim.a
libhost_a_SOURCES = $(host_sources) sentry/syscall/table.c
libsentry_a_SOURCES = $(sentry_sources)
libshim_a_SOURCES = $(shim_sources)
LDADD = libhost.a $(CORE_LIBS) -lm

bin_PROGRAMS = picket oci-run containerd-shim-picket-v1
picket_SOURCES = src/picket/main.c
oci_run_SOURCES = src/oci-run/main.c
containerd_shim_picket_v1_SOURCES = shim/main.c
containerd_shim_picket_v1_LDADD = libshim.a $(LDADD) $(PROTOBUF_LIBS)

pkglibexec_PROGRAMS = picket-creator picket-sentry picket-audit picket-broker picket-layer \
	picket-diff picket-unpack picket-serve picket-mcp
picket_creator_SOURCES = src/creator/main.c
picket_sentry_SOURCES = sentry/control/main.c
picket_sentry_LDADD = libsentry.a $(LDADD)
picket_audit_SOURCES = src/audit/main.c
picket_audit_LDADD = $(LDADD) $(CRYPTO_LIBS)
picket_broker_SOURCES = src/broker/main.c
picket_broker_LDADD = $(LDADD) $(CRYPTO_LIBS) $(HTTP2_LIBS)
picket_layer_SOURCES = src/layer/main.c
picket_layer_LDADD = $(LDADD) $(ARCHIVE_LIBS)
picket_diff_SOURCES = src/diff/main.c
picket_diff_LDADD = $(LDADD) $(GIT_LIBS)
picket_unpack_SOURCES = src/unpack/main.c
picket_unpack_LDADD = $(LDADD) $(ARCHIVE_LIBS) $(CRYPTO_LIBS)
picket_mcp_SOURCES = src/mcp/main.c
picket_serve_SOURCES = src/serve/main.c
picket_serve_LDADD = $(LDADD) $(HTTP_LIBS) $(CRYPTO_LIBS)

check_PROGRAMS = unit-tests guest-tests sandbox-caller
sandbox_caller_SOURCES = tests/sandbox/caller.c
unit_tests_SOURCES = $(unit_sources)
unit_tests_LDADD = libshim.a libsentry.a $(LDADD) $(CRYPTO_LIBS) $(ARCHIVE_LIBS) \
	$(PROTOBUF_LIBS) $(HTTP_LIBS) $(CHECK_LIBS)
# Guest tests make bad calls on purpose, and must not meet the sanitizers.
guest_tests_SOURCES = $(guest_sources)
guest_tests_CFLAGS = -std=gnu11 -Wall -pthread
guest_tests_LDFLAGS =
guest_tests_LDADD =
TESTS = unit-tests
AM_TESTS_ENVIRONMENT = export PICKET_SOURCE='$(abs_srcdir)';

man_MANS = $(man_pages)
EXTRA_DIST = README.md dev .clang-format .clang-tidy build-aux/list-sources build-aux/dev \
	SECURITY.md compat contrib debian docs lib man oci sentry shim src tests
CLEANFILES =

include build-aux/contrib.am
include build-aux/generated.am
include build-aux/walls.am

# Whole folders are distributed, and a build in the source tree leaves things in them.
dist-hook:
	chmod -R u+w $(distdir)
	find $(distdir) \( -name '*.o' -o -name .deps -o -name .dirstamp -o -name __pycache__ \) \
		-prune -exec rm -r {} +

check-programs: $(check_PROGRAMS)
.PHONY: check-programs
