"""The embedded engine among other engines and other programs."""

import subprocess
import sys
import types

import msgspec
import psutil
import pytest

from bakeoff import catalog
from bakeoff.measure import conditions
from bakeoff.servers import engine, weights


@pytest.fixture
def model(starter):
    return catalog.model("smollm2_135m")


def test_converted_weights_keep_their_fingerprint(model):
    assert weights.fingerprint(model).startswith("7b2167d2ff368f5c")


def test_a_second_engine_fits_only_in_ample_memory_and_on_the_cpu(model, monkeypatch, capsys):
    nvml = {"nvmlInit": dict, "nvmlDeviceGetHandleByIndex": int}
    card = types.SimpleNamespace(**nvml, nvmlDeviceGetName=lambda _: "NVIDIA T4")
    monkeypatch.setitem(sys.modules, "pynvml", card)
    monkeypatch.setattr(engine, "gpus", list)
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    engine._mention_unused_card.cache_clear()
    other = msgspec.structs.replace(model, name="other")

    def fits(gigabytes):
        memory = types.SimpleNamespace(available=gigabytes * 2**30)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
        return engine.fits_beside_others(other)

    with engine.running(model) as (_, pid):
        assert "cannot use the NVIDIA T4; install a CUDA" in capsys.readouterr().err
        assert "GOMP_SPINCOUNT" in psutil.Process(pid).environ()
        assert conditions.Monitor(model).read().memory_mb > 100
        assert fits(16) and not fits(1)
        monkeypatch.setattr(engine, "gpus", lambda: [engine.Gpu(0, "Card", "nvidia", 80)])
        assert not fits(16)
    assert fits(1) and not engine.open_now()


def test_a_head_is_watched_without_the_engine(starter):
    code = (
        "import sys; from bakeoff import catalog; from bakeoff.measure import conditions, power; "
        "m = catalog.model('minilm'); conditions.Monitor(m).read(); power.meter(m); "
        "assert 'xllamacpp' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("others_s", "busy"), [(0, False), (1000, True)])
def test_other_load_is_judged_only_over_a_whole_window(starter, monkeypatch, others_s, busy):
    now, used = [0.0], types.SimpleNamespace(user=0, system=0)
    monkeypatch.setattr(conditions, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(psutil, "cpu_times", lambda: used)
    monitor = conditions.Monitor(catalog.model("tfidf"))
    now[0], used.user = conditions.WINDOW_S * 0.9, others_s
    assert monitor.read().busy is None
    now[0] = conditions.WINDOW_S
    assert monitor.read().busy is busy and monitor.read().memory_mb is None
