from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from compendium.reporting.directories import Result, publish_files, publish_result, sanitize_name

MANIFEST = {"study": "pitch", "record": "r", "source": "abc", "inputs": []}


def test_publish_replaces_only_the_previous_outputs(tmp_path):
    directory = publish_result(tmp_path, Result(MANIFEST, {"old.png": b"1"}))
    (directory / "notes.txt").write_text("notes")
    assert publish_result(tmp_path, Result(MANIFEST, {"new.png": b"2"})) == directory
    assert sorted(path.name for path in directory.iterdir()) == ["new.png", "notes.txt", "run.json"]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("method", ["write_bytes", "rename"])
def test_failure_or_interrupt_during_publish_keeps_the_previous_run(
    method, error, tmp_path, monkeypatch
):
    directory = publish_result(tmp_path, Result(MANIFEST, {"a": b"old", "b": b"old"}))
    expected = {path: path.read_bytes() for path in directory.iterdir()}
    original = getattr(Path, method)

    def fail_midway(path, argument):
        if path.name in ("new", "b"):  # After `a` is written, or after the old run is moved.
            raise error
        return original(path, argument)

    monkeypatch.setattr(Path, method, fail_midway)
    with pytest.raises(error):
        publish_result(tmp_path, Result(MANIFEST, {"a": b"new", "b": b"new"}))
    assert {path: path.read_bytes() for path in directory.iterdir()} == expected
    assert list(directory.parent.iterdir()) == [directory]


@pytest.mark.parametrize("name", ["../../up", "..", "/", "-=x", "a\\b"])
def test_record_name_rejects_path_traversal(name, tmp_path):
    assert (tmp_path / sanitize_name(name)).resolve().parent == tmp_path


def list_superseded(output_directory, name):
    return sorted(path.read_bytes() for path in (output_directory / "superseded").rglob(name))


def test_edited_and_replaced_outputs_are_kept_and_reported(tmp_path, caplog):
    directory = publish_result(tmp_path, Result(MANIFEST, {"table.tex": b"first"}))
    publish_result(tmp_path, Result(MANIFEST, {"table.tex": b"first"}))
    assert not (tmp_path / "superseded").exists()
    (directory / "table.tex").write_bytes(b"edited")
    publish_result(tmp_path, Result(MANIFEST, {"table.tex": b"first"}))
    publish_result(tmp_path, Result(MANIFEST | {"inputs": ["other log"]}, {"table.tex": b"last"}))
    assert (directory / "table.tex").read_bytes() == b"last"
    assert list_superseded(tmp_path, "table.tex") == [b"edited", b"first"]
    assert str(tmp_path / "superseded") in caplog.text


def test_simultaneous_runs_all_survive(tmp_path):
    contents = [str(index).encode() for index in range(8)]
    results = [Result(MANIFEST, {"a": content}) for content in contents]
    with ThreadPoolExecutor(8) as pool:
        (directory,) = set(pool.map(partial(publish_result, tmp_path), results))
    assert sorted([*list_superseded(tmp_path, "a"), (directory / "a").read_bytes()]) == contents


def test_replaced_and_deleted_files_are_kept(tmp_path):
    publish_files(tmp_path, {tmp_path / "a": b"1", tmp_path / "b": b"2"})
    publish_files(tmp_path, {tmp_path / "a": b"3", tmp_path / "b": None})
    assert (tmp_path / "a").read_bytes() == b"3" and not (tmp_path / "b").exists()
    assert list_superseded(tmp_path, "[ab]") == [b"1", b"2"]
