"""Finds the strings that are marked for translation. `make messages` runs this module."""

import re
import subprocess
import tempfile
from pathlib import Path

import polib
import yaml
from django.utils.translation.template import templatize

ROOT = Path(__file__).resolve().parents[2]
SOURCES = [ROOT / name for name in ("oversight", "approvals", "audit", "templates")]
PO = ROOT / "oversight/locale/de/LC_MESSAGES/django.po"
MO = PO.with_suffix(".mo")
TEMPLATES = (".html", ".txt")
TYPST = re.compile(r'\bt\(\s*"([^"]*)"')
DUTIES = "duties.yaml"
DUTY_TEXTS = ("applies", "title", "duty", "design", "attest", "cannot")
KEYWORDS = (
    "_type",  # Of audit/types.py.
    *("gettext_noop", "gettext_lazy", "ngettext_lazy:1,2"),
    *("pgettext:1c,2", "pgettext_lazy:1c,2", "npgettext:1c,2,3", "npgettext_lazy:1c,2,3"),
)
HEADER = {
    "Language": "de",
    "MIME-Version": "1.0",
    "Content-Type": "text/plain; charset=UTF-8",
    "Content-Transfer-Encoding": "8bit",
    "Plural-Forms": "nplurals=2; plural=(n != 1);",
}
PLACEHOLDER = re.compile(r"%%|%(?:\(\w+\))?[\d.]*[sdfgr]|\{[\w.]*(?:[!:][^{}]*)?\}|</?[a-z][^<>]*>")


def files(paths):
    found = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    return sorted(file for file in found if "migrations" not in file.parts)


def extract(paths=SOURCES):
    with tempfile.TemporaryDirectory() as folder:
        copies = []
        for index, file in enumerate(files(paths)):
            if code := _as_python(file):
                copies.append(Path(folder, f"{index}-{file.name}"))
                copies[-1].write_text(code, "utf-8")
        command = ["xgettext", "--language=Python", "--from-code=UTF-8", "--no-location", "-o-"]
        command += [f"--keyword={keyword}" for keyword in KEYWORDS]
        found = subprocess.run([*command, "/dev/null", *copies], capture_output=True)
    assert found.returncode == 0, found.stderr.decode()
    return list(polib.pofile(found.stdout.decode(), encoding="utf-8")) if found.stdout else []


def _as_python(file):
    if file.suffix in TEMPLATES:
        return templatize(file.read_text("utf-8"), origin=str(file))
    if file.suffix == ".typ":
        return "".join(f"gettext({text!r})\n" for text in TYPST.findall(file.read_text("utf-8")))
    if file.name == DUTIES:
        texts = _duty_texts(yaml.safe_load(file.read_text("utf-8")))
        return "".join(f"gettext({text!r})\n" for text in texts)
    return file.read_text("utf-8") if file.suffix == ".py" else ""


def _duty_texts(value, key=""):
    if isinstance(value, dict):
        return [text for name, item in value.items() for text in _duty_texts(item, name)]
    if isinstance(value, list):
        return [text for item in value for text in _duty_texts(item, key)]
    return [value] if key in DUTY_TEXTS and value else []


def key(entry):
    return entry.msgid, entry.msgctxt or "", entry.msgid_plural


def fault(entry):
    """What is wrong with an entry's German, if anything."""
    english = [entry.msgid, entry.msgid_plural] if entry.msgid_plural else [entry.msgid]
    german = [entry.msgstr_plural.get(n) for n in (0, 1)] if entry.msgid_plural else [entry.msgstr]
    if not all(german) or entry.fuzzy:
        return "It has no German."
    for source, text in zip(english, german, strict=True):
        wanted = set(PLACEHOLDER.findall(source))
        if set(PLACEHOLDER.findall(text)) != wanted:
            return f"The German needs exactly these placeholders and tags: {sorted(wanted)}"
        if "%" in PLACEHOLDER.sub("", text) and "%" not in PLACEHOLDER.sub("", source):
            return "The German has a stray percent sign."
    return ""


def save(entries, po=PO):
    catalogue = polib.POFile(wrapwidth=0)
    catalogue.metadata = HEADER
    catalogue.extend(sorted(entries, key=key))
    # Renamed into place, because a running server may be reading them.
    for path, write in ((po, catalogue.save), (po.with_suffix(".mo"), catalogue.save_as_mofile)):
        write(f"{path}.new")
        Path(f"{path}.new").replace(path)


def update(paths=SOURCES, po=PO):
    """Adds new strings without German, drops those no longer used, and compiles."""
    known = {key(entry): entry for entry in polib.pofile(str(po))}
    entries = [known.get(key(entry), entry) for entry in extract(paths)]
    save(entries, po)
    return entries


if __name__ == "__main__":
    for entry in update():
        if problem := fault(entry):
            print(f"{entry.msgid!r}: {problem}")
