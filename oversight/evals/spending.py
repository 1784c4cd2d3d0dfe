"""The spending cap. Each request first sets aside the most that it can cost."""

import threading
import time
from collections.abc import Callable

from audit.errors import Invalid, Refused
from audit.values import canonical, plain
from oversight.evals.grading import Failure
from oversight.files import File, files_in, opening
from oversight.providers import model_named, prompts
from oversight.providers.base import ProviderError, Question, Reply
from oversight.providers.prices import price_of

FRAMING_TOKENS = 2000  # What a provider's own prompt adds to ours.
PICTURE_TOKENS = 5000  # For a photo or a page, which providers scale down.
LONGEST_PAUSE = 60.0


class Cap:
    """In millionths of a dollar, shared by all the trials of an eval."""

    def __init__(self, model: str, most: int) -> None:
        self.model, self.most = model_named(model), most
        if (price := price_of(self.model.name)) is None:
            raise Invalid(
                f"The price of {model} is not known, so no cap can hold. "
                "Give it in OVERSIGHT_PRICES, as 0 for a model that is free."
            )
        self._price = price
        self.spent = self._set_aside = 0
        self.reached = False
        self._changed = threading.Condition()
        self._files: dict[str, int] = {}  # Their tokens, since opening a PDF takes a process.

    def ask(self, question: Question) -> Reply | None:
        """None once the cap is reached."""
        worst = self._worst(question)
        with self._changed:
            self._changed.wait_for(lambda: self._fits(worst) or not self._set_aside)
            self.reached = self.reached or not self._fits(worst)
            if self.reached:
                return None
            self._set_aside += worst
        cost = 0
        try:
            reply = self.model.answer(question)
            cost = worst if reply.cost is None else reply.cost
            return reply
        finally:
            with self._changed:
                self._set_aside -= worst
                self.spent += cost
                self._changed.notify_all()

    def _fits(self, cost: int) -> bool:
        return self.spent + self._set_aside + cost <= self.most

    def _worst(self, question: Question) -> int:
        # A token is at least a byte, and writing one to the cache costs at most double.
        sent = len(canonical(plain(question, room=200))) + FRAMING_TOKENS
        results = (outcome.content for turn in question.turns for outcome in turn.outcomes)
        for file in (file for value in (question.data, *results) for file in files_in(value)):
            if file.file_digest not in self._files:
                self._files[file.file_digest] = _tokens_in(file)
            sent += self._files[file.file_digest]
        return self._price.cost({"input": 2 * sent, "output": question.max_tokens})


def _tokens_in(file: File) -> int:
    if file.media_type in prompts.IMAGES:
        return PICTURE_TOKENS
    if file.media_type != prompts.PDF:
        return sum(len(str(part).encode()) for part in prompts.attached(file.model_dump()))
    try:
        return opening.pages_in(file.read()) * PICTURE_TOKENS + len(file.text().encode())
    except Refused:  # A damaged file is a fair case, and must not end the eval.
        return PICTURE_TOKENS + file.size


class Capped:
    """The named model, for one trial."""

    def __init__(self, cap: Cap, gaps: list[Failure], erased: Callable[[], bool]) -> None:
        self.provider, self.name = cap.model.provider, cap.model.name
        self._cap, self._gaps, self._erased = cap, gaps, erased
        self.cut_short = False

    def answer(self, question: Question) -> Reply:
        if self._erased():
            self._gaps.append(Failure("erased"))
        if self._gaps:
            raise ProviderError("The trial has failed already, so nothing more is spent on it.")
        try:
            reply = self._cap.ask(question)
        except ProviderError as error:
            if error.transient:  # A trial skips the engine's waits, but the provider is real.
                time.sleep(min(error.retry_after or 1, LONGEST_PAUSE))
            raise
        if reply is None:
            self.cut_short = True
            raise ProviderError("The spending cap is reached.")
        return reply
