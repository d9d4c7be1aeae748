"""Joins each page's commands with its notes, into the steps that a reader takes."""
import collections
import dataclasses
import pathlib
import re

import pages
import suites

SERVER = "picket serve"  # which never returns; docs/serve.md runs it
PLACEHOLDER = re.compile(r"\[[^]]*\]|(?<!\S)[A-Z][A-Z.:]+(?!\S)|…|\.\.\.")


@dataclasses.dataclass
class Step:
    command: str
    from_page: bool = False
    shown: str | None = None
    status: int = 0
    prints: list = dataclasses.field(default_factory=list)
    types: str | None = None


@dataclasses.dataclass
class Plan:
    page: pages.Page
    steps: list
    users: list = dataclasses.field(default_factory=lambda: ["reader", "root"])
    quick: bool = False
    suites: list = dataclasses.field(default_factory=list)
    synopses: list = dataclasses.field(default_factory=list)
    problems: list = dataclasses.field(default_factory=list)

    def find(self, start):
        for step in self.steps:
            if step.from_page and step.command.startswith(start):
                return step
        self.problems.append(f"a note is for a command that is gone: {start}")
        return None

    def apply(self, notes):
        anchor = step = None
        given = 0
        for word, rest in notes:
            if word == "as":
                self.users = rest.split()
            elif word == "quick":
                self.quick = True
            elif word == "given":
                self.steps.insert(given, step := Step(rest))
                given += 1
            elif word == "then":
                self.steps.append(step := Step(rest))
            elif word == "on":
                anchor = step = self.find(rest)
            elif step is None:
                continue
            elif word == "first":
                self.steps.insert([each is anchor for each in self.steps].index(True), Step(rest))
            elif word == "status":
                step.status = int(rest)
            elif word == "prints":
                step.prints.append(rest)
            elif word == "types":
                step.types = rest
            else:
                self.problems.append(f"no such note: {word}")

    def set_suite_aside(self, command):
        if not suites.SUITE.match(command):
            return False
        self.suites.append(command.partition("#")[0].strip())
        if problem := suites.problem(command):
            self.problems.append(f"{command}: {problem}")
        return True

    def cover_mentions(self, commands):
        """A command in running text is run, unless it is the outline of one that is."""
        for mention in self.page.mentions:
            if self.set_suite_aside(mention) or mention in commands:
                continue
            if mention == SERVER or any(outlines(mention, command) for command in commands):
                self.synopses.append(mention)
            elif PLACEHOLDER.search(mention):
                self.problems.append(f"{mention}: nothing like it is run; add a note")
            else:
                self.steps.append(Step(mention, from_page=True))


def outlines(synopsis, command):
    words = iter(command.split())
    return pages.HELP not in command and all(word in words for word in PLACEHOLDER.sub("", synopsis).split())


def read_notes():
    notes = collections.defaultdict(list)
    for line in pathlib.Path(__file__).with_name("notes").read_text().splitlines():
        word, _, rest = line.strip().partition(" ")
        if word == "==":
            page = notes[rest]
        elif word not in ("", "#"):
            page.append((word, rest))
    return notes


def make_all():
    notes, plans = read_notes(), []
    for page in pages.read_all():
        plan = Plan(page, [])
        plan.steps = [Step(example.command, True, example.shown) for example in page.examples
                      if not plan.set_suite_aside(example.command)]
        plan.apply(notes.pop(page.name, []))
        plans.append(plan)
    if notes:
        raise SystemExit(f"there are notes for no page: {', '.join(notes)}")
    commands = {step.command for plan in plans for step in plan.steps}
    for plan in plans:
        plan.cover_mentions(commands)
    return plans
