from django.db import migrations, models

import audit.models
from audit.triggers import by_database


class Migration(migrations.Migration):
    keeps_rows = True
    dependencies = [("audit", "0007_stored_files")]
    operations = [
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                audit.models.KindOf("line"),
                models.F("time"),
                condition=models.Q(("type__gt", "checkpoint"), ("type__lt", "checkpointz")),
                name="entry_kind",
            ),
        ),
        # Django adds it for LIKE, which nothing here uses on a stream's name.
        by_database(postgresql=["DROP INDEX IF EXISTS audit_stream_name_8ed5b05e_like"], sqlite=[]),
    ]
