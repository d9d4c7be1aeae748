"""What a guest's overlay must hold: a plain folder, in which Linux does the guest's steps."""
import contextlib
import itertools
import os
import pathlib
import shutil
import subprocess

import work

SIZES = (1, 100, 5000, 70_000, 300_000)
CROWD = 40  # names, past which steps mostly delete


def copy_tree(source, target):
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run(["cp", "-a", source, target], check=True)


class Model:
    """`host` is the folder below the overlay. The guest sees the host's edits to a file until it
    changes that file in any way, and none after."""

    def __init__(self, choose, folder):
        self.choose, self.numbers = choose, itertools.count()
        self.host, self.tree, self.saved_tree = (folder / name for name in ("host", "model", "saved"))
        self.host_files, self.changed, self.saved_changed = [], set(), None
        self.host.mkdir()
        self.tree.mkdir()
        for _ in range(4):
            self.add_host_files()

    def paths(self, test):
        return sorted(str(path.relative_to(self.tree)) for path in self.tree.rglob("*") if test(path))

    def invent_step(self):
        pick, size = self.choose.choice, self.choose.choice(SIZES)
        files = self.paths(lambda path: path.is_file() and not path.is_symlink())
        folders, links = self.paths(pathlib.Path.is_dir), self.paths(pathlib.Path.is_symlink)
        new = os.path.join(pick(folders + [""]), f"guest{next(self.numbers)}")
        steps = [["write", new, 0, size, self.choose.random()], ["mkdir", new], ["symlink", "nowhere", new]]
        removals = [["unlink", pick(paths)] for paths in (files, links) if paths]
        if folders:
            steps += [["rename", pick(folders), new]]
            removals += [["rmdir", pick(folders)]] * 4
        if files:
            file = pick(files)
            steps += [["write", file, pick((0, 50, 9000)), size, self.choose.random()], ["truncate", file, size],
                      ["chmod", file, pick((0o600, 0o755, 0o640))], ["rename", file, new], ["link", file, new],
                      ["write_mapped", file, 0, self.choose.randrange(256)]]
            if not (self.tree / file).samefile(self.tree / (other := pick(files))):
                steps += [["rename", file, other]]
        crowded = len(files + folders + links) > CROWD
        return pick(steps + removals * (8 if crowded else 1))

    def perform(self, step):
        with contextlib.chdir(self.tree):
            return work.perform(step)

    def next_step(self):
        """Returns a step that succeeds, having done it."""
        while self.perform(step := self.invent_step()) is not None:
            pass
        self.changed.update(name for name in self.host_files for word in step[1:]
                            if f"{name}/".startswith(f"{word}/"))
        return step

    def follow_host(self):
        for name in set(self.host_files) - self.changed:
            (self.tree / name).unlink(missing_ok=True)
            if (self.host / name).exists():
                (self.tree / name).parent.mkdir(exist_ok=True)
                shutil.copy(self.host / name, self.tree / name)

    def add_host_files(self):
        folder = f"host{next(self.numbers)}"
        (self.host / folder).mkdir()
        for name in (f"{folder}/a", f"{folder}/b", f"{folder}.txt"):
            (self.host / name).write_bytes(self.choose.randbytes(self.choose.choice(SIZES)))
            self.host_files.append(name)
        self.follow_host()

    def edit_on_host(self):
        """Rewrites files in place, saves them as editors do, and deletes them."""
        present = [name for name in self.host_files if (self.host / name).exists()]
        for name in self.choose.sample(present, min(len(present), 4)):
            path, way = self.host / name, self.choose.choice(("rewrite", "replace", "delete"))
            if way != "rewrite":
                path.unlink()
            if way != "delete":
                path.write_bytes(self.choose.randbytes(self.choose.choice(SIZES)))
        self.add_host_files()

    def save(self):
        copy_tree(self.tree, self.saved_tree)
        self.saved_changed = set(self.changed)

    def roll_back(self):
        copy_tree(self.saved_tree, self.tree)
        self.changed = set(self.saved_changed)
        self.follow_host()
