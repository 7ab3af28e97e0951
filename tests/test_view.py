"""The page and the picture."""

import collections
import itertools
import json
import random
import re
from xml.etree import ElementTree

import browser
import numpy as np
import onnx
import pytest
from onnx import helper, parser
from onnx_builder import OnnxModel
from support import ROOT, cli, convert, operator_counts
from tensors import floats, weights

DIGITS = ROOT / "examples/digits.onnx"
SVG = "{http://www.w3.org/2000/svg}"


def view(model, folder, *options, name="page.html"):
    cli("view", model, "-o", folder / name, *options)
    return folder / name


def shown(page):
    return json.loads(re.search(r'id="model">(.*?)</script>', page.read_text())[1])


def saved(folder, text):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "own": 1]> {text}')
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def summing_graph(folder, operands, names=None):
    """Node i sums the values operands[i]; value 0 is the input, and value i + 1 is node i's."""
    nodes = [
        helper.make_node("Sum", [f"v{each}" for each in inputs], [f"v{index + 1}"], names and names[index])
        for index, inputs in enumerate(operands)
    ]
    ends = [helper.make_tensor_value_info(f"v{index}", onnx.TensorProto.FLOAT, [2, 3]) for index in (0, len(nodes))]
    onnx.save(helper.make_model(helper.make_graph(nodes, "sums", ends[:1], ends[1:])), folder / "sums.onnx")
    return folder / "sums.onnx"


def edges(data, drawing):
    def name(box):
        return data["layers"][drawing["boxes"][box]["layer"]]["name"]

    return {(name(link["from"]), name(to)) for link in drawing["links"] for to in link["to"]}


BRANCHES = """g (float[2, 4] x, bool c) => (float[2, 4] y) {
    [rectify] r = Relu(x)
    [choose] chosen = If(c) <
        else_branch = e () => (float[2, 4] b) { [negate] b = Neg(r) },
        then_branch = t () => (float[2, 4] a) { [squash] a = Tanh(r) }>
    [one] p = Abs(chosen)
    [two] q = Exp(p)
    [three] y = Sqrt(q)
}"""

# ---- What is drawn


def test_the_files_own_nodes_are_drawn_though_the_graph_folds_them(tmp_path):
    path = saved(
        tmp_path,
        """g (float[2, 4] x) => (float[2, 4] y) {
            [same] s = Identity(x)
            [first] a = Relu(s)
            [again] b = Relu(x)
            [measure] shape = Shape(x)
            [unused] u = Neg(x)
            [sum] c = Add(a, b)
            [restore] y = Reshape(c, shape)
        }""",
    )
    data = shown(view(path, tmp_path))
    pairs = "x same, same first, x again, x measure, x unused, first sum, again sum, sum restore, measure restore"
    assert edges(data, data["drawings"][0]) == {tuple(pair.split()) for pair in f"{pairs}, restore y".split(", ")}


def test_a_cut_graph_with_fixed_shapes(tmp_path):
    path = OnnxModel("a = Relu(x); b = Neg(a); y = Exp(b)", x=floats("N", 3)).save(tmp_path)
    data = shown(view(path, tmp_path, "--outputs", "b", "--shape", "5,3"))
    assert [box["title"] for box in data["drawings"][0]["boxes"]] == ["x", "Relu", "Neg", "b"]
    assert {link["label"] for link in data["drawings"][0]["links"]} == {"5\u00d73"}
    data = shown(view(path, tmp_path, "--inputs", "a"))
    assert [box["title"] for box in data["drawings"][0]["boxes"]] == ["a", "Neg", "Exp", "y"]


@pytest.mark.parametrize("extension", ["tflite", "circle", "mlmodel", "mlpackage", "pb", "nfir"])
def test_every_format_gives_one_connected_graph_with_its_weights(tmp_path, extension):
    cli("convert", DIGITS, tmp_path / f"digits.{extension}", "--no-verify")
    data = shown(view(tmp_path / f"digits.{extension}", tmp_path))
    flat = data["drawings"][data["entries"][0]["flat"]]
    reached = {0}
    for link in sorted(flat["links"], key=lambda link: link["from"]):
        reached |= set(link["to"]) if link["from"] in reached else set()
    assert flat["boxes"][max(reached)]["title"] == "probabilities"
    largest = max(np.prod(tensor.dims) for tensor in onnx.load(DIGITS).graph.initializer)
    assert max(sum(wire.get("bins", [])) for wire in data["wires"]) == largest


def test_statistics_are_numpys(tmp_path):
    numbers = np.random.default_rng(1).normal(1000, 0.5, (8, 50)).astype("float32")
    numbers[0, :20] = 1000
    path = OnnxModel("y = MatMul(x, w)", x=floats(1, 8), w=numbers).save(tmp_path)
    wire = next(wire for wire in shown(view(path, tmp_path))["wires"] if wire["name"] == "w")
    facts, wide = dict(wire["facts"]), numbers.astype("float64")
    assert (facts["mean"], facts["deviation"]) == (f"{wide.mean():.4g}", f"{wide.std():.4g}")
    assert wire["bins"] == np.histogram(wide, len(wire["bins"]))[0].tolist()


@pytest.mark.parametrize("seed", range(6))
def test_links_go_down_and_nothing_overlaps(tmp_path, seed):
    choose = random.Random(seed)
    operands = [{max(0, index - int(choose.expovariate(0.15))) for _ in range(2)} for index in range(150)]
    names = [
        f"part{choose.randrange(2) if seed % 2 else index // 30}/step{index // 5}/n{index}" for index in range(150)
    ]
    data = shown(view(summing_graph(tmp_path, operands, names), tmp_path))
    expected = {(["v0", *names][each], names[index]) for index, inputs in enumerate(operands) for each in inputs}
    assert edges(data, data["drawings"][data["entries"][0]["flat"]]) == expected | {(names[-1], "v150")}
    assert len(data["drawings"]) > 2
    for drawing in data["drawings"]:
        boxes, rows = drawing["boxes"], collections.defaultdict(list)
        for box in boxes:
            rows[box["row"]].append((box["x"] - box["width"] / 2, box["x"] + box["width"] / 2))
        for link in drawing["links"]:
            first = boxes[link["from"]]["row"]
            assert min(boxes[to]["row"] for to in link["to"]) > first
            assert max(boxes[to]["row"] for to in link["to"]) == first + len(link["trunk"]) + 1
            for row, x in enumerate(link["trunk"], first + 1):
                rows[row].append((x, x))
        for spans in rows.values():
            assert all(left[1] < right[0] for left, right in itertools.pairwise(sorted(spans)))


def test_a_graph_of_long_edges_stays_small(tmp_path):
    count = 3000
    operands = [[index] for index in range(count)] + [[count + index, count - index] for index in range(count)]
    assert view(summing_graph(tmp_path, operands), tmp_path).stat().st_size < 1000 * len(operands)


def marks(data, overlay):
    index, drawing = [name for name, _ in data["overlays"]].index(overlay), data["drawings"][0]
    return {drawing["boxes"][box]["title"]: text for box, which, _, text in drawing["marks"] if which == index}


def test_overlays(tmp_path):
    nodes = "a = MatMul(x, w); b = {}(a); y = Neg(b)"
    operands = {"x": floats(3, 40), "w": weights(40, 50)}
    other = OnnxModel(nodes.format("Sigmoid"), **operands).save(tmp_path).rename(tmp_path / "other.onnx")
    path = OnnxModel(nodes.format("Tanh"), **operands).save(tmp_path)
    data = shown(view(path, tmp_path, "--against", other, "--color-by", "time"))
    assert (marks(data, "multiply-adds"), marks(data, "parameters")) == ({"MatMul": "6 k"}, {"MatMul": "2 k"})
    assert re.fullmatch(r"[\d.]+ (ms|\u00b5s)", next(iter(marks(data, "time").values())))
    errors = marks(data, "error")
    assert (errors["MatMul"], float(errors["Tanh"]) > 0.1) == ("0", True)
    assert (
        "did you mean 'time'" in cli("view", path, "-o", tmp_path / "x.html", "--color-by", "tiem", check=False).stderr
    )


def test_picture(tmp_path):
    target = convert(DIGITS, tmp_path / "digits.tflite")
    picture = ElementTree.parse(view(target, tmp_path, name="digits.svg"))
    titles = [text.text for text in picture.iter(f"{SVG}text") if text.get("class") == "title"]
    assert collections.Counter(titles[1:-1]) == operator_counts(target)
    branches = "".join(ElementTree.parse(view(saved(tmp_path, BRANCHES), tmp_path, name="if.svg")).getroot().itertext())
    assert re.search(r"If choose then.*Tanh.*If choose else.*Neg", branches, re.DOTALL)


def test_the_default_name_and_the_same_bytes_each_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert json.loads(cli("view", DIGITS, "--json").stdout) == {"path": "digits.onnx.html"}
    text = (tmp_path / "digits.onnx.html").read_text()
    assert text == view(DIGITS, tmp_path).read_text()
    assert not re.search(r"\b(src|href)=|url\(|@import", text)


# ---- In a browser


def test_search_select_and_open(tmp_path):
    seen = browser.use(
        view(saved(tmp_path, BRANCHES), tmp_path),
        """
        seen.closed = titles();
        click(box("If").querySelector(".handle"));
        seen.opened = titles();
        seen.captions = texts(".caption");
        seen.overlaps = overlaps();
        press("Enter");
        seen.closedAgain = titles();

        press("/");
        seen.focus = document.activeElement.id;
        enter("search", "input", "SQUASH");
        seen.marked = titles(".found");
        press("Enter");
        seen.found = [titles(".selected"), panel()];
        press("Escape");

        click(box("Abs"));
        press("ArrowDown");
        seen.below = titles(".selected");
        click(all("#panel button")[0]);
        seen.producer = titles(".selected");

        const width = () => box("Abs").getBoundingClientRect().width;
        const before = width();
        press("+");
        seen.zoom = width() / before;
        const ground = () => getComputedStyle(document.body).backgroundColor;
        seen.grounds = [ground(), press("t") || true, ground()];
        """,
    )
    assert sorted(seen["closed"]) == sorted(seen["closedAgain"]) == ["Abs", "Exp", "If", "Relu", "Sqrt", "c", "x", "y"]
    assert {"Tanh", "Neg"} < set(seen["opened"])
    assert (seen["captions"], seen["overlaps"]) == (["then", "else"], 0)
    assert (seen["focus"], seen["marked"], seen["found"][0]) == ("search", ["If"], ["Tanh"])
    assert "float32[2,4]" in seen["found"][1]
    assert (seen["below"], seen["producer"]) == (["Exp"], ["Abs"])
    assert seen["zoom"] == pytest.approx(1.25, abs=0.02)
    assert seen["grounds"][0] != seen["grounds"][2]


def test_ten_thousand_nodes_in_scopes(tmp_path):
    count = 10_000
    operands = [[index, index - 4] if index % 5 == 4 else [index] for index in range(count)]
    names = [f"/stage{index // 500}/block{index // 20}/n{index}" for index in range(count)]
    seen = browser.use(
        view(summing_graph(tmp_path, operands, names), tmp_path),
        """
        seen.start = titles();
        enter("search", "input", "n9876");
        press("Enter");
        seen.found = [titles(".open").sort(), panel(), overlaps()];
        document.getElementById("stage").focus();
        press("g");
        seen.flat = [titles(".selected"), all(".box").length, all(".open").length];
        """,
    )
    assert seen["start"][:3] == ["v0", "stage0", "stage1"]
    assert (seen["found"][0], seen["found"][2]) == (["block493", "stage19"], 0)
    assert "/stage19/block493/n9876" in seen["found"][1]
    assert seen["flat"][0] == ["Sum"]
    assert seen["flat"][1] < 100  # only what is in sight
    assert seen["flat"][2] == 0


def test_names_stay_text(tmp_path):
    markup = "</script><script>window.broken=1</script><img src=x onerror='window.broken=1'><!--\"&amp;]]>"
    node = helper.make_node("<b>Op</b>", [markup], ["y"], markup, domain="own", **{markup: markup})
    ends = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["<i>"]) for name in (markup, "y")]
    model = helper.make_model(helper.make_graph([node], "g", ends[:1], ends[1:]), doc_string=markup + "\x1b\0QQ")
    helper.set_model_props(model, {"__proto__": markup})
    path = tmp_path / "<u>&.onnx"
    path.write_bytes(model.SerializeToString().replace(b"<b>", b"<\xff\x01"))
    seen = browser.use(
        view(path, tmp_path),
        """
        seen.model = panel();
        click(all(".box.problem")[0]);
        seen.node = panel();
        seen.harm = [window.broken || 0, all("img, b, i, u").length, all("script").length, document.title];
        """,
    )
    assert seen["harm"] == [0, 0, 3, path.name]
    assert markup in seen["model"]
    assert seen["node"].count(markup) == 4
    picture = ElementTree.parse(view(path, tmp_path, name="picture.svg"))
    assert {part.tag.removeprefix(SVG) for part in picture.iter()} == {
        "svg",
        "title",
        "style",
        "g",
        "rect",
        "path",
        "text",
    }
    assert "own.<\ufffd\ufffdOp</b>" in picture.getroot().itertext()
