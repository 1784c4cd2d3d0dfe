"""What an `oversight` process loads before it reads its settings, loaded once and then forked."""

import gc
import os
import sys
from importlib import import_module

from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher

from oversight.site.cli import main

LIBRARIES = """
    celery.app.base celery.apps.worker celery.bin.celery celery.worker.consumer cryptography.x509
    django.contrib.auth.password_validation django.core.handlers.wsgi django.core.mail
    django.core.management django.db.backends.postgresql.base django.db.backends.sqlite3.base
    django.db.migrations.executor django.template.defaulttags django.views.generic
    environ httpx2 jsonschema kombu.transport.redis psycopg_pool xlsxwriter
"""

for library in LIBRARIES.split():
    import_module(library)
assert not settings.configured, "Each fork must read the settings from its own environment."
# Hashing is slow on purpose. This holds for pytest and its forks; cold processes pay the real cost.
PBKDF2PasswordHasher.iterations = 2000
gc.freeze()


def command(arguments, environment, folder, stdout, stderr):
    """Turns a fork into `oversight ARGUMENTS`."""
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    # A user's output is buffered, so a command that forgets to flush must fail here too.
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.argv = ["oversight", *arguments]
    main()
