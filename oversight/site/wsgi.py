"""The application that `oversight web` serves."""

import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from granian.utils.proxies import wrap_wsgi_with_proxy_headers

from oversight.site import collector
from oversight.site.turns import taking_turns

os.environ["DJANGO_SETTINGS_MODULE"] = "oversight.site.settings"
application = wrap_wsgi_with_proxy_headers(
    taking_turns(get_wsgi_application()), settings.OVERSIGHT_PROXIES
)
collector.settle()
