#include "tests/unit/unit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	TIMEOUT_SECONDS = 60
};

static SRunner *runner;

/* A file's constructors run one after another. */
void unit_register(const char *file, const TTest *test)
{
	static const char *last_file;
	static TCase *cases;

	if (!runner)
		runner = srunner_create(NULL);
	if (!last_file || strcmp(file, last_file) != 0) {
		const char *base = basename(file);
		const char *name = strndup(base, strcspn(base, "."));
		Suite *suite = suite_create(name);

		cases = tcase_create(name);
		tcase_set_timeout(cases, TIMEOUT_SECONDS);
		suite_add_tcase(suite, cases);
		srunner_add_suite(runner, suite);
		last_file = file;
	}
	tcase_add_test(cases, test);
}

const char *unit_source_path(const char *relative)
{
	static char path[PATH_MAX];
	const char *top = getenv("PICKET_SOURCE");

	snprintf(path, sizeof(path), "%s/%s", top ? top : ".", relative);
	return path;
}

int main(void)
{
	srunner_run_all(runner, CK_SILENT);

	int failed = srunner_ntests_failed(runner);
	TestResult **failures = srunner_failures(runner);
	for (int i = 0; i < failed; i++)
		printf("FAIL %s:%d: %s\n", tr_lfile(failures[i]), tr_lno(failures[i]),
		       tr_msg(failures[i]));
	free(failures);
	printf("unit: %d passed, %d failed\n", srunner_ntests_run(runner) - failed, failed);
	return failed != 0;
}
