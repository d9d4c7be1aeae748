"""Runs the cells of a Python context, in the guest, with only the standard library.

dialogue.h says what it reads, and cell.h what it writes.
"""
from __future__ import annotations

import ast
import binascii
import builtins
import io
import json
import linecache
import os
import re
import signal
import sys
import threading
import types
from typing import Any, Callable

REQUESTS, OUTPUT, ERRORS = 3, 4, 5
PART_SIZE = 4000
EVENT_MAX = 15 << 20
TABLE_CELLS_MAX = 1 << 20
COMPILE_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

# The SDK's name for each form of a result, and its type in a Jupyter bundle.
FORMS = {
    "text": "text/plain", "html": "text/html", "markdown": "text/markdown", "svg": "image/svg+xml",
    "png": "image/png", "jpeg": "image/jpeg", "pdf": "application/pdf", "latex": "text/latex",
    "json": "application/json", "javascript": "application/javascript",
}


class Wire:
    """The frames to the server."""

    def __init__(self) -> None:
        self.mark = ""
        self.lock = threading.RLock()
        self.streams = (sys.stdout, sys.stderr)

    def frame(self, fd: int, kind: str, body: str = "") -> None:
        os.write(fd, f"\x1e{self.mark}{kind}{body}\n".encode())

    def flush(self) -> None:
        for stream in (sys.stdout, sys.stderr, *self.streams):
            try:
                stream.flush()
            except Exception:  # A cell may have closed it, or put anything in its place.
                pass

    def announce(self, kind: str) -> None:
        self.flush()
        self.frame(OUTPUT, kind)
        self.frame(ERRORS, kind)

    def send(self, event: dict[str, Any]) -> None:
        line = json.dumps(event)
        if len(line) > EVENT_MAX:
            line = json.dumps({key: value for key, value in event.items() if key not in ("json", "data")})
        self.flush()
        with self.lock:
            for at in range(0, len(line), PART_SIZE):
                self.frame(OUTPUT, "+" if at else "<", line[at:at + PART_SIZE])
            self.frame(OUTPUT, ">")


wire = Wire()


def is_instance(value: object, module: str, name: str) -> bool:
    """Tests for a library's class without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_json(value: object, convert: Callable[[Any], object] | None = None) -> Any:
    """Gives plain data, with null for what JSON has no number for."""
    return json.loads(json.dumps(value, default=convert), parse_constant=lambda name: None)


def offered_forms(value: object) -> dict[str, Any]:
    """Asks an object for its forms, by Jupyter's methods."""
    def ask(method: str, **arguments: None) -> Any:
        try:
            answer = getattr(value, method)(**arguments) if hasattr(type(value), method) else None
        except Exception:  # The form is optional, and its lack is no fault of the cell's.
            return None
        return answer[0] if isinstance(answer, tuple) else answer

    bundle = ask("_repr_mimebundle_", include=None, exclude=None)
    bundle = dict(bundle) if isinstance(bundle, dict) else {}
    forms = {name: bundle.pop(kind, None) or ask(f"_repr_{name}_") for name, kind in FORMS.items()}
    return {**forms, "extra": bundle or None}


def figure_png(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)
    return image.getvalue()


def scalar(value: Any) -> object:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def show(value: Any, is_main: bool) -> None:
    forms = offered_forms(value)
    if forms["text"] is None:
        text = repr(value)
        forms["text"] = text[1:-1] if isinstance(value, str) and text[:1] in "'\"" else text
    if is_instance(value, "matplotlib.figure", "Figure"):
        forms["png"] = figure_png(value)
    if is_instance(value, "pandas", "DataFrame") and value.size <= TABLE_CELLS_MAX:
        forms["data"] = as_json({str(name): column.tolist() for name, column in value.items()}, scalar)
    if isinstance(value, (dict, list)) and forms["json"] is None:
        forms["json"] = value

    event = {"type": "result", "is_main_result": is_main}
    for name, form in forms.items():
        try:
            if form is not None:
                event[name] = as_json(binascii.b2a_base64(form, newline=False).decode()
                                      if isinstance(form, bytes) else form)
        except (TypeError, ValueError, RecursionError):
            pass
    wire.send(event)


def display(*values: object, **ignored: object) -> None:
    for value in values:
        show(value, False)


def show_figures(*arguments: object, **ignored: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if pyplot else ():
        figure = pyplot.figure(number)
        try:
            if figure.axes or figure.artists or figure.images or figure.texts:
                display(figure)
        finally:
            pyplot.close(figure)


class Adapter:
    """Makes the libraries that would open a window show a result, once a cell imports them."""

    changes: dict[str, Callable[[Any], None]] = {
        "matplotlib.pyplot": lambda module: setattr(module, "show", show_figures),
        "IPython.display": lambda module: setattr(module, "display", display),
        "PIL.Image": lambda module: setattr(module.Image, "show", lambda image, *rest, **more: display(image)),
    }

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self.changes:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_change(module: types.ModuleType) -> None:
                load(module)
                self.changes.get(module.__name__, id)(module)

            spec.loader.exec_module = load_and_change
        return spec


def run_shell(command: str, is_checked: bool = False) -> None:
    import subprocess
    wire.flush()
    subprocess.run(command, shell=True, check=is_checked, executable="/bin/bash" if is_checked else None)


def run_escape(line: str, names: dict[str, Any]) -> None:
    """Runs a line of IPython's own: !COMMAND, or one of a few that begin with %."""
    import shlex
    line = re.sub(r"(?<!\$)\{(\w+)\}", lambda found: str(names.get(found[1], found[0])), line)
    name, _, rest = line[1:].partition(" ")
    if line[0] == "!":
        run_shell(line[1:])
    elif name == "pip":
        run_shell(f"{shlex.quote(sys.executable)} -m pip {rest}")
    elif name == "cd":
        os.chdir(os.path.expanduser(shlex.split(rest or "~")[0]))
    elif name != "matplotlib":
        raise NotImplementedError(f"%{name} needs IPython; here there are only !, %pip, %cd and %%bash")


def parse(code: str, filename: str) -> ast.Module:
    """Only a line that Python rejects is taken for an escape, so no string is ever changed."""
    lines = code.lstrip("\r\n").split("\n")
    indent = lines[0][:len(lines[0]) - len(lines[0].lstrip())]
    lines = [line[len(indent):] if line.startswith(indent) else line for line in lines]
    if lines[0].strip() in ("%%bash", "%%sh"):
        lines = [f"__shell__({chr(10).join(lines[1:])!r}, True)"]
    linecache.cache[filename] = (0, None, [line + "\n" for line in lines], filename)
    while True:
        try:
            return compile("\n".join(lines), filename, "exec", ast.PyCF_ONLY_AST | COMPILE_FLAGS, True)
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            escape = re.fullmatch(r"(\s*)([!%].*?)\s*", lines[index])
            if not escape:
                raise
            lines[index] = f"{escape[1]}__escape__({escape[2]!r}, {{**globals(), **locals()}})"


def describe_error(error: BaseException) -> dict[str, Any]:
    import traceback
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    try:
        value = str(error)
    except Exception:
        value = "<the exception cannot be printed>"
    text = "".join(traceback.format_exception(type(error), error, frames))
    return {"type": "error", "name": type(error).__name__, "value": value, "traceback": text}


class Kernel:
    def __init__(self) -> None:
        # Pickle and multiprocessing look for a cell's definitions in __main__.
        self.own_module = sys.modules["__main__"]
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.count = 0
        self.is_interruptible = False
        self.loop: Any = None

    def interrupt(self, number: int, frame: object) -> None:
        if self.is_interruptible:
            raise KeyboardInterrupt

    def complete(self, coroutine: Any) -> Any:
        import asyncio
        if not self.loop or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def evaluate(self, tree: Any, filename: str, mode: str) -> Any:
        code = compile(tree, filename, mode, COMPILE_FLAGS, True)
        value = eval(code, vars(self.module))
        awaits = isinstance(value, types.CoroutineType) and value.cr_code is code
        return self.complete(value) if awaits else value

    def run_code(self, code: str) -> None:
        filename = f"<cell {self.count}>"
        tree = parse(code, filename)
        last = tree.body[-1] if tree.body and not code.rstrip().endswith(";") else None
        if not isinstance(last, ast.Expr):
            self.evaluate(tree, filename, "exec")
            return
        tree.body.pop()
        self.evaluate(tree, filename, "exec")
        value = self.evaluate(ast.Expression(last.value), filename, "eval")
        if value is not None:
            builtins._ = value
            show(value, True)

    def attempt(self, work: Callable[[], None]) -> None:
        pid = os.getpid()
        try:
            try:
                self.is_interruptible = True
                work()
            finally:
                self.is_interruptible = False
        except BaseException as error:
            self.is_interruptible = False
            if os.getpid() != pid:
                raise
            wire.send(describe_error(error))
        # A child of os.fork() ends with the cell, and must not answer for the context.
        if os.getpid() != pid:
            sys.exit()

    def run_cell(self, code: str, variables: dict[str, str]) -> None:
        self.count += 1
        wire.send({"type": "number_of_executions", "execution_count": self.count})
        before = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)
        self.attempt(lambda: self.run_code(code))
        self.attempt(show_figures)
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        wire.announce("$")

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self.interrupt)
        for line in open(REQUESTS, "rb"):
            try:
                request = json.loads(line)
            except ValueError:
                continue
            wire.mark = request["mark"]
            if "code" in request:
                self.run_cell(request["code"], request["env"])
            else:
                wire.announce("^")


def main() -> None:
    for fd in (REQUESTS, OUTPUT, ERRORS):
        os.set_inheritable(fd, False)
    for stream in wire.streams:
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    vars(builtins).update(display=display, __shell__=run_shell, __escape__=run_escape)
    sys.meta_path.insert(0, Adapter())
    sys.path.insert(0, "")
    Kernel().serve()


main()
