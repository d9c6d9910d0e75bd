"""The kernel cache, and the compiler without Numba's private interface."""

import enum
import gc
import os
from collections import namedtuple
from unittest.mock import Mock

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import fastcxr as fx
from fastcxr._runtime import compiler
from fastcxr._runtime.cache import cache_writer, open_cached
from fastcxr._runtime.errors import notes_of
from fastcxr._runtime.fingerprint import digest, fingerprint
from fastcxr._runtime.jit import INTERPRETED, kernel
from tests.runtime.processes import posix, run

PICK = "from picking import *; print(pick(np.arange(4, dtype='{}'), 3))"
COMPILED = "import sys; print('fastcxr._runtime.simd_lowering' in sys.modules)"


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Counts what is compiled, with an empty cache. A new `Kernel` has only the cache to go on."""
    if INTERPRETED:
        pytest.skip("the JIT is off")
    monkeypatch.setenv("FASTCXR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compiler, "_dispatcher", Mock(wraps=compiler._dispatcher))
    return compiler._dispatcher


def doubled(number):
    return kernel()(lambda x: 2 * x)(number)


def test_no_writable_folder(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert (doubled(3), doubled(4), compilations.call_count) == (6, 8, 2)


@posix
def test_a_full_disk_leaves_no_part_of_a_file(project, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    assert run(full, PICK.format("i8"), **project) == "6"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_the_cache_is_used_and_a_damaged_one_is_rebuilt(compilations, tmp_path):
    assert (doubled(3), doubled(4), compilations.call_count) == (6, 8, 1)
    (path,) = (tmp_path / "cache").rglob("*.bin")
    whole = path.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for count, damaged in enumerate([whole[:middle], flipped, b""], start=2):
        path.write_bytes(damaged)
        assert (doubled(3), doubled(4), compilations.call_count) == (6, 8, count)


def test_an_edited_helper_is_noticed(project, tmp_path):
    assert run(PICK.format("i8"), **project) == "6"
    helper = tmp_path / "scaling.py"
    helper.write_text(helper.read_text().replace("2 * x", "50 * x"))
    assert run(PICK.format("i8"), **project) == "150"


@posix
def test_eight_processes_compile_at_once(project):
    code = """
    import multiprocessing
    from picking import *
    pick(np.arange(4, dtype="u1"), 3)  # so that Numba starts up once, and not in each child
    fork, dtypes = multiprocessing.get_context("fork"), ["i8", "f4", "f8", "i2"] * 2
    together = fork.Barrier(8, timeout=60)
    def work(dtype):
        together.wait()
        return pick(np.arange(4, dtype=dtype), 3)
    with fork.Pool(8) as pool:
        print(pool.map(work, dtypes, chunksize=1) == [6] * 8)
    """
    assert run(code, **project) == "True"
    loaded = run(*map(PICK.format, ["i8", "f4", "f8", "i2"]), COMPILED, **project)
    assert loaded.split() == ["6", "6.0", "6.0", "6", "False"]


def test_bounds_checks_act_on_a_warm_cache(project):
    canary = """
    from picking import *
    from fastcxr._runtime.simd import load, store
    @kernel(writes="values")
    def shift(values):
        store(values, 0, load(values, 1, 4))
    for overrun in (lambda: pick(np.arange(9)[:4], 4), lambda: shift(np.arange(9)[:4])):
        try:
            overrun()
            print("missed")
        except IndexError:
            print("caught")
    """
    assert run(canary, **project, NUMBA_BOUNDSCHECK="0").split() == ["missed"] * 2
    assert run(canary, **project, NUMBA_BOUNDSCHECK="1").split() == ["caught"] * 2


def test_kernels_of_one_factory_keep_their_own_results(project):
    """Each is compiled in its own process, where Numba gives both the same name."""
    factory = """
    from fastcxr._runtime.jit import kernel
    def times(factor):
        return kernel()(lambda x: factor * x)
    """
    assert run(factory, "print(times(2)(5))", **project) == "10"
    assert run(factory, "print(times(3)(5))", **project) == "15"
    both = "print(times(2)(5), times(3)(5), times(2)(5))"
    assert run(factory, both, COMPILED, **project).split() == ["10", "15", "10", "False"]


def test_a_named_tuple_with_reordered_fields_is_noticed(compilations):
    for fields in ("a b", "b a"):
        assert kernel()(lambda pair: pair.a)(namedtuple("Pair", fields)(a=1, b=2)) == 1


def test_the_key_covers_all_that_a_closure_holds():
    def key(held):
        return digest(fingerprint(lambda: held))

    def first(): ...
    def second(): ...

    table, changed = np.zeros((2, 5000))
    changed[2500] = 1e-12
    held = [
        *(1, 1.0, True, np.int8(1), np.uint8(1), (1,), ((1,), 2), ((1, 2),)),
        *(table, changed, (table,), (changed,)),
        *((first, second, first), (first, second, second)),
        *(enum.IntEnum("Mode", names) for names in ("A B", "B A")),
        *(namedtuple("Pair", name)(1) for name in "ab"),
    ]
    assert len(set(map(key, held))) == len(held)
    assert key((table, first)) == key((table.copy(), first))


@pytest.mark.parametrize(
    "change",
    [
        "del numba.core.codegen.CPUCodegen.magic_tuple",
        "del numba.core.compiler.CompileResult._reduce",
        "del numba.core.compiler.CompileResult._rebuild",
        "numba.core.codegen.JITCodeLibrary = object",  # which fails only once a kernel compiles
    ],
)
def test_without_numbas_private_calls_there_is_one_warning(project, change):
    code = """
    import sys, warnings
    from picking import *
    from fastcxr._runtime import simd
    from fastcxr._runtime.errors import notes_of
    import numba
    numba.njit(lambda: 0)()  # Numba finishes its own imports before any is taken away
    {}
    @kernel(writes="values")
    def double(values):
        simd.store(values, 0, simd.load(values, 0, 4) * simd.splat(scale(1), 4))
    values = np.arange(4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        print(pick(values, 3), double(values), pick(values, 3))
    print(*(note.kind for warning in caught for note in notes_of(warning.message)))
    """
    if "_rebuild" in change:
        run(PICK.format("i8"), **project)
    assert run(code.format(change), **project).split() == ["6", "None", "12", "numba_changed"]


def test_a_faulty_kernel_raises_and_the_others_are_still_cached(compilations, tmp_path):
    with pytest.raises(TypingError, match="no_such_field"):
        kernel()(lambda x: x.no_such_field)(1)
    assert doubled(3) == 6
    assert len([*(tmp_path / "cache").rglob("*.bin")]) == 1


@pytest.mark.parametrize("step", [1, -2])
def test_a_kernel_indexes_and_computes_as_python_does(compilations, step):
    def shuffle(table, flags, row, column):
        table[row, column] = table[np.uint8(1), -1] ** 2 + table[row][column] / 4
        table[np.uint64(0), row] -= table[1:][0, column] * (row < column)
        flags[row] = table[-2, column]
        return table[row, column] // 3

    ours, theirs = (np.arange(48, dtype=np.float32).reshape(6, 8)[::step, ::step] for _ in "ab")
    our_flags, their_flags = np.zeros((2, 3), bool)
    compiled = kernel(writes="table flags")(shuffle)
    for place in [(0, 0), (-1, 2), (2, -3), (-3, -4)]:
        assert compiled(ours, our_flags, *place) == shuffle(theirs, their_flags, *place)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
        np.testing.assert_array_equal(our_flags, their_flags)


def test_the_hosts_own_functions_compile_as_usual(compilations):
    smaller = kernel()(lambda a, b: min(a, b))
    host = numba.njit(lambda n: (np.arange(min(n, 4)) * 2.0).sum() + 1 / n)
    assert (smaller(2, 3), host(2), kernel()(lambda a, b: min(a, b) + 1)(2, 3)) == (2, 2.5, 3)
    with pytest.raises(ZeroDivisionError):
        host(0)


@posix
def test_a_kernel_is_not_loaded_from_a_folder_that_others_can_write(compilations, tmp_path):
    doubled(3)
    (folder,) = (tmp_path / "cache").iterdir()
    folder.chmod(0o770)
    with pytest.warns(fx.FastcxrWarning) as caught:
        assert (doubled(3), doubled(4), compilations.call_count) == (6, 8, 3)
    assert [note.kind for one in caught for note in notes_of(one.message)] == ["shared_cache"]


@posix
@pytest.mark.parametrize("shared", ["folder", "file", "owner"])
def test_cache_files_are_private(tmp_path, monkeypatch, shared):
    path = tmp_path / "top" / "kernels" / "code.bin"

    def write():
        with cache_writer(path) as stream:
            stream.write(b"code")

    def read():
        with open_cached(path) as stream:
            return stream.read()

    usual = os.umask(0)
    try:
        write()
    finally:
        os.umask(usual)
    path.parent.parent.chmod(0o777)  # as a container's scratch volume is
    assert read() == b"code"

    if shared == "file":
        path.chmod(0o666)
        with pytest.raises(PermissionError):
            read()
        write()
        assert read() == b"code"
        return
    if shared == "folder":
        path.parent.chmod(0o1777)
    elif os.geteuid() == 0:
        os.chown(path.parent, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.warns(fx.FastcxrWarning) as caught:
        with pytest.raises(PermissionError):
            read()
        with pytest.raises(PermissionError):
            write()
    assert len(caught) == 1


@pytest.mark.parametrize("collecting", [True, False])
def test_a_failed_load_leaves_the_garbage_collector_as_it_was(compilations, collecting):
    compilations.side_effect = KeyboardInterrupt
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(KeyboardInterrupt):
            kernel()(lambda: 1)()
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
