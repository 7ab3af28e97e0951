// Checks the syntax of style sheets, and each value against its property's grammar.
"use strict";

const css = require("css-tree");
const fs = require("fs");

for (const path of process.argv.slice(2)) {
  const complain = (line, message) => {
    console.error(`${path}:${line}: ${message}`);
    process.exitCode = 1;
  };
  const onParseError = error => complain(error.line, error.message);
  css.walk(css.parse(fs.readFileSync(path, "utf8"), {positions: true, onParseError}), node => {
    if (node.type !== "Declaration" || node.property.startsWith("--")) return;
    const hasVariable = css.generate(node.value).includes("var(");
    const error = hasVariable ? css.lexer.checkPropertyName(node.property) : css.lexer.matchDeclaration(node).error;
    if (error) complain(node.loc.start.line, error.message);
  });
}
