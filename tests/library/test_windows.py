"""Windows' ways, imitated."""

import errno
import io
import os
import sys
from pathlib import Path, PureWindowsPath

import pytest
from library_helpers import photos, records

from captioner.io.paths import common_folder, name_prefix
from captioner.library.attention import AttentionPictures


@pytest.mark.parametrize(
    ("folder", "start", "prefix"),
    [
        (r"E:\photos\2024", r"e:\Photos", "2024/"),
        (r"E:\photos", r"E:\out\lists", "../../photos/"),
        (r"E:\photos", r"C:\Users\Ann", "E:/photos/"),
        ("E:\\", r"C:\out", "E:/"),
        (r"\\nas\share\photos", r"C:\out", "//nas/share/photos/"),
    ],
)
def test_a_photo_on_another_drive_is_named_in_full(folder, start, prefix):
    assert name_prefix(PureWindowsPath(folder), PureWindowsPath(start)) == prefix


def test_inputs_on_two_drives_are_named_from_the_first():
    folders = list(map(PureWindowsPath, [r"E:\photos\a", r"C:\scans", r"e:\photos\b"]))
    assert common_folder(folders) == PureWindowsPath(r"E:\photos")


def test_a_whole_run_over_three_drives(caption, model, monkeypatch, tmp_path):
    """Paths below tmp_path's folders C, D and E are given nothing in common, as on different drives."""
    is_relative_to = Path.is_relative_to
    monkeypatch.setattr(
        Path, "is_relative_to", lambda a, b: is_relative_to(a, b) and tmp_path in Path(b).parents
    )
    photos("E/photos/a.jpg", "D/photos/a.jpg")
    for paths in ("E/photos D/photos", "D/photos E/photos", "D/photos"):
        err = caption(f"{paths} --output C/out.jsonl --sidecar txt --attention C/maps").err
        assert records("C/out.jsonl") == [("a.jpg", "A café 1."), (f"{tmp_path}/D/photos/a.jpg", "A café 2.")]
        assert "no longer" not in err
    assert (model.seen, len(list(Path("C/maps").rglob("*.jpg")))) == ([], 2)


def test_an_attention_picture_stays_in_its_folder():
    assert AttentionPictures(Path("maps")).path("E:/photos/a.jpg") == Path(
        "maps/E/photos/a.jpg.attention.jpg"
    )


def test_stderr_may_go_to_nul_which_claims_to_be_a_terminal(caption, monkeypatch):
    class Nul(io.StringIO):
        def isatty(self):
            return True

        def fileno(self):
            return 2

    def no_size(_):
        raise OSError(errno.EBADF, "The handle is invalid")

    photos("p/a.jpg", "p/b.jpg")
    monkeypatch.setattr(os, "get_terminal_size", no_size)
    monkeypatch.setattr(sys, "stderr", Nul())
    assert caption("p").out == "a.jpg\tA café 1.\nb.jpg\tA café 2.\n"


def test_a_pipe_gets_utf8_whatever_the_code_page(caption, monkeypatch):
    photos("p/猫.jpg")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n"))
    caption("p")
    assert sys.stdout.buffer.getvalue() == "猫.jpg\tA café 1.\n".encode()


def test_a_pattern_that_the_shell_left_alone_is_expanded(caption):
    photos("[2024]/b.jpg", "[2024]/a.jpg", "[2024]/c.png", "star/*.jpg", "star/d.jpg")
    assert caption("[2024]/*.jpg").out == "a.jpg\tA café 2.\nb.jpg\tA café 1.\n"
    assert caption("star/*.jpg").out == "A café 4.\n"
    assert caption("*.gif", 1).err == "*.gif: no such file or folder\n"
