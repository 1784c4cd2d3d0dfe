from django.db import migrations

from audit.triggers import by_database

# Django adds them for LIKE, which nothing uses on an id. Every change of status had to update them.
UNUSED = "approvals_run_id_8a1b69c4_like, approvals_checkpoint_id_2f6111f9_like"


class Migration(migrations.Migration):
    keeps_rows = True
    dependencies = [("approvals", "0013_mcp_definitions")]
    operations = [by_database(postgresql=[f"DROP INDEX IF EXISTS {UNUSED}"], sqlite=[])]
