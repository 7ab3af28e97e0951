"""The command's grammar, what it prints, and how it ends."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_builder import OnnxModel
from support import NNFERRY, ROOT, cli, interface, is_writing, run_litert, run_onnxruntime
from tensors import floats, integers, weights
from tflite_builder import TfliteModel, op


def json_of(*args):
    return json.loads(cli(*args, "--json").stdout, parse_constant=pytest.fail)


def failure(status, *args):
    done = cli(*args, check=False)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert done.stderr.startswith("nnferry: ")
    return done.stderr


def saved(folder, array, name="x.npy"):
    np.save(folder / name, array)
    return folder / name


@pytest.fixture
def classifier(tmp_path):
    nodes = "logits = MatMul(x, w); y = Softmax(logits)"
    return OnnxModel(nodes, x=floats("N", 4), w=weights(4, 8)).save(tmp_path)


@pytest.fixture
def convolution(tmp_path):
    return OnnxModel("y = Conv(x, w)", x=floats(1, 3, 6, 7), w=weights(5, 3, 3, 3)).save(tmp_path)


FEATURES = np.float32([[0.5, -1, 2, 0.25]])

# ---- Grammar


def test_version():
    version = re.search(r'NF_VERSION "(.+)"', (ROOT / "include/nnferry.h").read_text())[1]
    assert cli("--version").stdout == f"nnferry {version}\n"


def verbs():
    return re.findall(r"^  ([a-z]+) ", cli("--help").stdout.split("Commands:")[1].split("Examples:")[0], re.MULTILINE)


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))


def test_help_manual_page_completions_and_docs_have_the_same_options():
    helps = [cli(verb, "--help").stdout for verb in verbs()]
    assert all("Examples:\n  nnferry " in text for text in helps)
    options = options_in("".join(helps)) | {"--help", "--version"}
    docs = "".join((ROOT / "docs" / page).read_text() for page in ("cli.md", "inspecting.md"))
    assert (
        options_in(docs) - {"--install"} <= options <= options_in("".join(map(Path.read_text, ROOT.glob("docs/*.md"))))
    )
    assert options_in(cli("manual").stdout.replace("\\-", "-").replace("\\fB", "")) == options
    assert options_in(cli("completion", "bash").stdout) == options
    assert options_in(cli("completion", "zsh").stdout) == options - {"--help", "--version"}
    assert options_in(cli("completion", "fish").stdout.replace("-l ", "--")) == options - {"--help", "--version"}


@pytest.mark.parametrize(
    ("line", "offered"),
    [("vi", "view"), ("diff a b --l", "--layers"), ("convert a b --to mlp", "mlpackage"), ("info m", "")],
)
def test_bash_completes(line, offered):
    call = f"COMP_WORDS=(nnferry {line}); COMP_CWORD={len(line.split())}; _nnferry; echo ${{COMPREPLY[*]}}"
    script = cli("completion", "bash").stdout + call
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.strip() == offered


def test_help_of_one_verb():
    text = cli("convert", "-h").stdout
    assert "--opset" in text
    assert "--threads" not in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "a command is needed"),
        ("dance m", "'dance' is not a command"),
        ("veiw m", "did you mean 'view'?"),
        ("run m --treads=2", "'--treads' is not an option; did you mean '--threads'?"),
        ("info m --json=yes", "--json takes no value"),
        ("diff a b --tolerance 0", "--tolerance needs a number above 0"),
        ("convert a b --picture cmyk", "--picture needs gray, rgb or bgr"),
        ("convert a b --shape 1,8..4", "--shape needs sizes"),
        ("convert a b c", "--to must name a format"),
        ("convert x/a.onnx y/a.pb out --to tflite", "would both become 'out/a.tflite'"),
        ("view m -o m.pdf", "must end with .html, .svg or .dot"),
        ("completion csh", "bash, zsh and fish"),
        ("convert m", "convert IN... OUT"),
        ("run", "run MODEL"),
        ("info m n", "'n' is one too many"),
        ("info m --frobnicate", "'--frobnicate' is not an option"),
        ("info m -x", "'-x' is not an option"),
        ("info m --threads 2", "--threads is not an option of info"),
        ("run m --threads", "--threads needs a value"),
        ("run m --threads 0", "--threads needs a whole number"),
        ("run m --repeat 2x", "--repeat needs a whole number"),
        ("run m --repeat 99999999999", "--repeat needs a whole number"),
        ("run m --shape x=1,two", "--shape needs sizes"),
        ("run m --shape x=1,", "--shape needs sizes"),
        ("run m --shape x=-2", "--shape needs sizes"),
        ("run m --shape x=1,1,1,1,1,1,1,1,1", "at most 8"),
        ("run m --outputs a,,b", "--outputs needs names"),
        ("run m --mean 1,2", "--mean needs one number, or three"),
        ("run m --mean 1,2,3,4", "--mean needs one number, or three"),
        ("run m --mean nan", "--mean needs one number, or three"),
        ("run m --std 1,0,1", "other than 0"),
        ("run m --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225", "by 255"),
        ("convert m n.tflite --mean 127", "add --picture"),
        ("convert m -o n.tflite", "for example: nnferry convert model.onnx model.tflite"),
        ("run m cat.jpg", "for example: nnferry run model.tflite --input"),
        ("run m -o out.npy", "must end with .npz or .png"),
        (". info", "put one first"),
        ("convert m n --io-layout chwn", "keep, nhwc or nchw"),
        ("convert m n --no-verify --input x.npy", "--no-verify"),
    ],
)
def test_wrong_usage(line, cause):
    assert cause in failure(2, *line.split())


def test_wrong_usage_that_the_library_finds(tmp_path, classifier):
    assert "pdf" in failure(2, "convert", classifier, tmp_path / "out.onnx", "--to", "pdf")
    assert "mmx" in failure(2, "run", classifier, "--isa", "mmx")
    assert os.listdir(tmp_path) == [classifier.name]


def test_help_and_version_are_words_too():
    assert cli("help", "convert").stdout == cli("convert", "--help").stdout
    assert cli("version").stdout == cli("--version").stdout


def test_the_last_of_two_models_is_not_taken_for_the_output(tmp_path, classifier):
    other = tmp_path / "other.onnx"
    other.write_bytes(classifier.read_bytes())
    assert "name a folder" in failure(2, "convert", classifier, other, "--to", "tflite")
    assert other.read_bytes() == classifier.read_bytes()


@pytest.mark.parametrize("writing", [["run", "-o"], ["dump", "-o"], ["dump", "--weights"]])
def test_only_a_model_is_written_over_a_model(tmp_path, classifier, writing):
    path = classifier.rename(tmp_path / "blob")
    assert "the model's own file" in failure(2, writing[0], path, writing[1], path)


def test_a_final_slash_makes_a_folder(tmp_path, classifier):
    cli("convert", classifier, f"{tmp_path}/new/", "--to", "tflite")
    assert os.listdir(tmp_path / "new") == [classifier.with_suffix(".tflite").name]


def test_options_go_anywhere_and_two_dashes_end_them(tmp_path, classifier, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classifier.rename("--odd")
    assert json.loads(cli("--json", "info", "--", "--odd").stdout)["format"] == "onnx"


@pytest.mark.parametrize("verb", ["run", "info", "bench"])
def test_missing_model(tmp_path, verb):
    assert "absent.onnx" in failure(1, verb, tmp_path / "absent.onnx")


def test_results_that_cannot_be_printed(classifier):
    with classifier.open() as read_only:
        done = subprocess.run([NNFERRY, "info", classifier], stdout=read_only, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "cannot write the results" in done.stderr


# ---- info


def test_info(classifier):
    info = json_of("info", classifier)
    assert info["format"] == "onnx"
    assert info["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["N", 4]}]
    assert info["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["N", 8]}]
    assert info["operators"] == {"MatMul": 1, "Softmax": 1}
    text = cli("info", classifier).stdout
    assert text.startswith("Model:\n  format            onnx\n  opset             17\n")
    assert text.endswith("Inputs:\n  x: float32[N,4]\nOutputs:\n  y: float32[N,8]\nOperators:\n  1 MatMul, 1 Softmax\n")


@pytest.mark.parametrize("shape", ["x=5,4", "5,4", "x=5,-1"])
def test_shape(classifier, shape):
    assert json_of("info", classifier, "--shape", shape)["outputs"][0]["shape"] == [5, 8]


def test_cutting(classifier):
    assert [port["name"] for port in json_of("info", classifier, "--outputs", "y,logits")["outputs"]] == ["y", "logits"]
    assert [port["name"] for port in json_of("info", classifier, "--inputs", "logits")["inputs"]] == ["logits"]


# ---- Awkward names


def with_names(folder, input_name, output_name):
    """The names are bytes, which protobuf would refuse to store unless they were UTF-8."""
    stand_ins = {"i" * len(input_name): input_name, "o" * len(output_name): output_name}
    source, result = stand_ins
    path = OnnxModel(f"{result} = Neg({source})", outputs=result, **{source: floats("N")}).save(folder)
    contents = path.read_bytes()
    for stand_in, name in stand_ins.items():
        contents = contents.replace(stand_in.encode(), name)
    path.write_bytes(contents)
    return path


def test_names_and_paths_with_equals_signs(tmp_path):
    model = with_names(tmp_path, b"a=b/c:0", "résultat/0".encode())
    array = saved(tmp_path, np.float32([1, 2]), "n=2.npy")
    for data in (array, f"a=b/c:0={array}"):
        cli("run", model, "--shape", "a=b/c:0=2", "--input", data, "--output", tmp_path / "out.npz")
        assert np.load(tmp_path / "out.npz")["résultat/0"].tolist() == [-1, -2]


HOSTILE_NAME = b"\x1b[2J\n\x7f" + '\u009b\u202eé"'.encode() + b"\xff\xc0\x80\xed\xa0\x80\xe2\x82"


def test_text_from_a_model_stays_text(tmp_path):
    model = with_names(tmp_path, b"input", HOSTILE_NAME)
    for verb in ("info", "run"):
        assert r'\x1b[2J\x0a\x7f\u009b\u202eé"\xff\xc0\x80\xed\xa0\x80\xe2\x82: float32' in cli(verb, model).stdout
        text = subprocess.run([NNFERRY, verb, model, "--json"], capture_output=True, check=True).stdout.decode()
        assert text.replace("\n", "").isprintable()
        assert json.loads(text)["outputs"][0]["name"] == '\x1b[2J\n\x7f\u009b\u202eé"' + "\ufffd" * 8


def test_text_in_an_error_stays_text(tmp_path):
    message = failure(1, "info", with_names(tmp_path, HOSTILE_NAME, b"output"), "--shape", "other=1")
    assert r"\x1b[2J" in message
    assert message.replace("\n", "").isprintable()


# ---- run


def test_run_says_that_it_seeds_and_is_repeatable(classifier):
    done = cli("run", classifier)
    assert done.stdout.startswith("No --input for 'x': using seeded values\n")
    assert done.stdout == cli("run", classifier).stdout
    assert done.stderr == ""


def test_top_classes(tmp_path, classifier):
    scores = run_onnxruntime(classifier, {"x": FEATURES})["y"][0]
    best = np.argsort(-scores)[:5].tolist()
    command = ["run", classifier, "--input", saved(tmp_path, FEATURES)]
    assert cli(*command).stdout.splitlines()[1:] == [f"  {scores[number]:9.4f}  class {number}" for number in best]

    labels = tmp_path / "labels.txt"
    labels.write_bytes(b"".join(b"kind %d \r\n" % number for number in range(8)) + b" \r\n")
    assert f"kind {best[0]} (class {best[0]})" in cli(*command, "--labels", labels).stdout.splitlines()[1]
    top = json_of(*command, "--labels", labels)["outputs"][0]["top"]
    assert [(entry["class"], entry["label"]) for entry in top] == [(number, f"kind {number}") for number in best]
    assert [entry["score"] for entry in top] == pytest.approx(scores[best], rel=1e-5)


def test_scores_are_dequantised_and_ties_keep_their_order(tmp_path):
    codes = integers(1, 4, dtype="int8").quantised(0.5, -10)
    model = TfliteModel(op("y = DEQUANTIZE x"), x=codes).save(tmp_path)
    output = json_of("run", model, "--outputs", "x", "--input", saved(tmp_path, np.int8([[0, 30, -20, 30]])))
    top = output["outputs"][0]["top"]
    assert [(entry["class"], entry["score"]) for entry in top] == [(1, 20), (3, 20), (0, 5), (2, -5)]


@pytest.mark.parametrize(
    ("text", "cause"), [("a\nb\n", "2 labels, but the model has 8 classes"), ("\n", "no labels"), (None, "cannot open")]
)
def test_bad_labels(tmp_path, classifier, text, cause):
    labels, results = tmp_path / "labels.txt", tmp_path / "out.npz"
    if text:
        labels.write_text(text)
    assert cause in failure(1, "run", classifier, "--labels", labels, "--output", results)
    assert not results.exists()


def test_summary(tmp_path):
    model = OnnxModel("y = Identity(x)", x=floats("N", 4)).save(tmp_path)
    path = saved(tmp_path, np.float32([[1, 2, np.nan, 6], [-np.inf, -3, 5, 7]]))
    assert cli("run", model, "--input", path).stdout == "y: float32[2,4], from -3 to 7, mean 3, 2 not finite\n"
    output = json_of("run", model, "--input", path)["outputs"][0]
    assert [output[key] for key in ("min", "max", "mean", "not_finite", "top")] == [-3, 7, 3, 2, []]

    output = json_of("run", model, "--input", saved(tmp_path, np.full((1, 4), np.nan, "float32")))["outputs"][0]
    assert [output[key] for key in ("min", "max", "mean", "not_finite", "top")] == [None, None, None, 4, []]


@pytest.mark.parametrize("options", [["--threads", 2], ["--isa", "portable"], ["--repeat", 3]])
def test_engine_options_keep_the_result(tmp_path, classifier, options):
    cli("run", classifier, "--input", saved(tmp_path, FEATURES), "--output", tmp_path / "out.npz", *options)
    expected = run_onnxruntime(classifier, {"x": FEATURES})["y"]
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], expected, rtol=1e-5)


# ---- bench


def test_bench_profile(classifier):
    steps = json_of("bench", classifier, "--repeat", 3, "--profile", "--shape", "x=2,4")["steps"]
    assert all(step["runs"] == 1 and step["ms"] > 0 and step["kernel"] for step in steps)
    assert steps[-1]["result"].startswith("float32[2,")
    lines = cli("bench", classifier, "--repeat", 3, "--profile").stdout.splitlines()
    shares = [float(share) for line in lines for share in re.findall(r"([\d.]+)%", line)]
    assert sum(shares) == pytest.approx(100, abs=0.5)


def test_bench(classifier):
    timing = json_of("bench", classifier, "--repeat", 7, "--isa", "portable", "--shape", "x=2,4")
    assert (timing["calls"], timing["isa"], timing["inputs"][0]["shape"]) == (7, "portable", [2, 4])
    assert 0 < timing["min_ms"] <= timing["median_ms"]
    assert timing["first_result_ms"] > 0
    assert re.search(r"first result: [\d.]+ ms\nWarm call: min [\d.]+ ms, median", cli("bench", classifier).stdout)


# ---- convert


def test_convert_prints_a_few_lines(tmp_path, classifier):
    target = tmp_path / "out.tflite"
    done = cli("convert", classifier, target)
    wrote, verdict = done.stdout.splitlines()
    assert wrote.startswith(f"Wrote {target} (tflite, ")
    assert re.fullmatch(r"Verified in \d+ runs?: largest error \S+ of an output's peak", verdict)
    assert done.stderr == ""
    inputs = {"x": FEATURES}
    np.testing.assert_allclose(run_litert(target, inputs)["y"], run_onnxruntime(classifier, inputs)["y"], rtol=1e-5)


def test_convert_json(tmp_path, classifier):
    target = tmp_path / "out.bin"
    report = json_of("convert", classifier, target, "--to", "onnx", "--opset", 19, "--input", saved(tmp_path, FEATURES))
    assert (report["verified"], report["reason"], report["renamed"]) == (True, None, {})
    assert (report["format"], report["bytes"]) == ("onnx", target.stat().st_size)
    assert onnx.load(target, "protobuf").opset_import[0].version == 19


def test_no_verify_is_not_verified(tmp_path, classifier):
    command = ["convert", classifier, tmp_path / "out.tflite", "--no-verify"]
    report = json_of(*command)
    assert report["verified"] is False
    assert f"Not verified: {report['reason']}\n" in cli(*command).stdout


def test_changes_are_printed(tmp_path, convolution):
    target = tmp_path / "out.tflite"
    lines = cli("convert", convolution, target, "--io-layout", "nhwc").stdout.splitlines()
    assert [side[0].shape for side in interface(target)] == [[1, 6, 7, 3], [1, 4, 5, 5]]
    assert [re.search("'(.)'", line)[1] for line in lines if line.startswith("Changed: ")] == ["x", "y"]


def test_approximations_are_printed(tmp_path):
    model = OnnxModel("y = Erf(x)", x=floats(2, 9)).save(tmp_path)
    assert re.search("^Approximated: .*erf", cli("convert", model, tmp_path / "out.tflite").stdout, re.I | re.M)


# ---- Long work


@contextlib.contextmanager
def paused_conversion(folder, stderr):
    """A conversion with much verifying to do, stopped once it has begun to write."""
    layers = "; ".join(f"t{layer + 1} = MatMul(t{layer}, w)" for layer in range(24))
    w = weights(512, 512, low=-0.076, high=0.076)  # keeps the values' size from layer to layer
    model = OnnxModel(layers, outputs="t24", t0=floats(1024, 512), w=w).save(folder)
    command = [NNFERRY, "convert", model, folder / "out.tflite"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr) as process:
        while not is_writing(process) and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)


LONGER_THAN_A_MOMENT = 0.6


def test_progress_on_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    with paused_conversion(tmp_path, terminal) as process:
        time.sleep(LONGER_THAN_A_MOMENT)
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0
    assert re.fullmatch(rb"(\r\x1b\[K *\d+% [ -~]+)+\r\x1b\[K\$", shown)


def test_no_progress_elsewhere(tmp_path, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "stderr"
    with log.open("w") as stderr, paused_conversion(tmp_path, stderr) as process:
        time.sleep(LONGER_THAN_A_MOMENT)
    assert process.returncode == 0
    assert log.read_text() == ""
