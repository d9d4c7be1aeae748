"""Runs the manual's pages, each on machines of its own. See ./dev manual."""
import argparse
import dataclasses
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

import pages
import plan as planner

HERE = pathlib.Path(__file__).resolve().parent


def skip_reason(plan):
    if plan.page.name == "docs/kubernetes.md" and not shutil.which("kubelet"):
        return "Kubernetes and etcd are not on PATH"
    return None


def write_page(plan, folder, verbose):
    (folder / "steps.json").write_text(json.dumps(
        {"verbose": verbose, "steps": [dataclasses.asdict(step) for step in plan.steps]}))
    for number, listing in enumerate(plan.page.listings, 1):
        (folder / f"listing{number}").write_text(listing)


def read_on_machine(plan, user, verbose):
    layers = pathlib.Path(os.environ["LAYERS"])
    # The README is where Picket gets installed.
    names = ["source"] if plan.page.name == "README.md" else ["source", "installed"]
    if plan.page.name == "docs/kubernetes.md":
        names.append("kubernetes")
    write_page(plan, layers / "source/opt/manual", verbose)
    return subprocess.call([HERE / "machine", ":".join(str(layers / name) for name in names), user,
                            "bash", "--login", "-c", "python3 /opt/manual/reader.py /opt/manual"]) == 0


def read_here(plan, _, verbose):
    with tempfile.TemporaryDirectory() as home:
        for part in "contrib", "tests/e2e/images":
            shutil.copytree(pages.TOP / part, f"{home}/picket/{part}")
        write_page(plan, pathlib.Path(home), verbose)
        return subprocess.call([sys.executable, HERE / "reader.py", home], cwd=home) == 0


def only_quick(plans):
    """Nothing is installed on the host, so it has no man pages."""
    return [dataclasses.replace(plan, users=["root"],
                                steps=[step for step in plan.steps if not step.command.startswith("man ")])
            for plan in plans if plan.quick]


def print_list(plans):
    for plan in plans:
        rows = [("run" if step.from_page else "note", step.command) for step in plan.steps]
        rows += [("synopsis", text) for text in plan.synopses] + [("suite", text) for text in plan.suites]
        for kind, text in rows:
            print(f"{plan.page.name:24}{kind:10}{text}")


def main():
    parser = argparse.ArgumentParser(prog="./dev manual")
    parser.add_argument("pages", nargs="*", metavar="PAGE", help="part of a name, as in podman, man/ or help")
    parser.add_argument("--list", action="store_true", help="say what is done with each command, and run none")
    parser.add_argument("--verbose", action="store_true", help="show each command and its output")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    plans = [plan for plan in planner.make_all()
             if not options.pages or any(part in plan.page.name for part in options.pages)]
    if not plans:
        parser.error("no such page")
    problems = [f"{plan.page.name}: {problem}" for plan in plans for problem in plan.problems]
    if problems:
        return "\n".join(problems)
    if options.list:
        return print_list(plans)
    if options.here:
        plans = only_quick(plans)

    passed = failed = skipped = commands = 0
    for plan in filter(lambda plan: plan.steps, plans):
        if reason := skip_reason(plan):
            print(f"skip {plan.page.name}: {reason}")
            skipped += 1
            continue
        count = sum(step.from_page for step in plan.steps)
        commands += count
        for user in plan.users:
            well = (read_here if options.here else read_on_machine)(plan, user, options.verbose)
            print("ok  " if well else "FAIL", f"{plan.page.name} as {user}: {count} commands", flush=True)
            passed, failed = passed + well, failed + (not well)
    print(f"{commands} commands; --list names the {len({s for plan in plans for s in plan.suites})} suites not run")
    print(f"manual: {passed} passed, {failed} failed, {skipped} skipped")
    return failed > 0


sys.exit(main())
