"""The bundled photo. README.md in this directory gives its credit."""

from pathlib import Path

PORTRAIT = Path(__file__).with_name("astronaut.jpg")
