"""The rewrites, text in and text out. The operator tests check their numbers; these check that they happen."""

import re

import pytest
from onnx_cases import CASES
from support import cli, convert

FILTER = "float32[2,2,1,1][1,2,3,4]"
IMAGE = "%x: float32[1,2,3,5]"

# Each case: the inputs, the body, and the operators that are left.
REWRITES = {
    "batch normalisation folds into its convolution": (
        IMAGE,
        f"%c = CONV(%x, {FILTER}) %s = MUL(%c, float32[2,1,1][2,3]) %y = ADD(%s, float32[2,1,1][4,5])",
        "CONV",
    ),
    "a factor that varies over the image does not": (
        IMAGE,
        f"%c = CONV(%x, {FILTER}) %y = MUL(%c, float32[5][1,2,3,4,5])",
        "CONV MUL",
    ),
    "nor does one after a result that is used twice": (
        IMAGE,
        f"%c = CONV(%x, {FILTER}) %s = MUL(%c, float32[][2]) %y = SUB(%s, %c)",
        "CONV MUL SUB",
    ),
    "shape arithmetic on a free batch folds": (
        "%x: float32[batch,2,3]",
        "%s = SHAPE(%x) dtype=int64 %n = GATHER(%s, int64[1][0]) %t = CONCAT(%n, int64[1][6]) %y = RESHAPE(%x, %t)",
        "RESHAPE",
    ),
    "a splat stays a splat": (
        "%x: float32[512,512]",
        "%big = EXPAND(float32[][2], int64[2][512,512]) %y = POW(%x, %big)",
        "EXPAND POW",
    ),
    "slices along different axes are one": (
        IMAGE,
        "%s = SLICE(%x, int64[1][1], int64[1][3], int64[1][1]) axes=[2] "
        "%y = SLICE(%s, int64[1][4], int64[1][0], int64[1][-2]) axes=[3]",
        "SLICE",
    ),
    "equal nodes are computed once": (IMAGE, "%a = SIN(%x) %b = SIN(%x) %y = MAX(%a, %b)", "SIN MAX"),
    "transpositions cancel across a region": (
        IMAGE,
        "%t = TRANSPOSE(%x) axes=[0,2,3,1] %a = SIN(%t) %b = CONCAT(%a, %t) axis=3 %y = TRANSPOSE(%b) axes=[0,3,1,2]",
        "SIN CONCAT",
    ),
    "GELU is found in any order": (
        IMAGE,
        "%h = MUL(float32[][0.5], %x) %d = MUL(%x, float32[][0.70710678]) %e = ERF(%d) %p = ADD(float32[][1], %e)"
        "%y = MUL(%p, %h)",
        "GELU",
    ),
    "hard swish is found": (
        IMAGE,
        "%p = ADD(%x, float32[][3]) %c = CLIP(%p) high=6 %m = MUL(%x, %c) %y = DIV(%m, float32[][6])",
        "HARD_SWISH",
    ),
    "layer normalisation is found, with its scale": (
        "%x: float32[3,2]",
        "%m = REDUCE_MEAN(%x) axes=[1] keep_dims %d = SUB(%x, %m) %q = POW(%d, float32[][2])"
        "%v = REDUCE_MEAN(%q) axes=[1] keep_dims %e = ADD(%v, float32[][1e-5]) %r = SQRT(%e) %n = DIV(%d, %r)"
        "%y = MUL(%n, float32[2][3,4])",
        "NORMALIZE",
    ),
    "a pixel shuffle is found": (
        "%x: float32[batch,8,3,5]",
        "%s = RESHAPE(%x, int64[6][-1,2,2,2,3,5]) %t = TRANSPOSE(%s) axes=[0,1,4,2,5,3]"
        "%y = RESHAPE(%t, int64[4][-1,2,6,10])",
        "DEPTH_TO_SPACE",
    ),
    "a branch on a known size is inlined": (
        IMAGE,
        "%s = SHAPE(%x) dtype=int64 %n = GATHER(%s, int64[][1]) %two = EQUAL(%n, int64[][2])"
        "%y = IF(%two, %x) (%a: float32[*]) { %b = SIN(%a) return (%b) } (%a: float32[*]) { return (%a) }",
        "SIN",
    ),
}


def write_model(folder, inputs, body):
    path = folder / "source.nfir"
    path.write_text(f"nfir\nentry main ({inputs}) {{\n{body}\nreturn (%y)\n}}\noutput y\n")
    return path


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name, tmp_path):
    inputs, body, expected = REWRITES[name]
    text = convert(write_model(tmp_path, inputs, body), tmp_path / "result.nfir").read_text()
    assert re.findall(r" = ([A-Z_]+)\(", text) == expected.split()


@pytest.mark.parametrize("name", list(CASES)[::7])
def test_the_text_form_holds_any_graph(name, tmp_path):
    """Verification reads the text back and runs it."""
    assert convert(CASES[name].save(tmp_path), tmp_path / "model.nfir").read_text().startswith("nfir\n")


def test_an_error_in_the_text_names_its_line(tmp_path):
    done = cli("info", write_model(tmp_path, IMAGE, "%a = SIN(%x)\n%y = COS(%b)"), check=False)
    assert done.returncode == 1
    assert "line 4: 'b' is not defined" in done.stderr
