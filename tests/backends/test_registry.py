"""Backend selection, options, availability and closing."""

import logging

import numpy as np
import pytest

from edgeheads import Detector, InputError, UnavailableError
from edgeheads.backends import registry
from edgeheads.backends.base import BackendOptions
from edgeheads.backends.ort_cpu import CpuBackend
from edgeheads.backends.registry import open_backend

AUTO_ORDER = ["tensorrt", "cuda", "triton", "cpu"]


def install_fake_backends(monkeypatch, working_name, error_type=UnavailableError):
    """Make every backend but `working_name` raise. Return the list in which attempts are recorded."""
    attempts = []

    def import_backend_class(name):
        attempts.append(name)
        if name != working_name:
            raise error_type(f"no {name}")
        return type("FakeBackend", (CpuBackend,), {"name": name})

    monkeypatch.setattr(registry, "import_backend_class", import_backend_class)
    monkeypatch.setattr(registry, "has_gpu", lambda: True)
    return attempts


@pytest.mark.parametrize(("working_name", "attempt_count"), [("cuda", 2), ("triton", 3), ("cpu", 4)])
def test_auto_selects_and_logs_first_working_backend(monkeypatch, caplog, working_name, attempt_count):
    attempts = install_fake_backends(monkeypatch, working_name)
    with caplog.at_level(logging.INFO, "edgeheads"):
        assert Detector().backend == working_name
    assert attempts == AUTO_ORDER[:attempt_count]
    assert f"using the {working_name} backend" in caplog.text and "no tensorrt" in caplog.text
    assert (caplog.records[-1].levelname == "WARNING") == (working_name == "cpu")
    with pytest.raises(UnavailableError, match="no tensorrt"):
        Detector(backend="tensorrt")


def test_auto_propagates_programming_errors(monkeypatch):
    install_fake_backends(monkeypatch, "cpu", AttributeError)
    with pytest.raises(AttributeError, match="no tensorrt"):
        open_backend()


@pytest.mark.parametrize("name", registry.BACKENDS)
def test_registered_class_has_its_registered_name(name):
    assert registry.import_backend_class(name).name == name


@pytest.mark.parametrize(("name", "value"), [("precision", "int4"), ("max_batch_size", 0)])
def test_invalid_option_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name} must be .*, not {value!r}"):
        BackendOptions(**{name: value})


def test_closed_backend_rejects_calls():
    backend, pixels = open_backend("nano", "cpu", BackendOptions(max_batch_size=2)), np.zeros((2, 32, 32, 3), np.uint8)
    assert len(backend(pixels)) == backend.max_batch_size == 2
    backend.close()
    backend.close()
    with pytest.raises(UnavailableError, match="cpu backend is closed"):
        backend(pixels)
