/* Unit tests, on check. Each file is one suite, and each test runs in a process of its own:
 *
 *	UNIT_TEST(an_empty_list_has_no_first) { ck_assert_ptr_null(...); }
 *
 * `CK_RUN_SUITE=list build/unit-tests` runs one file's. */
#pragma once

#include <check.h>

void unit_register(const char *file, const TTest *test);

/* The path of a file in the source tree. It lasts until the next call. */
const char *unit_source_path(const char *relative);

#define UNIT_TEST(name)                                                               \
	static void name##_body(int iteration);                                       \
	__attribute__((constructor)) static void name##_register(void)                \
	{                                                                             \
		static const TTest test = { #name, name##_body, __FILE__, __LINE__ }; \
		unit_register(__FILE__, &test);                                       \
	}                                                                             \
	static void name##_body(int iteration __attribute__((unused)))
