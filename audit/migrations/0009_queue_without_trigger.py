from django.db import migrations

from audit.triggers import by_database


class Migration(migrations.Migration):
    """The commit queues its own entries, which is quicker than a trigger."""

    keeps_rows = True
    dependencies = [("audit", "0008_index_by_kind")]
    operations = [
        by_database(
            postgresql=["DROP FUNCTION audit_queue() CASCADE"],
            sqlite=["DROP TRIGGER audit_entry_queue"],
        )
    ]
