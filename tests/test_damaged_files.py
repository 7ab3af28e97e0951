"""A file with a few wrong bytes is refused or run, and never brings the command down."""

import random

import coreml_cases
import coreml_layer_cases
import onnx_cases
import pytest
import tflite_cases
from support import cli

MODELS = {"onnx": list(onnx_cases.CASES.values()), "tflite": list(tflite_cases.CASES.values())}
MODELS["mlmodel"] = [*coreml_cases.CASES.values(), *coreml_layer_cases.CASES.values()]
REFUSED, MISMATCH = 1, 3


def damaged(content, seed):
    chance = random.Random(seed)
    content = bytearray(content)
    if chance.random() < 0.1:
        start = chance.randrange(len(content))
        del content[start : start + chance.choice([1, 4, len(content)])]
        return content
    # Sizes, indices, offsets and choices are small numbers, unlike most bytes of a weight.
    places = [place for place, byte in enumerate(content) if 0 < byte < 32 or chance.random() < 0.05]
    for place in chance.sample(places, chance.choice([1, 1, 2, 3])):
        old = content[place]
        content[place] = chance.choice([0, 1, old + 1, old - 1, old ^ 1 << chance.randrange(8), 127, 255]) % 256
    return content


@pytest.mark.parametrize("seed", range(100))
@pytest.mark.parametrize("suffix", MODELS)
def test_damage_ends_in_a_result_or_a_message(suffix, seed, tmp_path):
    path = random.Random(seed).choice(MODELS[suffix]).save(tmp_path)
    path.write_bytes(damaged(path.read_bytes(), seed))
    conversions = [["convert", path, tmp_path / f"converted.{target}"] for target in MODELS]
    for command in [["info", path], ["run", path], *conversions]:
        done = cli(*command, check=False)
        assert done.returncode in (0, REFUSED, MISMATCH), done.stderr
        assert done.returncode == 0 or done.stderr.startswith("nnferry: "), done.stderr
        assert "Sanitizer" not in done.stderr
        assert "runtime error" not in done.stderr
