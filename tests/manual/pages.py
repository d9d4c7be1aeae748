"""Finds the commands in the manual: the README, docs/, the man pages and each --help."""
import dataclasses
import pathlib
import re
import subprocess

TOP = pathlib.Path(__file__).resolve().parents[2]
HELP = "--help"
# In running text, words that begin like this are a command.
COMMAND = re.compile(r"(\w+=\S+ )*((picket|oci-run|podman|docker|ctr|kubectl|systemctl|systemd-run|sudo|man"
                     r"|make|git|uname|ulimit|\./dev|/usr/bin/\S+) \S"
                     r"|(tests/\S+|build/\S+) |tests/e2e/\S+\.sh$|build/\S+$)")
LINE_END = re.compile(r"(?<![\\|])(?<!&&)\n")


@dataclasses.dataclass
class Example:
    command: str
    shown: str | None = None


@dataclasses.dataclass
class Page:
    name: str
    examples: list = dataclasses.field(default_factory=list)
    mentions: list = dataclasses.field(default_factory=list)
    # The blocks that are not commands, such as a file's contents.
    listings: list = dataclasses.field(default_factory=list)

    def add_script(self, text):
        self.examples += [Example(line) for line in LINE_END.split(text) if line.strip()]

    def add_session(self, text):
        for part in re.split(r"^\$ ", text, flags=re.M)[1:]:
            self.examples.append(Example(*LINE_END.split(part, maxsplit=1)))

    def add_mentions(self, spans):
        spans = (" ".join(span.split()) for span in spans)
        self.mentions = list(dict.fromkeys(filter(COMMAND.match, spans)))


def from_markdown(name):
    page, text = Page(name), (TOP / name).read_text()
    fence = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
    for language, block in fence.findall(text):
        if language in ("sh", "bash", "shell"):
            page.add_script(block)
        elif language == "console":
            page.add_session(block)
        elif COMMAND.match(block.removeprefix("$ ")):
            raise SystemExit(f"{name}: mark this block as sh or console: {block}")
        else:
            page.listings.append(block)
    page.add_mentions(re.findall(r"`([^`]+)`", fence.sub("", text)))
    return page


def from_man_page(name):
    page, text = Page(name), (TOP / name).read_text().replace("\\-", "-")
    for block in re.findall(r"^\.EX\n(.*?)^\.EE$", text, re.M | re.S):
        if block.startswith("{"):
            page.listings.append(block)
        else:
            page.add_script(block.replace("\\(aq", "'").replace("\\e", "\\"))
    bold = re.findall(r'^\.B (.*)|^\.B[RI] "([^"]*)"', text, re.M)
    page.add_mentions(re.sub(r"\\f[BIRP]", "", plain or quoted) for plain, quoted in bold)
    return page


def add_help(page, words):
    text = subprocess.check_output([*words, HELP], text=True)
    page.add_script(" ".join([*words, HELP]))
    for line in re.findall(r"^  (\S.*)", text, re.M):
        if COMMAND.match(line) and line.endswith(" COMMAND"):
            page.mentions.append(line)
        elif COMMAND.match(line) or " && " in line:
            page.add_script(line)
    verbs = re.search(r"^Verbs.*:\n((  .*\n)+)", text, re.M)
    for verb in re.findall(r"^  (\S+)", verbs[1], re.M) if verbs else []:
        add_help(page, [*words, verb])


def from_help():
    page = Page(HELP)
    for program in "oci-run", "picket", "containerd-shim-picket-v1":
        add_help(page, [program])
    return page


def read_all():
    def names(pattern):
        return sorted(str(path.relative_to(TOP)) for path in TOP.glob(pattern))

    return [*map(from_markdown, names("*.md") + names("docs/*.md")),
            *map(from_man_page, names("man/*")), from_help()]
