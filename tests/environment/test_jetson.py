"""Jetson detection."""

import platform

from edgeheads.environment import jetson
from edgeheads.environment.jetson import Jetson


def test_jetson_is_detected_with_or_without_its_system_files(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "release", lambda: "5.15.148-tegra")
    monkeypatch.setattr(jetson, "_MODEL_FILE", tmp_path / "model")
    monkeypatch.setattr(jetson, "_RELEASE_FILE", tmp_path / "release")
    assert jetson.find_jetson() == Jetson()
    (tmp_path / "model").write_text("NVIDIA Jetson Orin Nano\0")
    (tmp_path / "release").write_text("# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64\n")
    assert jetson.find_jetson() == Jetson("NVIDIA Jetson Orin Nano", (36, 4))
    monkeypatch.setattr(platform, "release", lambda: "6.8.0-generic")
    assert jetson.find_jetson() is None
