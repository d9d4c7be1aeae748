"""The test suites that the manual names. They take too long to run, so their names are checked."""
import os
import re

from pages import TOP

SUITE = re.compile(r"(\w+=\S+ )*(\./dev (?!build|demo|help)|tests/|build/unit-tests)")
# Where a suite's arguments are defined, if not in its own script.
PARTS = {
    "apps": "tests/apps/work",
    "bench": "tests/bench/bench.py",
    "fuzz": "tests/fuzz/*.c",
    "test": "tests/e2e/*.sh",
    "tests/guest/run": "tests/guest/*.c",
}


def problem(command):
    """Says what the command names that does not exist."""
    words = command.partition("#")[0].split()
    while "=" in words[0]:
        name, value = words.pop(0).split("=", 1)
        pattern, wanted = ("tests/unit/*.c", f'"{value}"') if name == "CK_RUN_SUITE" else ("tests/*/*.sh", "${" + name)
        if not any(wanted in path.read_text() or path.stem == value for path in TOP.glob(pattern)):
            return f"nothing reads {name}={value}"
    if words[0] == "build/unit-tests":
        return None
    suite, *arguments = words[1:] if words[0] == "./dev" else words
    script = TOP / ("build-aux/dev" if words[0] == "./dev" else "") / suite
    if not os.access(script, os.X_OK):
        return f"there is no {suite}"
    parts = list(TOP.glob(PARTS[suite])) if suite in PARTS else []
    known = {path.stem for path in parts}
    for path in [script, *parts] if len(parts) == 1 else [script]:
        text = path.read_text()
        known.update(re.findall(r"[\w-]+", text), re.findall(r"[a-z]+", text))
    for argument in arguments:
        if argument.islower() and argument not in known:
            return f"{suite} does not know {argument}"
    return None
