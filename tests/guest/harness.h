/* Guest tests: plain programs that must pass on Linux and in the sandbox alike.
 *
 *	TEST(read_of_a_closed_descriptor) { CHECK_ERRNO(read(99, buffer, 1), EBADF); }
 *
 * Each runs as root in a process, a session and an empty folder of its own, with a time limit.
 * `guest-tests [FILE[.TEST]]...` runs those whose names start so. The checks may be used in a
 * child or a thread too: they print, and exit with 1. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* An address that no process has mapped. */
extern void *const bad_pointer;

void test_register(const char *file, const char *name, void (*body)(void));
_Noreturn void test_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
_Noreturn void test_skip(const char *why);

/* For what differs from Linux on purpose. */
bool in_sandbox(void);

/* Waits for a child: its exit code, or 128 plus its signal. */
int child_status(pid_t child);

/* Waits until /proc shows that the process or thread sleeps. */
void wait_until_asleep(pid_t pid);

/* Makes or replaces a file. */
void write_file(const char *path, const char *text);
/* The first 64 KiB of a file. The text lasts until the next call. */
const char *read_file(const char *path);

/* A program that tests can exec: `helper_path() --helper NAME ARGUMENT...` runs HELPER(NAME), which
 * gets the arguments from NAME on and returns the exit code. */
const char *helper_path(void);
void helper_register(const char *name, int (*body)(int argc, char **argv));

#define TEST(name)                                                     \
	static void test_##name(void);                                 \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		test_register(__FILE__, #name, test_##name);           \
	}                                                              \
	static void test_##name(void)

#define HELPER(name)                                                          \
	static int helper_##name(int argc, char **argv);                      \
	__attribute__((constructor)) static void register_helper_##name(void) \
	{                                                                     \
		helper_register(#name, helper_##name);                        \
	}                                                                     \
	static int helper_##name(int argc, char **argv)

long check_ok(long result, const char *text, const char *file, int line);
void check_errno(long result, int wanted, const char *text, const char *file, int line);
void check_equal(long long got, long long wanted, const char *text, const char *file, int line);
void check_string(const char *got, const char *wanted, const char *file, int line);

#define CHECK(condition) \
	((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s (errno: %m)", #condition))
/* Gives the call's result, which must not be -1. */
#define CHECK_OK(call) check_ok((long)(call), #call, __FILE__, __LINE__)
#define CHECK_ERRNO(call, wanted) check_errno((long)(call), wanted, #call, __FILE__, __LINE__)
#define CHECK_EQ(got, wanted) \
	check_equal((long long)(got), (long long)(wanted), #got, __FILE__, __LINE__)
#define CHECK_STR(got, wanted) check_string(got, wanted, __FILE__, __LINE__)
