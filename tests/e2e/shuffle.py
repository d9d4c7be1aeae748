"""shuffle.py SEED STEPS: does random things to the tree in the current folder, and prints how each
ended. The output depends only on the seed and the tree, so any two file systems can be compared.
A seed whose last two digits make 50 or more also deletes, replaces and swaps whole folders."""
import ctypes
import errno
import mmap
import os
import random
import shutil
import stat
import sys

choose = random.Random(int(sys.argv[1]))
held = []


def name():
    return "/".join(choose.choice("abcd") for _ in range(choose.choice((1, 1, 2, 2, 2, 3))))


def write(path, flags):
    data = bytes([choose.randrange(1, 256)]) * choose.choice((1, 100, 5000, 300000))
    place = choose.choice((0, 0, 50, 9000))
    fd = os.open(path, os.O_RDWR | flags, 0o644)
    os.pwrite(fd, data, place)
    os.close(fd)


def hold(path):
    held.append(os.open(path, os.O_RDWR))
    if len(held) > 4:
        os.close(held.pop(0))


def use_held():
    for fd in held[:1]:
        os.pwrite(fd, b"held", 2)
        with mmap.mmap(fd, 4) as mapping:
            mapping[0] = 77
        return os.fstat(fd).st_nlink, os.pread(fd, 8, 0)


def describe(path):
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, sorted(os.listdir(path))
    return status.st_mode, status.st_nlink, status.st_size


def read(path):
    with open(path, "rb") as file:
        return sum(file.read())


def exchange(one, other):
    current_folder, rename_exchange = -100, 2
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(current_folder, one.encode(), current_folder, other.encode(), rename_exchange):
        raise OSError(ctypes.get_errno(), "")


def remove_tree(path):
    if not os.path.islink(path):
        shutil.rmtree(path)


def remake(path):
    remove_tree(path)
    os.mkdir(path)


def plant(path):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    write(path, os.O_CREAT)


actions = [
    lambda: os.mkdir(name()),
    lambda: os.mkdir(name()),
    lambda: write(name(), os.O_CREAT),
    lambda: write(name(), os.O_TRUNC),
    lambda: write(name(), os.O_APPEND),
    lambda: os.truncate(name(), choose.choice((0, 10, 70000))),
    lambda: os.rename(name(), name()),
    lambda: os.link(name(), name(), follow_symlinks=False),
    lambda: os.symlink(name(), name()),
    lambda: os.unlink(name()),
    lambda: os.rmdir(name()),
    lambda: os.chmod(name(), choose.choice((0o700, 0o755))),
    lambda: hold(name()),
    use_held,
    lambda: describe(name()),
    lambda: read(name()),
]
if int(sys.argv[1]) % 100 >= 50:
    actions += [lambda: plant(name())] * 4 + [
        lambda: exchange(name(), name()),
        lambda: os.rename(name(), name()),
        lambda: remove_tree(name() + "/" + choose.choice("abcd")),
        lambda: remake(name() + "/" + choose.choice("abcd")),
    ]

os.umask(0o022)
for step in range(int(sys.argv[2])):
    index = choose.randrange(len(actions))
    try:
        print(step, index, actions[index]())
    except OSError as error:
        print(step, index, errno.errorcode[error.errno])
