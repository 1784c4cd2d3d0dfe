"""The application for a WSGI server: `granian --interface wsgi oversight.site.wsgi:application`."""

import os

from django.core.wsgi import get_wsgi_application

from oversight.site.turns import taking_turns

os.environ["DJANGO_SETTINGS_MODULE"] = "oversight.site.settings"
application = taking_turns(get_wsgi_application())
