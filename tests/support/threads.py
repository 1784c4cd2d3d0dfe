from django.db import connection


def apart(function):
    """For a thread of the test's own, which must give its connection back."""

    def in_thread(*arguments):
        try:
            return function(*arguments)
        finally:
            connection.close()

    return in_thread
