"""Text rendering."""

import pytest

from edgeheads.imaging.text import render_text


@pytest.mark.parametrize("characters", ["入口", "ドア", "입구", "Εσ", "पव", "ทง", "ốề", "مد", "Вх"])
def test_characters_of_any_script_have_distinct_glyphs(characters):
    masks = [render_text(character) for character in [*characters, "?"]]
    assert all(mask.any() for mask in masks)
    assert len({mask.tobytes() for mask in masks}) == 3
