"""Collects the fuzzer's seeds: the small files that the tests make. Usage: seeds.py FOLDER [TEST_FILE...]

Each test is stopped at its first use of the command, by when it has saved its model.
"""

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS))
pytest.register_assert_rewrite("support")

import support  # noqa: E402 (it is found only now)

# Not test_onnx_backend.py, whose files are not ours.
MODULES = """
    bad_files circle containers coreml_layers coreml_models coreml_pipelines data known_traps mil_operators
    mil_packages onnx_contrib onnx_forms onnx_functions onnx_layers onnx_ml onnx_operators onnx_structure onnx_to_onnx
    passes tensorflow_graphs tensorflow_operators tensorflow_saved_models tflite_builtins tflite_encodings
    tflite_files tflite_operators training unusual_models
"""
MAX_SIZE = 16384
TARGETS = {".onnx": "onnx", ".tflite": "tflite", ".circle": "circle", ".mlmodel": "mlmodel", ".pb": "tensorflow"}
TARGETS |= {".nfir": "ir-text", ".npy": "npy", ".npz": "npy", ".bin": "blob"}
# One model in so many is also converted to each of these formats, for the target that parses it.
SAMPLING = 12
OTHER_FORMS = {
    "onnx": {"onnx-text": "protobuf-text", "onnx-json": "json", "nfir": "ir-text"},
    "tflite": {"tflite-json": "json", "nfir": "ir-text", "circle": "circle"},
    "tensorflow": {"graphdef-text": "protobuf-text", "graphdef-json": "json"},
}
PARSERS = {"onnx": "protobuf", "mlmodel": "protobuf", "tensorflow": "protobuf", "tflite": "flatbuffers"}


def side_files(folder):
    """In the form that split_files() of targets.c reads."""
    paths = sorted(path for name in ("weights", "variables", "assets") for path in folder.glob(f"{name}/*"))
    return b"".join(f"\n--file {path.relative_to(folder)}\n".encode() + path.read_bytes() for path in paths)


class Collector:
    def __init__(self, folder):
        self.folder = folder
        self.seen = set()

    def keep(self, target, content):
        """Returns whether it is a new seed."""
        path = self.folder / target / hashlib.sha1(content).hexdigest()
        if path in self.seen or len(content) > MAX_SIZE:
            return False
        self.seen.add(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return True

    def keep_other_forms(self, target, path):
        if target in PARSERS:
            self.keep(PARSERS[target], path.read_bytes())
        converted = self.folder / "converted"
        for form, parser in OTHER_FORMS.get(target, {}).items():
            command = [support.NNFERRY, "convert", path, converted, "--to", form, "--no-verify"]
            if subprocess.run(command, capture_output=True).returncode == 0:
                self.keep(parser, converted.read_bytes())
                converted.unlink()

    def collect(self, path):
        target = "mlprogram" if path.parent.name == "com.apple.CoreML" else TARGETS[path.suffix]
        content, others = path.read_bytes(), side_files(path.parent)
        if path.name == "saved_model.pb" and others:
            self.keep("checkpoint", variable_names(path.parent) + others)
        if target in ("tflite", "circle"):
            for options in custom_options(path):
                self.keep("flexbuffers", options)
        if self.keep(target, content + others) and hashlib.sha1(content).digest()[0] % SAMPLING == 0:
            self.keep_other_forms(target, path)

    @pytest.fixture(autouse=True)
    def collect_after(self, tmp_path):
        yield
        for path in tmp_path.rglob("*"):
            if path.suffix in TARGETS and path.is_file() and path.stat().st_size <= MAX_SIZE:
                self.collect(path)


def variable_names(folder):
    import tensorflow as tf

    try:
        return "\n".join(name for name, _ in tf.train.list_variables(str(folder / "variables/variables"))).encode()
    except Exception:  # some tests damage their files
        return b""


def custom_options(path):
    try:
        graphs = support.read_tflite(path).subgraphs
        return [bytes(node.customOptions) for node in graphs[0].operators if node.customOptions is not None]
    except Exception:  # some tests damage their files
        return []


if __name__ == "__main__":
    support.cli = lambda *arguments, **options: pytest.skip()
    modules = sys.argv[2:] or [str(TESTS / f"test_{name}.py") for name in MODULES.split()]
    pytest.main(["-q", "--tb=no", "-p", "no:cacheprovider", *modules], plugins=[Collector(Path(sys.argv[1]))])
