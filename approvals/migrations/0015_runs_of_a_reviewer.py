from django.db import migrations, models


class Migration(migrations.Migration):
    keeps_rows = True

    dependencies = [
        ("approvals", "0014_no_pattern_indexes"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="checkpoint",
            index=models.Index(
                condition=models.Q(("seq__gt", 0)), fields=["groups"], name="checkpoint_by_groups"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("on_behalf_of__gt", "")),
                fields=["on_behalf_of"],
                name="run_on_behalf",
            ),
        ),
    ]
