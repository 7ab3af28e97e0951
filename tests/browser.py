"""Opens a page in headless Chromium, and uses it as a person would."""

import html
import json
import re
import subprocess

# Helpers for a test's script. They go through the page's elements and events, never its own variables.
HANDS = """
const errors = [];
window.addEventListener("error", event => errors.push(event.message));
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(found => found.textContent);
const titles = (style = "") => texts(`.box${style} > .title`);
const panel = () => document.getElementById("panel").innerText;
const press = key => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
const click = found => found.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
const box = title => all(".box").find(found => found.querySelector(".title").textContent === title);
const enter = (id, type, value) => {
  const control = document.getElementById(id);
  control.focus();
  control.value = value;
  control.dispatchEvent(new Event(type));
};
const overlaps = () => {
  const areas = all(".box:not(.open) > rect:first-child").map(found => found.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return areas.filter((a, index) => areas.slice(0, index).some(b => meet(a, b))).length;
};
"""
SCRIPT = """<script>{{
{hands}
const seen = {{}};
try {{ {steps} }} catch (error) {{ errors.push(error.stack); }}
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify({{seen, errors}});
}}</script>"""
OPTIONS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
]


def use(page, steps):
    """Runs the steps once the page has started, and returns what they put in `seen`."""
    driven = page.with_name("driven.html")
    driven.write_text(page.read_text() + SCRIPT.format(hands=HANDS, steps=steps))
    profile = f"--user-data-dir={page.parent / 'profile'}"
    command = ["chromium", *OPTIONS, profile, "--window-size=1400,1000", "--dump-dom", driven.as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    result = json.loads(html.unescape(re.search(r"<output>(.*)</output>", document, re.DOTALL)[1]))
    assert not result["errors"]
    return result["seen"]
