"""Every string that a person sees is marked, and has German (docs/pages.md)."""

import re

import polib
import pytest

from tests.support import catalogue, unmarked
from tests.support.catalogue import MO, PO, ROOT, SOURCES, fault, key
from tests.support.programs import program

# Their refusals are for programs, flow authors and operators.
ENGLISH = re.compile(
    r"oversight/(\w+\.py|api/|engine/|providers/|recovery/|site/(scheduler|supervisor))"
    r"|approvals/(gate/|signalling\.py|words\.py)"
    r"|audit/(proof/|(events|rotation|subjects|values|exports/files)\.py)"
    r"|approvals/outside\.py|oversight/gateway/\w+\.py"
    r"|oversight/gateway/claude_code/(answers|connecting|routes|settings_file)\.py"
    r"|audit/stored_files/|oversight/files/(file|opening)\.py"
    r"|oversight/evals/(attachments|cases|reading|running|sheets|spending)\.py"
    r"|.*/commands?[/.]"
)


def named(*endings):
    found = (file for file in catalogue.files(SOURCES) if file.suffix in endings)
    return {str(file.relative_to(ROOT)): file.read_text("utf-8") for file in found}


def compiled(entries):
    return {key(entry): (entry.msgstr, entry.msgstr_plural) for entry in entries}


def test_the_catalogue_holds_exactly_the_marked_strings():
    program("xgettext")
    marked, known = ({*map(key, each)} for each in (catalogue.extract(), polib.pofile(str(PO))))
    assert not marked - known, "Run `make messages`, and translate these."
    assert not known - marked, "Run `make messages`, which drops these."


def test_every_string_has_german_and_is_compiled():
    entries = polib.pofile(str(PO))
    assert not {entry.msgid: fault(entry) for entry in entries if fault(entry)}
    assert compiled(polib.mofile(str(MO))) == compiled(entries), "Run `make messages`."


def test_no_template_has_unmarked_words():
    found = {name: unmarked.in_template(text) for name, text in named(".html", ".txt").items()}
    found |= {name: unmarked.in_typst(text) for name, text in named(".typ").items()}
    assert not {name: words for name, words in found.items() if words}


def test_no_module_shows_unmarked_words():
    found = {
        name: unmarked.in_python(source, refusals=not ENGLISH.match(name))
        for name, source in named(".py").items()
    }
    assert not {name: words for name, words in found.items() if words}


def test_updating_adds_new_strings_drops_old_ones_and_compiles(tmp_path):
    program("xgettext")
    po = tmp_path / "django.po"
    catalogue.save([polib.POEntry(msgid=text, msgstr="Wort") for text in ("Kept", "Gone")], po)
    (tmp_path / "a.py").write_text('gettext_lazy("Kept")\n_type("Event", "12(1)")')
    (tmp_path / "a.html").write_text('{% translate "Page" %}')
    (tmp_path / "a.txt").write_text("{% blocktranslate %}Mail{% endblocktranslate %}")
    (tmp_path / "a.typ").write_text('#t("Paper")')
    (tmp_path / "duties.yaml").write_text("- duties: [{title: Duty, owed_by: provider}]")

    catalogue.update([tmp_path], po)

    entries = polib.pofile(str(po))
    assert [each.msgid for each in entries if fault(each)] == [
        "Duty",
        "Event",
        "Mail",
        "Page",
        "Paper",
    ]
    assert compiled(polib.mofile(str(po.with_suffix(".mo")))) == {("Kept", "", ""): ("Wort", {})}
    assert compiled(polib.mofile(str(po.with_suffix(".mo")))) != compiled(entries)


@pytest.mark.parametrize(
    ("english", "german"),
    [
        ("Run", ""),
        ("Run %(id)s", "Lauf"),
        ("Run %(id)s", "Lauf %(nummer)s"),
        ("Run {id}", "Lauf {}"),
        ('<a href="%(link)s">Run</a>', "<a href='%(link)s'>Lauf</a>"),
        ("%(share)s%%", "%(share)s %% oder %"),
    ],
)
def test_faulty_german_is_found(english, german):
    assert fault(polib.POEntry(msgid=english, msgstr=german))
    assert fault(polib.POEntry(msgid="A", msgid_plural=english, msgstr_plural={0: "A", 1: german}))
    assert not fault(polib.POEntry(msgid=english, msgstr=english))


@pytest.mark.parametrize(
    ("find", "bare", "marked"),
    [
        (unmarked.in_template, "<p>Save</p>", '<p>{% translate "Save" %}</p>'),
        (unmarked.in_template, "{{ n }} runs", "{% blocktranslate %}runs{% endblocktranslate %}"),
        (unmarked.in_template, "<code>a</code> fails", "<code>make test</code> Oversight"),
        (unmarked.in_template, '<a title="Open">', "<a title=\"{% translate 'Open' %}\">"),
        (unmarked.in_template, '<nav aria-label="Pages">', '<nav aria-label="{{ name }}">'),
        (unmarked.in_template, '<input placeholder="Any">', '<input name="any">'),
        (unmarked.in_template, '<img alt="Logo">', '<img alt="">'),
        (unmarked.in_template, '{% empty_state "Empty" %}', '{% empty_state _("Empty") %}'),
        (unmarked.in_template, '{{ a|default:"None" }}', '{{ a|default:_("None") }}'),
        (unmarked.in_typst, "= Summary", '= #t("Summary")'),
        (unmarked.in_typst, "#small[of the whole]", "#if each in data [#each]"),
        (unmarked.in_python, 'Invalid("No.")', 'Invalid(_("No."))'),
        (unmarked.in_python, 'Stale(f"Not {a}.")', 'Stale(_("Not %(a)s.") % {"a": a})'),
        (unmarked.in_python, 'NotFound(a or "Gone.")', "NotFound(a)"),
        (unmarked.in_python, 'messages.info(r, "Done.")', 'messages.info(r, _("Done."))'),
        (unmarked.in_python, 'f.add_error("to", "Late.")', 'f.add_error("to", _("Late."))'),
        (unmarked.in_python, 'Field(label="Name")', 'Field(label=_("Name"))'),
        (unmarked.in_python, 'Field(help_text="Why.")', 'Field(help_text=_("Why."))'),
        (unmarked.in_python, 'Field(choices=[("a", "All")])', 'Field(choices=[("all", _("All"))])'),
    ],
)
def test_unmarked_words_are_found(find, bare, marked):
    assert find(bare)
    assert not find(marked)
