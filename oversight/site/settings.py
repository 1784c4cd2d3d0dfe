"""Django settings, all taken from the environment (docs/settings.md)."""

import os
import sqlite3
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import environ
from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured
from django.core.management.utils import get_random_secret_key

from approvals.accounts import oidc_settings
from approvals.notifications import destinations as notifications
from audit import addresses
from audit.files import write_private
from audit.witness import destinations

env = environ.Env()
PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the templates inside this package. A checkout has them beside it.
TEMPLATE_ROOT = (PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent) / "templates"

OVERSIGHT_HOME = Path(env.str("OVERSIGHT_HOME", "") or ".oversight").expanduser().resolve()
OVERSIGHT_FLOWS = [name.strip() for name in env.list("OVERSIGHT_FLOWS", default=[]) if name.strip()]
OVERSIGHT_MODEL = env.str("OVERSIGHT_MODEL", "")
OVERSIGHT_GUIDANCE = [
    Path(name.strip()) for name in env.list("OVERSIGHT_GUIDANCE", default=[]) if name.strip()
]
OVERSIGHT_MANAGED_POLICY = env.str("OVERSIGHT_MANAGED_POLICY", "")
OVERSIGHT_LEASE_SECONDS = env.float("OVERSIGHT_LEASE_SECONDS", 15.0)
OVERSIGHT_URL = env.str("OVERSIGHT_URL", "").rstrip("/")
OVERSIGHT_SEALS = destinations.from_environment(os.environ)
OVERSIGHT_OIDC = oidc_settings.from_environment(os.environ)
OVERSIGHT_NOTIFY = notifications.from_environment(os.environ)
OVERSIGHT_METRICS_TOKEN = env.str("OVERSIGHT_METRICS_TOKEN", "")
if 0 < len(OVERSIGHT_METRICS_TOKEN) < 32:
    raise addresses.bad("OVERSIGHT_METRICS_TOKEN", "needs at least 32 characters")
if OVERSIGHT_TRACES_URL := env.str("OVERSIGHT_TRACES_URL", ""):
    addresses.url("OVERSIGHT_TRACES_URL", OVERSIGHT_TRACES_URL)
OVERSIGHT_LOG_FORMAT = env.str("OVERSIGHT_LOG_FORMAT", "") or "text"
if OVERSIGHT_LOG_FORMAT not in ("text", "json"):
    raise addresses.bad("OVERSIGHT_LOG_FORMAT", "must be text or json")
try:
    OVERSIGHT_PROXIES = [
        str(ip_network(each.strip())) for each in env.list("OVERSIGHT_PROXIES", default=[])
    ]
except ValueError:
    raise addresses.bad("OVERSIGHT_PROXIES", "must list IP addresses or networks") from None
SHOP = "oversight.shop.flows" in OVERSIGHT_FLOWS

OVERSIGHT_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
_session_key = OVERSIGHT_HOME / "keys" / "session.key"
if not _session_key.exists():
    write_private(_session_key, get_random_secret_key().encode(), replace=False)
SECRET_KEY = _session_key.read_text()

if env.str("DATABASE_URL", ""):
    _database = env.db("DATABASE_URL")
    if _database.get("ENGINE") != "django.db.backends.postgresql":
        raise ImproperlyConfigured("DATABASE_URL must be a postgres:// URL. Unset it for SQLite.")
    _options = _database.get("OPTIONS", {})
    _database["OPTIONS"] = {
        **_options,
        # A prepared statement is planned once. A plan made for a small table must not scan it.
        "options": "-c plan_cache_mode=force_generic_plan -c enable_seqscan=off -c jit=off "
        + _options.get("options", ""),
        "pool": {"min_size": 1, "max_size": env.int("OVERSIGHT_POOL_SIZE", 10), "timeout": 10},
        "prepare_threshold": 5,
    }
    OVERSIGHT_THREADS = env.int("OVERSIGHT_THREADS", 200)
else:
    if sqlite3.sqlite_version_info < (3, 35):
        raise ImproperlyConfigured("This Python's SQLite is older than 3.35. Set DATABASE_URL.")
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": OVERSIGHT_HOME / "oversight.sqlite3",
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            # A commit must be on disk before its tool runs, and erased text must leave the file.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "PRAGMA fullfsync=ON; PRAGMA secure_delete=ON",
        },
    }
    # Each thread holds SQLite's files open, and macOS allows a process 256 by default.
    OVERSIGHT_THREADS = env.int("OVERSIGHT_THREADS", 32)
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

if _redis := env.str("REDIS_URL", ""):
    CELERY_BROKER_URL = _redis
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {
        "visibility_timeout": env.int("OVERSIGHT_VISIBILITY_SECONDS", 3600),
        "socket_connect_timeout": 5,
    }
else:
    _wake_ups = OVERSIGHT_HOME / "wake-ups"
    _wake_ups.mkdir(exist_ok=True)
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "oversight.site.transport:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": os.fspath(_wake_ups),
        "data_folder_out": os.fspath(_wake_ups),
        "control_folder": os.fspath(OVERSIGHT_HOME / "wake-up-routes"),
        "polling_interval": 0.02,
    }

INSTALLED_APPS = [
    "oversight",
    "approvals",
    "audit",
    "oversight.monitoring",
    "oversight.register",
    *(["oversight.shop"] if SHOP else []),
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "oversight.site.middleware.Speaking",
    "oversight.site.middleware.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "oversight.site.middleware.Refusals",
]
ROOT_URLCONF = "oversight.site.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATE_ROOT],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.i18n",
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "oversight.site.context.frame",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

POLICY_IN_WORDS = "approvals.policy.sentences.layer_sentences"  # For the report.
ATTENTION_COUNTS = "approvals.attention.counting.for_report"
ATTENTION_SECTION = "approvals.attention.section.build"
REGISTER_SECTION = "oversight.register.wording.for_report"
REGISTER_LOSSES = "oversight.register.standing.losses"
MONITORING_COUNTS = "oversight.monitoring.section.count"
MONITORING_TABLES = "oversight.monitoring.section.build"

AUTH_USER_MODEL = "approvals.User"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "/"
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 12},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
ACCOUNT_USER_MODEL_EMAIL_FIELD = None  # A mail address never identifies anyone.
ACCOUNT_RATE_LIMITS = False  # They count per process. `approvals.accounts.throttle` counts for all.
MFA_ADAPTER = "approvals.accounts.adapter.Adapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_TOTP_ISSUER = "Oversight"
MFA_TOTP_TOLERANCE = 1
SESSION_COOKIE_AGE = 12 * 3600
ALLOWED_HOSTS = ["127.0.0.1", "localhost", *filter(None, [urlsplit(OVERSIGHT_URL).hostname])]
CSRF_TRUSTED_ORIGINS = [OVERSIGHT_URL] if OVERSIGHT_URL else []
CSRF_FAILURE_VIEW = "oversight.site.views.csrf_failure"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = OVERSIGHT_URL.startswith("https:")
# Only a trusted proxy can say that a request was encrypted. Without one, a redirect would loop.
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE and bool(OVERSIGHT_PROXIES)
SECURE_REDIRECT_EXEMPT = [r"^healthz(/work)?$", r"^metrics$"]
SECURE_HSTS_SECONDS = 365 * 86400 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
# Entering a domain in browsers' preload lists is hard to undo, and its owner's choice.
SILENCED_SYSTEM_CHECKS = ["security.W021"]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}
DATA_UPLOAD_MAX_MEMORY_SIZE = 5 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2500  # A plan of 1,000 steps, each struck or narrowed.

USE_TZ = True
TIME_ZONE = "UTC"
OVERSIGHT_TIME_ZONE = env.str("OVERSIGHT_TIME_ZONE", "") or TIME_ZONE
try:
    ZoneInfo(OVERSIGHT_TIME_ZONE)
except (KeyError, ValueError, OSError):
    raise ImproperlyConfigured("OVERSIGHT_TIME_ZONE must name a zone, as Europe/Berlin.") from None
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "Deutsch")]
LOCALE_PATHS = [PACKAGE / "locale"]
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"},
        "json": {"()": "oversight.operating.logs.Json"},
    },
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": OVERSIGHT_LOG_FORMAT},
        "nowhere": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django.request": {"level": "ERROR"},
        "_granian": {"handlers": ["stderr"], "propagate": False},  # In place of its own handler.
        # Their warnings can quote a chat's URL, which is its secret.
        "apprise": {"handlers": ["nowhere"], "propagate": False},
        "urllib3": {"handlers": ["nowhere"], "propagate": False},
    },
}
