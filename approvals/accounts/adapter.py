"""Keeps the secrets of second factors out of a copy of the database."""

from base64 import urlsafe_b64encode

from allauth.mfa.adapter import DefaultMFAAdapter
from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from audit.errors import Refused


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return _cipher().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        try:
            return _cipher().decrypt(encrypted_text).decode()
        except InvalidToken:
            raise Refused(
                _("The server's key has changed. Ask its operator to reset your second factors.")
            ) from None


def _cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac("second factors", "", algorithm="sha256").digest()))
