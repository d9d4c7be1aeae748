"""Shared read-only mappings of the host's files see later writes, wherever they are held."""
import mmap
import os
import signal
import threading
import time


def view(name, **place):
    with open(name, "rb") as file:
        return mmap.mmap(file.fileno(), place.pop("length", 0), prot=mmap.PROT_READ, **place)


def write(name, offset=0):
    with open(name, "r+b") as file:
        file.seek(offset)
        file.write(b"new")


def in_child(function):
    child = os.fork()
    if child == 0:
        os._exit(0 if function() else 1)
    return child


def succeeds(child):
    return os.waitpid(child, 0)[1] == 0


def spin_until_flag(data, flag):
    flag[1] = 1
    while not flag[0]:
        pass
    return data[:3] == b"new"


whole, part = view("own"), view("own", offset=8192, length=4096)
write("own", 8192)
assert whole[8192:8195] == part[:3] == b"new" and whole[:3] == b"old"

# One child makes no call at all, one is asleep in one, and one is stopped.
data, flag = view("others"), mmap.mmap(-1, 2)
wake, waker = os.pipe()
sleeper = in_child(lambda: os.read(wake, 1) and data[:3] == b"new")
stopped = in_child(lambda: os.kill(os.getpid(), signal.SIGSTOP) or data[:3] == b"new")
os.waitpid(stopped, os.WUNTRACED)
spinner = in_child(lambda: spin_until_flag(data, flag))
while not flag[1]:
    time.sleep(0.001)
write("others")
flag[0] = 1
os.write(waker, b"x")
os.kill(stopped, signal.SIGCONT)
assert succeeds(spinner) and succeeds(sleeper) and succeeds(stopped)

data, seen, written = view("threads"), [], threading.Event()
threads = [threading.Thread(target=lambda: written.wait() and seen.append(data[:3])) for _ in range(4)]
for thread in threads:
    thread.start()
assert succeeds(in_child(lambda: write("threads") or True))
written.set()
for thread in threads:
    thread.join()
assert seen == [b"new"] * 4

data = view("moved")
os.chmod("moved", 0o600)
os.rename("moved", "away")
write("away")
assert data[:3] == b"new"

data = view("by-mapping")
with open("by-mapping", "r+b") as file:
    os.unlink("by-mapping")
    mmap.mmap(file.fileno(), 0)[:3] = b"new"
assert data[:3] == b"new"

data = view("rewritten")
with open("rewritten", "wb") as file:
    file.write(b"new")
assert data[:3] == b"new"
print("coherent")
