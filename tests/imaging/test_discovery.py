"""Expansion of files, directories and globs."""

from pathlib import Path

from edgeheads.imaging.discovery import find_images


def test_files_directories_and_globs_list_each_image_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/2.PNG", "a/1.jpg", "a/._1.jpg", "a/notes.txt", "a/b/3.jpg", "[x]/5.jpg", "raw", "e/t"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("a/b/up").symlink_to("..")
    errors = []
    paths = find_images(["a", "./a/1.jpg", "a/*.*", "[x]", "raw", "e", "*.gif"], errors.append)
    assert list(map(str, paths)) == ["a/1.jpg", "a/2.PNG", "a/b/3.jpg", "[x]/5.jpg", "raw"]
    assert errors == ["e: contains no images", "*.gif: no such file or directory"]
