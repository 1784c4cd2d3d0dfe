from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0003_tree_and_keys"),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=60)),
                ("about", models.CharField(default="", max_length=200)),
                ("owner", models.CharField(max_length=60)),
                ("parameters", models.JSONField()),
                ("result", models.JSONField(null=True)),
                ("error", models.TextField(default="")),
                ("status", models.CharField(default="queued", max_length=12)),
                ("doing", models.CharField(default="", max_length=100)),
                ("done", models.BigIntegerField(default=0)),
                ("total", models.BigIntegerField(default=0)),
                ("attempts", models.IntegerField(default=0)),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("due", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due__isnull", False)), fields=["due"], name="job_due"
                    ),
                    models.Index(fields=["kind", "about", "id"], name="job_about"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("due__isnull", False), ("status__in", ["queued", "running"])),
                            models.Q(
                                ("due", None), ("status__in", ["completed", "failed", "cancelled"])
                            ),
                            _connector="OR",
                        ),
                        name="live_jobs_are_due",
                    )
                ],
            },
        ),
    ]
