"""The register's fixed vocabulary."""

from enum import StrEnum

from django.utils.translation import gettext_lazy, pgettext_lazy


class Need(StrEnum):
    """What the two questions make of a requirement. The last five are the invariants."""

    GUIDANCE = "guidance"
    CHECKPOINT = "checkpoint"
    NEVER = "never"
    ALWAYS = "always"
    IN_ORDER = "in_order"
    IN_FORM = "in_form"
    BEFORE_RELEASE = "before_release"


INVARIANTS = {
    Need.NEVER: gettext_lazy("Never: something must not happen"),
    Need.ALWAYS: gettext_lazy("Always: something must happen every time"),
    Need.IN_ORDER: gettext_lazy("In order: one step must come before another"),
    Need.IN_FORM: gettext_lazy("In form: a value must have a set shape"),
    Need.BEFORE_RELEASE: gettext_lazy("Before release: a check must pass before anything leaves"),
}
NEEDS = {
    Need.GUIDANCE: pgettext_lazy("requirement", "Guidance"),
    Need.CHECKPOINT: gettext_lazy("Human checkpoint"),
    Need.NEVER: gettext_lazy("Invariant: never"),
    Need.ALWAYS: gettext_lazy("Invariant: always"),
    Need.IN_ORDER: gettext_lazy("Invariant: in order"),
    Need.IN_FORM: gettext_lazy("Invariant: in form"),
    Need.BEFORE_RELEASE: gettext_lazy("Invariant: before release"),
}
_PLAN, _SCHEMA = pgettext_lazy("control", "Plan"), pgettext_lazy("control", "Schema")
_CHECKPOINT, _MODEL = pgettext_lazy("control", "Checkpoint"), pgettext_lazy("control", "Model")
# By the first part of a control's key: its kind, and its title. A rule's title is its sentence.
CONTROLS = {
    "rule": (pgettext_lazy("control", "Rule"), ""),
    "guard": (pgettext_lazy("control", "Guard"), gettext_lazy("The guard %(name)s")),
    "plan": (_PLAN, gettext_lazy("An approved plan binds the writes of %(name)s")),
    "answers": (_SCHEMA, gettext_lazy("A model's answers in %(name)s must fit their types")),
    "arguments": (_SCHEMA, gettext_lazy("The arguments of %(name)s must fit their types")),
    "sandbox": (
        pgettext_lazy("control", "Sandbox"),
        gettext_lazy("%(name)s runs its commands in a sandbox"),
    ),
    "default": (_CHECKPOINT, gettext_lazy("%(name)s cannot be undone, so a person is asked")),
    "result": (_CHECKPOINT, gettext_lazy("%(name)s holds a result for review")),
    "question": (_CHECKPOINT, gettext_lazy("%(name)s hands a case to a person")),
    "dial": (_CHECKPOINT, gettext_lazy("The dial lets no write run unasked")),
    "prompt": (_MODEL, gettext_lazy("A prompt or guidance asks for it")),
    "judgement": (_MODEL, gettext_lazy("A model judges whether it is met")),
}
