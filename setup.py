"""Compiles the hot path with mypyc. All else about the package is in setup.cfg.

STOMPBROKER_BUILD=pure compiles nothing, and STOMPBROKER_BUILD=compiled insists on compiling.
Otherwise the only reason to install the pure build is that there is no C compiler: where there is
one, a module that does not compile fails the install.
"""

import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CCompilerError, ExecError, OptionError, PlatformError

extensions = runpy.run_path("stompbroker/extensions.py")
WANTED = os.environ.get("STOMPBROKER_BUILD", "")

NO_COMPILER = (
    "stompbroker: no C compiler with Python's headers was found, so this is the pure Python build."
    " It does all the same, more slowly."
)
# The libraries are not installed while pip builds, and `make lint` has checked the types.
MYPY_OPTIONS = (
    "--config-file=",
    "--no-site-packages",
    "--ignore-missing-imports",
    "--follow-imports=silent",
    f"--cache-dir={os.devnull}",
)
# Looking for warnings takes gcc minutes, and a new one must not fail an install. The others make
# calls direct: between the modules, and into Python.
C_OPTIONS = ("-w", "-fvisibility=hidden", "-fno-plt")
# A container may see many more cores than it has memory for.
MOST_COMPILERS = 4


class MaybeCompiled(Distribution):
    def has_ext_modules(self):
        return WANTED != "pure"


class CopySource(build_py):
    """Keeps only the extensions of an earlier build, or a deleted module would live on."""

    def run(self):
        for path in Path(self.build_lib, "stompbroker").rglob("*"):
            if path.is_file() and path.suffix != ".so" and path.name != extensions["STAMP"]:
                path.unlink()
        super().run()


class CompileHotPath(build_ext):
    """Compiles the copy that goes into the wheel, so no extension ever lies in a checkout."""

    def run(self):
        package = Path(self.build_lib, "stompbroker").absolute()
        if self.editable_mode or extensions["are_current"](package):
            return
        stamp = package / extensions["STAMP"]
        for stale in (stamp, *package.rglob("*.so")):
            stale.unlink(missing_ok=True)
        if WANTED == "compiled" or has_compiler():
            compile_package(package)
            stamp.write_text(extensions["fingerprint"](package))
        else:
            print(NO_COMPILER, file=sys.stderr)
            # pip hides the output of a build that succeeds.
            with suppress(OSError), open("/dev/tty", "w") as terminal:
                print(f"\n{NO_COMPILER}", file=terminal)


class CompileOnAllCores(build_ext):
    """setuptools compiles one extension's files one after another, and nearly all are in one."""

    def build_extension(self, extension):
        def compile_one(source):
            return self.compiler.compile(
                [source],
                output_dir=self.build_temp,
                include_dirs=extension.include_dirs,
                extra_postargs=extension.extra_compile_args,
            )[0]

        extension.sources, others = extension.sources[:1], extension.sources[1:]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_COMPILERS)) as pool:
            extension.extra_objects = list(pool.map(compile_one, others))
        super().build_extension(extension)


def has_compiler():
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "probe.c")
        source.write_text("#include <Python.h>\n")
        try:
            build([Extension("probe", [str(source)])], scratch, scratch)
        except (CCompilerError, ExecError, PlatformError):
            return False
    return True


def compile_package(package):
    from mypyc.build import mypycify

    sources = [str(path.relative_to(package.parent)) for path in extensions["hot_modules"](package)]
    with TemporaryDirectory() as scratch, chdir(package.parent):
        modules = mypycify(
            [*MYPY_OPTIONS, *sources],
            opt_level="2",
            multi_file=True,
            debug_level="0",
            group_name="stompbroker.hot_path",
            target_dir=scratch,
        )
        for module in modules:
            module.extra_compile_args = [*module.extra_compile_args, *C_OPTIONS]
            module.include_dirs = [*module.include_dirs, os.path.join(scratch, "stompbroker")]
        build(modules, package.parent, scratch)


def build(modules, target, scratch):
    command = CompileOnAllCores(Distribution({"ext_modules": modules}))
    command.build_lib, command.build_temp, command.parallel = str(target), scratch, True
    command.ensure_finalized()
    command.run()


if WANTED not in ("", "pure", "compiled"):
    raise OptionError(f"STOMPBROKER_BUILD must be pure or compiled, not {WANTED!r}")
setup(
    distclass=MaybeCompiled,
    ext_modules=[],
    cmdclass={"build_py": CopySource, "build_ext": CompileHotPath},
)
