"""Layers and changes, prepared for the templates."""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from approvals.editor.changes import keyed
from approvals.models import Draft
from approvals.policy import checks, difference, drafts, managed, publishing
from approvals.policy.loosening import may_loosen
from approvals.policy.losses import Loss, losses
from approvals.policy.parse import parse
from approvals.policy.rules import MANAGED, Layer, Rule, flow_of
from approvals.policy.sentences import layer_title, sentence, settings_sentences
from audit.access import Actor
from audit.errors import Invalid
from audit.pages.names import names_of


class Said(NamedTuple):
    """A rule or a setting, in words."""

    sentence: str
    rule: Rule | None = None
    key: str = ""


def _said(rule: Rule | None, key: str = "") -> Said | None:
    return Said(sentence(rule), rule, key) if rule else None


class Text:
    """One text of a layer, which need not be valid."""

    def __init__(self, layer: str, text: str) -> None:
        self.layer, self.text, self.title = layer, text, layer_title(layer)
        self.managed, self.flow = layer == MANAGED, flow_of(layer)
        self.parsed: Layer | None = None
        with suppress(Invalid):
            self.parsed = parse(text, layer)

    @cached_property
    def rules(self) -> list[Said | None]:
        rules = keyed(self.parsed.rules) if self.parsed else {}
        return [_said(rule, key) for key, rule in rules.items()]

    @cached_property
    def settings(self) -> list[str]:
        return settings_sentences(self.parsed.settings) if self.parsed else []

    @cached_property
    def findings(self) -> list[checks.Finding]:
        return checks.findings(self.text, self.layer)

    @cached_property
    def losses(self) -> list[Loss]:
        return losses(self.text, self.layer) if self.parsed else []

    @property
    def has_shell_patterns(self) -> bool:
        rules = self.parsed.rules if self.parsed else ()
        return any(rule.pattern.kind == "command" for rule in rules)

    @property
    def blocked(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    @property
    def numbers(self) -> str:
        return "\n".join(str(line) for line in range(1, self.text.count("\n") + 2))


class Change:
    def __init__(self, layer: str, old: str, new: str) -> None:
        self.old, self.new = Text(layer, old), Text(layer, new)

    @cached_property
    def sentences(self) -> list[tuple[Said | None, Said | None]]:
        """Each as it was and as it becomes."""
        if not (self.old.parsed and self.new.parsed):
            return []
        rules = difference.rule_changes(self.old.parsed, self.new.parsed)
        found = [(_said(before), _said(after)) for before, after in rules]
        for name, value in self.new.parsed.settings:
            if value != getattr(self.old.parsed.settings, name):
                found.append((_setting(self.old.parsed, name), _setting(self.new.parsed, name)))
        return found

    @cached_property
    def lines(self) -> list[list[difference.Line]]:
        return difference.line_changes(self.old.text, self.new.text)

    @cached_property
    def loosens(self) -> list[str]:
        old, new = self.old.parsed, self.new.parsed
        return may_loosen(old, new) if old and new else []


def _setting(layer: Layer, name: str) -> Said | None:
    alone = type(layer.settings).model_construct(**{name: getattr(layer.settings, name)})
    return next(map(Said, settings_sentences(alone)), None)


def of_draft(draft: Draft) -> dict[str, Any]:
    """What every page about a draft shows."""
    change = Change(draft.layer, draft.base, draft.text)
    return {
        "draft": draft,
        "layer": draft.layer,
        "saved": drafts.saved(draft),
        "behind": drafts.behind(draft),
        "seen": drafts.fingerprint(draft),
        "change": change,
        "shown": change.new,
        "names": names_of(filter(None, [draft.author, draft.declined_by])),
    }


def notices(actor: Actor) -> dict[str, Any]:
    """What an admin is told on every page: proposals to decide, and a broken managed file."""
    others = publishing.proposals().exclude(author=actor.id).defer("text")
    waiting = [draft for draft in others if not drafts.behind(draft)]
    names = names_of(draft.author for draft in waiting)
    proposals = [
        {"id": draft.id, "title": layer_title(draft.layer), "author": names[draft.author]}
        for draft in waiting
    ]
    # The cause that follows was logged for the operator, and stays English.
    fault = managed.fault().replace(managed.UNUSABLE, _(managed.UNUSABLE))
    return {"proposals": proposals, "fault": fault}
