"""The scenes of locks.sh. Each actor is a Python, on the host or in a sandbox, that is told what to
do a line at a time, in the folder that they all share."""
import json
import os
import select
import subprocess
import sys

ACTOR = """
import errno, os, signal, sqlite3, struct, sys
from fcntl import *
LAYOUT = "hhqqi4x"
fds = {}

def fd(name):
    if name not in fds:
        fds[name] = os.open(".", os.O_RDONLY) if name == "folder" else os.open(
            "file", os.O_RDONLY if name == "reader" else os.O_RDWR)
    return fds[name]

def lock(kind, mode, start=0, length=0, by="first", wait=False):
    if kind == "flock":
        flock(fd(by), {"r": LOCK_SH, "w": LOCK_EX, "u": LOCK_UN}[mode] | (0 if wait else LOCK_NB))
    else:
        command = (F_OFD_SETLK if kind == "ofd" else F_SETLK) + wait
        fcntl(fd(by), command, struct.pack(LAYOUT, "rwu".index(mode), 0, start, length, 0))

def holder(start):
    asked = struct.pack(LAYOUT, F_WRLCK, 0, start, 1, 0)
    return struct.unpack(LAYOUT, fcntl(fd("reader"), F_GETLK, asked))

def picture(size):
    return "".join("rw."[holder(start)[0]] for start in range(size))

def interrupt(*_):
    raise OSError(errno.EINTR, "")

def commit(rows):
    base = sqlite3.connect("base", timeout=100, isolation_level=None)
    base.execute("pragma synchronous=off")
    for _ in range(rows):
        base.execute("begin immediate")
        base.execute("insert into log select count(*) from log")
        base.execute("commit")

signal.signal(signal.SIGALRM, interrupt)
for line in sys.stdin:
    try:
        answer = eval(line)
    except OSError as error:
        answer = errno.errorcode[error.errno]
    print(answer, flush=True)
"""
PYTHON = ["/usr/bin/python3", "-c", ACTOR]
KINDS = "flock", "posix", "ofd"


class Actor:
    def __init__(self, command, **options):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        text=True, **options)

    def begin(self, line):
        print(line, file=self.process.stdin, flush=True)

    def expect(self, wanted="None"):
        got = self.process.stdout.readline().strip()
        assert got == wanted, f"got {got!r}, wanted {wanted!r}"

    def do(self, line, wanted="None"):
        self.begin(line)
        self.expect(wanted)

    def wait_for(self, line):
        self.do("None")
        self.begin(line)
        assert not select.select([self.process.stdout], [], [], 0.2)[0], f"{line} did not wait"

    def end(self):
        self.process.stdin.close()
        assert self.process.wait() == 0


def host():
    return Actor(PYTHON, cwd="shared")


def guest(*flags, mode="rw", **options):
    return Actor(["oci-run", "--mount", f"shared:/w:{mode}", "--workdir", "/w", *flags, "--",
                  *PYTHON], **options)


def both_ways():
    outside, one, two = host(), guest(), guest()
    for kind in KINDS:
        for first, second in (outside, one), (one, outside), (one, two):
            first.do(f"lock({kind!r}, 'w')")
            second.do(f"lock({kind!r}, 'r')", "EAGAIN")
            first.do(f"lock({kind!r}, 'r')")
            second.do(f"lock({kind!r}, 'w')", "EAGAIN")
            second.do(f"lock({kind!r}, 'r')")
            first.do(f"lock({kind!r}, 'u')")
            second.do(f"lock({kind!r}, 'w')")
            second.do(f"lock({kind!r}, 'u')")
    outside.do("lock('posix', 'w', 3, 4)")
    one.do("holder(5)", "(1, 0, 3, 4, 0)")
    one.end()
    two.end()


def ranges():
    outside, inside = host(), guest()
    inside.do("lock('ofd', 'r', 2, 2, 'reader')")
    inside.do("lock('ofd', 'r', 5, 1, 'second')")
    inside.do("lock('posix', 'r', 0, 8)")
    inside.do("lock('posix', 'w', 7, 2)")
    outside.do("picture(10)", "rrrrrrrww.")
    inside.do("lock('posix', 'u', 1, 7)")
    outside.do("picture(10)", "r.rr.r..w.")
    inside.do("picture(10)", "..rr.r....")
    outside.do("lock('posix', 'r', 9, 1)")
    inside.do("lock('posix', 'w', 6, 0)", "EAGAIN")
    inside.do("os.close(fds.pop('reader'))")
    outside.do("picture(10)", ".....r....")
    inside.end()


def lifetimes():
    outside, inside = host(), guest("--name", "holder")
    inside.do("lock('flock', 'w'), lock('ofd', 'w', 0, 1), lock('posix', 'w', 1, 1)",
              "(None, None, None)")
    inside.do("os.wait()[1] if os.fork() else os._exit(0)", "0")
    inside.do("os.set_inheritable(fd('first'), True)")
    inside.begin("os.execv(sys.executable, [*sys.orig_argv[:2], 'print(None, flush=True)' + "
                 "sys.orig_argv[2]])")
    inside.expect()
    outside.do("picture(2)", "ww")
    inside.do("os.close(os.open('file', os.O_RDONLY))")
    outside.do("picture(2)", "w.")
    outside.do("lock('flock', 'r')", "EAGAIN")
    subprocess.run(["picket", "kill", "holder", "KILL"], check=True)
    inside.process.wait()
    outside.do("picture(2)", "..")
    outside.do("lock('flock', 'w')")


def waits():
    outside, inside = host(), guest()
    for kind in KINDS:
        for first, second in (outside, inside), (inside, outside):
            first.do(f"lock({kind!r}, 'w')")
            second.do("signal.setitimer(signal.ITIMER_REAL, 0.05) and "
                      f"lock({kind!r}, 'w', wait=True)", "EINTR")
            second.wait_for(f"lock({kind!r}, 'w', wait=True)")
            first.do(f"lock({kind!r}, 'u')")
            second.expect()
            second.do(f"lock({kind!r}, 'u')")
    inside.end()


def read_only():
    outside, inside = host(), guest(mode="ro")
    for kind, by in ("flock", "reader"), ("posix", "reader"), ("flock", "folder"):
        inside.do(f"lock({kind!r}, 'r', by={by!r})")
        outside.do(f"lock({kind!r}, 'w', by={by.replace('reader', 'first')!r})", "EAGAIN")
    inside.end()


def private():
    outside = host()
    outside.do("lock('flock', 'w'), lock('posix', 'w')", "(None, None)")
    for overlay in "memory", "disk":
        inside = guest("--overlay", overlay, mode="overlay")
        inside.do("lock('flock', 'w', by='reader'), lock('posix', 'w')", "(None, None)")
        inside.end()
    inside = guest("--overlay", "none")
    take = "flock(fds.setdefault('system', os.open(sys.executable, 0)), LOCK_EX | LOCK_NB)"
    inside.do(take)
    outside.do(take)
    inside.end()


def plain_root():
    outside = host()
    outside.do("lock('flock', 'w')")
    subprocess.run(["picket", "spec"], check=True)
    with open("config.json") as file:
        config = json.load(file)
    config["root"] = {"path": "shared"}
    config["process"].update(terminal=False, args=["python3", "-c", ACTOR])
    config["mounts"] += [{"destination": folder, "source": folder, "options": ["rbind", "ro"]}
                         for folder in ("/usr", "/lib", "/lib64")]
    with open("config.json", "w") as file:
        json.dump(config, file)
    inside = Actor(["picket", "run", "plain"])
    inside.do("lock('flock', 'r')", "EAGAIN")
    inside.do("lock('posix', 'w')")
    outside.do("picture(1)", "w")
    inside.end()


def stream():
    with open("shared/file", "r+") as file:
        outside, one, two = host(), guest(stderr=file), guest(stderr=file)
    one.do("lockf(2, LOCK_EX), flock(2, LOCK_EX)", "(None, None)")
    two.do("lockf(2, LOCK_EX | LOCK_NB)", "EAGAIN")
    outside.do("picture(1)", "w")
    outside.do("lock('flock', 'r')", "EAGAIN")
    one.end()
    two.do("lockf(2, LOCK_EX | LOCK_NB)")
    two.end()


def restore():
    outside, inside = host(), guest("--name", "parked")
    inside.do("lock('posix', 'r', 0, 1, 'reader'), lock('posix', 'w', 1, 1)", "(None, None)")
    inside.do("lock('ofd', 'w', 2, 1), lock('flock', 'w')", "(None, None)")
    outside.do("lock('posix', 'w', 3, 1)")
    inside.wait_for("lock('posix', 'w', 3, 1, wait=True)")
    subprocess.run(["picket", "checkpoint", "--image-path", "image", "parked"], check=True)
    inside.process.wait()

    outside.do("lock('posix', 'w', 0, 1)")
    again = ["oci-run", "--from", "image"]
    refused = subprocess.run(again, input="", capture_output=True, text=True)
    assert refused.returncode == 125, refused
    assert 'cannot lock "/w/file" again: the host or another' in refused.stderr, refused

    outside.do("lock('posix', 'u')")
    inside = Actor(again)
    inside.expect()
    outside.do("picture(5)", "rwww.")
    outside.do("lock('flock', 'r')", "EAGAIN")
    inside.end()


def database(journal):
    actors = host(), guest(), guest()
    ask = "sqlite3.connect('base', isolation_level=None).execute({!r}).fetchone()".format
    actors[0].do(ask(f"pragma journal_mode={journal}"), repr((journal,)))
    actors[0].do(ask("create table log(number)"))
    for actor in actors:
        actor.do("None")
    for actor in actors:
        actor.begin("commit(300)")
    for actor in actors:
        actor.expect()
    actors[0].do(ask("select count(*), count(distinct number) from log"), "(900, 900)")
    actors[0].do(ask("pragma integrity_check"), "('ok',)")
    for actor in actors:
        actor.end()


os.mkdir("shared")
open("shared/file", "w").close()
globals()[sys.argv[1]](*sys.argv[2:])
