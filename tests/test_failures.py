"""Memory or the disk runs out, a pipe closes, or a signal comes: nothing is lost, and nothing is left behind."""

import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from onnx_builder import OnnxModel
from PIL import Image
from support import NNFERRY, ROOT, cli, is_writing
from tensors import floats, weights

MODEL = OnnxModel(
    "c = Conv(x, w); p = GlobalAveragePool(c); y = Flatten(p)", x=floats(1, 3, 9, 9), w=weights(4, 3, 5, 5)
)
FORMS = ["onnx", "tflite", "circle", "mlmodel", "mlpackage", "pb", "savedmodel", "pbtxt", "json", "nfir"]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    source = MODEL.save(folder)
    (folder / "labels.txt").write_text("a\nb\nc\nd\n")
    for form in FORMS[1:]:
        cli("convert", source, folder / f"source.{form}", "--labels", folder / "labels.txt")
    pixels = np.random.default_rng(0).integers(0, 256, (9, 9, 3), dtype="uint8")
    for suffix in ("png", "jpg"):
        Image.fromarray(pixels).save(folder / f"x.{suffix}")
    np.savez_compressed(folder / "x.npz", **MODEL.input_sets()[0])
    return folder


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(
        ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/c/faults.c", "-o", library, "-ldl"], check=True
    )
    return library


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


class Trial:
    """A command line that runs in a folder with an old version of its output. @ stands for the sources' folder."""

    def __init__(self, line, sources, faults, folder):
        self.command = [NNFERRY, *(word.replace("@", f"{sources}/") for word in line.split())]
        self.faults, self.folder = faults, folder / "work"
        self.folder.mkdir()
        self.old = {}
        self.clean = self.run(COUNTS=1)
        assert self.clean.returncode == 0, self.clean.stderr
        self.new = self.left
        self.old = {path: content and b"old" for path, content in self.new.items()}

    def run(self, file_size=resource.RLIM_INFINITY, **variables):
        if contents(self.folder) != self.old:
            shutil.rmtree(self.folder)
            self.folder.mkdir()
            for path, content in sorted(self.old.items()):
                (self.folder / path).write_bytes(content) if content else (self.folder / path).mkdir()
        environment = {"LD_PRELOAD": self.faults} | {name: str(value) for name, value in variables.items()}
        limit = [] if file_size == resource.RLIM_INFINITY else ["prlimit", f"--fsize={file_size}"]
        done = subprocess.run([*limit, *self.command], cwd=self.folder, env=environment, capture_output=True, text=True)
        self.left = contents(self.folder)
        return done

    def changes(self, system):
        """The number of each change to a folder that the command makes."""
        return range(1, int(self.run(COUNTS=1, **system).stderr.split()[1]) + 1)


@pytest.fixture
def trial(line, sources, faults, tmp_path):
    return Trial(line, sources, faults, tmp_path)


WRITING = [
    *(f"convert @source.onnx out.{form} --labels @labels.txt" for form in FORMS),
    "convert @source.tflite out.h",
    "run @source.onnx --input @x.npz -o out.npz",
    "run @source.onnx --input @x.png --intermediates -o out.png",
    "run @source.onnx --input @x.jpg --vectors out.h",
    "dump @source.tflite -o out.txt",
    "dump @source.onnx --weights out.npz",
    "view @source.onnx -o out.svg",
]
READING = [
    *(f"run @source.{form}" for form in FORMS),
    "convert @source.onnx out.tflite --quantize int8 --calibration @x.npz --target edgetpu --json",
    "convert @source.tflite out.tflite",
    "run @source.tflite --json",
    "info @source.mlpackage --json",
    "check @source.savedmodel --json",
    "diff @source.onnx @source.tflite",
    "dump @source.mlmodel --json",
    "view @source.onnx -o out.html",
]


@pytest.mark.parametrize("line", WRITING + READING)
def test_each_allocation_may_fail(trial):
    wrong = []
    for number in range(1, int(trial.clean.stderr.split()[0]) + 1):
        done = trial.run(FAILED_ALLOCATION=number)
        if done.returncode == 0:
            is_right = (done.stdout, trial.left) == (trial.clean.stdout, trial.new)
        else:  # it may be only the report that failed
            is_right = done.returncode == 1 and "memory" in done.stderr.lower() and trial.left in (trial.old, trial.new)
        if not is_right:
            wrong.append((number, done.returncode, done.stderr))
    assert not wrong


@pytest.mark.parametrize("system", [{}, {"NO_TMPFILE": 1}], ids=["usual", "without O_TMPFILE"])
@pytest.mark.parametrize("line", WRITING)
class TestWriting:
    def test_the_disk_fills_up(self, trial, system):
        largest = max(len(content or b"") for content in trial.new.values())
        for room in (0, largest // 2, largest - 1):
            done = trial.run(file_size=room, **system)
            assert (done.returncode, trial.left) == (1, trial.old)
            assert "cannot write 'out." in done.stderr
        assert (trial.run(file_size=largest, **system).returncode, trial.left) == (0, trial.new)

    def test_each_change_to_the_folder_may_fail(self, trial, system):
        for number in trial.changes(system):
            done = trial.run(FAILED_CHANGE=number, **system)
            assert (done.returncode, trial.left) in [(0, trial.new), (1, trial.old)], number

    def test_a_signal_may_follow_each_change_to_the_folder(self, trial, system):
        for number in trial.changes(system):
            done = trial.run(SIGNALLED_CHANGE=number, **system)
            assert done.returncode in (0, -signal.SIGTERM)
            assert trial.left == trial.new or (done.returncode and trial.left == trial.old), number


# ---- Signals during long work

ENDLESS = OnnxModel(
    "y = Loop(, t, x)<body = step (int64 i, bool go, float[512,512] h) => (bool again, float[512,512] next)"
    "{again = Equal(i, i) p = MatMul(h, h) next = Tanh(p)}>",
    x=floats(512, 512),
    t=True,
)


def started(*arguments, **options):
    return subprocess.Popen([NNFERRY, *arguments], **options)


@pytest.fixture
def endless(tmp_path):
    path = tmp_path / "endless.onnx"
    path.write_bytes(ENDLESS.proto().SerializeToString())
    return path


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("form", ["tflite", "mlpackage", "savedmodel"])
def test_a_signal_ends_a_conversion(form, number, sources, endless, tmp_path):
    target = tmp_path / f"out.{form}"
    cli("convert", sources / "source.onnx", target)
    old = contents(tmp_path)
    with started("convert", endless, target) as process:
        while not is_writing(process) and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(number)
    assert (process.returncode, contents(tmp_path)) == (-number, old)


@pytest.mark.parametrize("verb", ["run", "bench"])
def test_an_interrupt_ends_a_loop(verb, endless):
    with started(verb, endless) as process:
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT


def test_an_interrupt_keeps_the_finished_models_of_many(sources, endless, tmp_path):
    line = ["convert", sources / "source.onnx", endless, tmp_path / "out", "--to", "mlpackage"]
    with started(*line, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"Wrote")
        process.send_signal(signal.SIGINT)
    assert (process.returncode, os.listdir(tmp_path / "out")) == (-signal.SIGINT, ["source.mlpackage"])


# ---- Nobody reads what is printed


def into_closed_pipe(*arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([NNFERRY, *arguments], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    return done


@pytest.mark.parametrize("verb", ["info", "dump", "check", "run"])
def test_a_closed_pipe_ends_the_printing_quietly(verb, sources):
    done = into_closed_pipe(verb, sources / "source.onnx")
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, "")


def test_a_closed_pipe_does_not_stop_many_conversions(sources, tmp_path):
    copies = [shutil.copy(sources / "source.onnx", tmp_path / f"{number}.onnx") for number in range(20)]
    done = into_closed_pipe("convert", *copies, tmp_path / "out", "--to", "tflite")
    assert (done.returncode, len(os.listdir(tmp_path / "out"))) == (1, 20)
    assert "cannot write the results" in done.stderr


def test_a_closed_pipe_does_not_stop_training(sources, tmp_path):
    np.savez(tmp_path / "data.npz", x=floats(6, 3, 9, 9).draw("x"), y_true=floats(6, 4).draw("y"))
    line = ["train", sources / "source.onnx", "--data", tmp_path / "data.npz", "--loss", "mse", "--epochs", "3", "-o"]
    cli(*line, tmp_path / "heard.onnx")
    into_closed_pipe(*line, tmp_path / "unheard.onnx")
    assert (tmp_path / "unheard.onnx").read_bytes() == (tmp_path / "heard.onnx").read_bytes()
