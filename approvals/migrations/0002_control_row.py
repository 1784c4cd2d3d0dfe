from typing import Any

from django.db import migrations


def add_control_row(apps: Any, editor: Any) -> None:
    apps.get_model("approvals", "Control").objects.create(id=1, revision="initial", state="{}")


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial")]
    operations = [migrations.RunPython(add_control_row)]
