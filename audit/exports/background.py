"""An export as a job."""

import secrets

from django.contrib.auth import get_user_model
from django.utils.timezone import get_current_timezone_name
from django.utils.translation import get_language

from audit import jobs, language
from audit.access import Actor, operator
from audit.erasure.lock import exporting
from audit.exports import files
from audit.exports.formats import format_named, write_file
from audit.models import Job
from audit.values import Json


def start(actor: Actor, format: str, parameters: Json) -> Job:
    """`parameters` are kept with the job and logged, so they hold no content and no name."""
    chosen = format_named(format)
    actor.require(*chosen.roles)
    token = secrets.token_hex(16)
    request = {"format": format, "parameters": chosen.settle(parameters), "by": actor.id}
    if chosen.translated:
        request |= {"language": get_language(), "time_zone": get_current_timezone_name()}
    return jobs.start(actor, files.KIND, request | {"token": token}, about=token)


def job(request: Json, progress: jobs.Progress) -> Json:
    format = request["format"]
    path = files.path_of(request["token"], format_named(format).ending)
    speaking = language.speaking(request.get("language", ""), request.get("time_zone", "UTC"))
    with exporting(), speaking:
        files.remove(path.parent)  # What a worker that stopped has left.
        files.folder().mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(mode=0o700)
        events = write_file(path, _actor(request["by"]), format, request["parameters"], progress)
        return {"events": events, "bytes": path.stat().st_size}


def _actor(pseudonym: str) -> Actor:
    """With the roles held now, which may be fewer than when the job was started."""
    if pseudonym == operator.id:
        return operator
    return get_user_model().objects.get(pseudonym=pseudonym).actor
