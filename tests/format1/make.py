"""How release 0.1.0 wrote this folder. Never run it with a later one: that would test nothing.

With that release's source on PYTHONPATH, an empty OVERSIGHT_HOME, and this as the working folder:

    faketime '2100-01-01 09:00:00' python make.py

A checkpoint expires within a year, so only a clock set far ahead keeps these runs waiting.
The keys were made for this folder, and protect nothing.
"""

import os
import shutil
from pathlib import Path

import django
from django.core.management import call_command

os.environ |= {"DJANGO_SETTINGS_MODULE": "oversight.site.settings", "OVERSIGHT_FLOWS": "refunds"}
django.setup()
POLICY = "rules:\n  - {ask: old_transfer, when: args.amount > 50, reviewers: finance, quorum: 2}\n"


def main():
    from django.db import connection

    from approvals import runs
    from approvals.accounts.users import add_user
    from audit import rotation
    from audit.access import operator
    from tests.support.driving import Driven, publish, work

    call_command("migrate", verbosity=0)
    fiona, frank = (
        add_user(operator, name, ["reviewer"], ["finance"]).actor for name in ("fiona", "frank")
    )
    bot = add_user(operator, "bot", ["agent"]).actor
    publish(POLICY)

    def claim(message, subject):
        named = {"subjects": [subject], "idempotency_key": subject}
        run = Driven(runs.start(bot, "old_claim", {"message": message}, **named))
        work()
        return run

    def planned(message, subject):
        return claim(message, subject).approve(fiona).approve(frank)

    planned("5 20.00", "C-5").approve(fiona)
    call_command("subject", "erase", "C-5", "--confirm")
    with Path("log.key").open("w") as file:
        call_command("audit", "key", stdout=file)
    rotation.rotate(operator)
    planned("7 62.50 Die Kanne kam zerbrochen an. Grüße", "C-7").approve(fiona)
    claim("9 10.00", "C-9")
    planned("13 30.00", "C-13").approve(fiona)
    call_command("audit", "export", "--out", "export.zip")
    Path("database.sql").write_text("\n".join([*connection.connection.iterdump(), ""]), "utf-8")
    keys = Path(os.environ["OVERSIGHT_HOME"], "keys")
    shutil.copytree(keys, "keys", ignore=shutil.ignore_patterns("*.lock", "session.key"))


main()
