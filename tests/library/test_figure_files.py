from pathlib import Path

import pytest
from library_helpers import photos


@pytest.mark.parametrize(("format", "opening"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_figures_are_drawn_once_and_never_taken_for_photos(caption, model, format, opening):
    photos("a.jpg")
    for _ in range(2):
        caption(f". --attention maps --attention-format {format}")
        assert model.seen == ["a.jpg"]
    (path,) = Path("maps").iterdir()
    assert path.name == f"a.jpg.attention.{format}" and path.read_bytes().startswith(opening)


def test_a_format_needs_a_folder(caption):
    photos("a.jpg")
    assert "--attention DIR" in caption("a.jpg --attention-format pdf", status=2).err
