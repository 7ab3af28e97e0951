"""Write the ctypes form of the public header. The build runs this, so the two cannot drift apart.

Usage: generate_binding.py HEADER OUTPUT
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PREAMBLE = """\
# Generated from nnferry.h.
from ctypes import *
from pathlib import Path

library = CDLL(str(Path(__file__).with_name("libnnferry.so")))
"""
PLAIN_TYPES = {"void": "None", "unsigned": "c_uint"}
PLAIN_TYPES |= {name: f"c_{name}" for name in ("bool", "char", "int", "float", "double", "size_t")}
PLAIN_TYPES |= {f"{sign}int{bits}_t": f"c_{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
DECLARATOR = re.compile(r"(?P<stars>[* ]*)(?P<name>\w*)(?:\[(?P<length>\w+)\])?")


def class_name(name: str) -> str:
    """nf_open_options gives OpenOptions."""
    return name.removeprefix("nf_").title().replace("_", "")


class Header:
    def __init__(self, text: str) -> None:
        self.text = " ".join(re.sub(r"//.*|\bconst\b", " ", text).split())
        self.structs = re.findall(r"typedef struct (\w+) {(.*?)} \1;", self.text)
        self.callbacks = re.findall(r"typedef (\w+) \(\*(\w+)\)\((.*?)\);", self.text)
        self.types = PLAIN_TYPES | dict.fromkeys(re.findall(r"typedef enum (\w+)", self.text), "c_int")
        self.types |= {name: class_name(name) for name, _ in self.structs}
        self.types |= {name: class_name(name) for _, name, _ in self.callbacks}

    def ctype(self, base: str, depth: int, name: str) -> str:
        if not depth:
            return self.types[base]
        if depth == 1 and base == "char" and name != "data":  # data has a size in place of a terminator
            return "c_char_p"
        if depth == 1 and (base in ("void", "char") or base not in self.types):
            return "c_void_p"
        return f"POINTER({self.ctype(base, depth - 1, name)})"

    def declared(self, declaration: str) -> Iterator[tuple[str, str]]:
        """The name and the type of each thing in "int *a, b[2]"."""
        base, _, declarators = declaration.strip().removeprefix("struct ").partition(" ")
        for declarator in declarators.split(","):
            parts = DECLARATOR.fullmatch(declarator.strip())
            assert parts, f"cannot read the declaration '{declaration}'"
            ctype = self.ctype(base, parts["stars"].count("*"), parts["name"])
            yield parts["name"], f"{ctype} * {parts['length']}" if parts["length"] else ctype

    def parameter_types(self, parameters: str) -> str:
        listed = [] if parameters == "void" else parameters.split(",")
        return ", ".join(ctype for parameter in listed for _, ctype in self.declared(parameter))

    def lines(self) -> Iterator[str]:
        for name, value in re.findall(r"#define (NF_\w+) (\d+|\"[^\"]*\")", self.text):
            yield f"{name} = {value}"
        for name, _ in self.structs:
            yield f"class {class_name(name)}(Structure): pass"
        for result, name, parameters in self.callbacks:
            yield f"{class_name(name)} = CFUNCTYPE({self.types[result]}, {self.parameter_types(parameters)})"
        for name, body in self.structs:
            fields = [field for declaration in body.split(";")[:-1] for field in self.declared(declaration)]
            listed = "".join(f"('{field}', {ctype}), " for field, ctype in fields)
            yield f"{class_name(name)}._fields_ = ({listed})"
        for head, parameters in re.findall(r"NF_API ([\w *]+nf_\w+)\((.*?)\);", self.text):
            name, result = next(self.declared(head))
            yield f"library.{name}.restype = {result}"
            yield f"library.{name}.argtypes = [{self.parameter_types(parameters)}]"


def main() -> None:
    header, output = map(Path, sys.argv[1:])
    output.write_text(PREAMBLE + "\n".join(Header(header.read_text()).lines()) + "\n")


if __name__ == "__main__":
    main()
