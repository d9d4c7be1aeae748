"""File work that the checker and a guest both do. Doing a step twice is the same as doing it once,
so one that a fault has left in doubt can be done again.

As a program it takes a step from each line of its input, and answers each with a line."""
import errno
import hashlib
import json
import mmap
import os
import random
import stat
import sys


def write(path, place, size, seed):
    data = random.Random(seed).randbytes(size)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.seek(place)
        file.write(data)


def write_mapped(path, place, value):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[place] = value


def describe():
    tree = {}
    for folder, folders, files in os.walk("."):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            tree[path] = stat.filemode(mode)
            if stat.S_ISLNK(mode):
                tree[path] += " " + os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    data = file.read()
                tree[path] += f" {len(data)} {hashlib.sha256(data).hexdigest()[:12]}"
    return tree


STEPS = {function.__name__: function for function in (
    write, write_mapped, describe, os.truncate, os.chmod, os.rename, os.link, os.symlink, os.unlink,
    os.mkdir, os.rmdir)}


def perform(step):
    """Returns the step's result, or the name of its error."""
    try:
        return STEPS[step[0]](*step[1:])
    except OSError as error:
        return errno.errorcode[error.errno]


if __name__ == "__main__":
    os.umask(0o022)
    for line in sys.stdin:
        print(json.dumps(perform(json.loads(line))), flush=True)
