from typing import Any

import django.db.models.functions.comparison
from django.db import migrations, models

from approvals.checkpoints.risk import risk_of
from approvals.words import stream_of
from audit.events import Event


def rate_waiting(apps: Any, editor: Any) -> None:
    entries, bodies = (apps.get_model("audit", name).objects for name in ("Entry", "Body"))
    waiting = apps.get_model("approvals", "Checkpoint").objects.filter(closed=None)
    for checkpoint_id, run_id, seq in list(waiting.values_list("id", "run_id", "seq")):
        place = {"stream": stream_of(run_id), "seq": seq}
        body = bodies.filter(**place).values_list("text", flat=True).first()
        opened = Event.parse(entries.get(**place).line, body)
        waiting.filter(id=checkpoint_id).update(risk=risk_of(opened))


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0008_drills_and_votes"),
        ("audit", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="RunWord",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "word", "run", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("word", models.BigIntegerField()),
                ("run", models.CharField(max_length=32)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="checkpoint",
            name="checkpoint_kind",
        ),
        migrations.RemoveConstraint(
            model_name="checkpoint",
            name="checkpoint_status",
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="risk",
            field=models.SmallIntegerField(db_default=0),
        ),
        migrations.AddIndex(
            model_name="checkpoint",
            index=models.Index(
                models.F("status"),
                models.F("groups"),
                models.OrderBy(models.F("risk"), descending=True),
                django.db.models.functions.comparison.Coalesce("deadline", "opened"),
                models.F("id"),
                condition=models.Q(("closed", None)),
                name="checkpoint_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="checkpoint",
            index=models.Index(
                condition=models.Q(("closed__isnull", False)),
                fields=["flow", "tool", "kind", "groups", "closed"],
                name="checkpoint_similar",
            ),
        ),
        migrations.AddConstraint(
            model_name="checkpoint",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("kind__in", ["plan", "action", "result", "question", "in_doubt"])
                ),
                name="checkpoint_kind",
            ),
        ),
        migrations.AddConstraint(
            model_name="checkpoint",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "pending",
                            "approved",
                            "rejected",
                            "sent_back",
                            "answered",
                            "happened",
                            "not_happened",
                            "expired",
                            "withdrawn",
                        ],
                    )
                ),
                name="checkpoint_status",
            ),
        ),
        migrations.AddIndex(
            model_name="runword",
            index=models.Index(fields=["run"], name="run_word_by_run"),
        ),
        migrations.RunPython(rate_waiting, migrations.RunPython.noop),
    ]
