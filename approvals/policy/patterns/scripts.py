"""Everything that a shell command would run, read and write, as far as its text tells."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from approvals.policy.patterns import programs
from approvals.policy.patterns.shell import Command, Reader, Word
from approvals.policy.patterns.wildcards import HOLE

MAX_CHARACTERS = 10_000
MAX_NESTING = 8
MAX_PARTS = 200
MAX_FILES = 200
MAX_LEAD = 40  # How many words of a runner such as `docker run` may come before its command.
_FILE_OPTION = re.compile(r"--(file|from-file|to-file|files0-from)=")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_SHELL_TEXT = re.compile(r"-[a-zA-Z]*c\w*")
_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_UNKNOWN = Word.of(HOLE)


class Part(NamedTuple):
    """One command."""

    names: tuple[str, ...]  # The ways in which an allow rule may name it.
    harmless: bool
    writes: tuple[Word, ...] | None = None  # Edit rules for all of these cover it too.


class Script:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.parts: list[Part] = []
        # What a deny or ask rule may name, and the same with holes where something is unknown.
        self.spellings = {self.text}
        self.shapes: set[tuple[str, ...]] = set()
        self.chains: list[str] = []  # Commands on lines of their own, between their operators.
        self.reads: list[Word] = []
        self.writes: list[Word] = []
        self.redirected: list[Word] = []
        self.folders: list[Word] = []  # Where it changes to.
        self.unread: str | None = None  # The first thing that could not be read.
        self.resolved = True  # Whether all its words are known.
        self._inputs: list[str] = []
        self._loops, self._work = False, 0
        if len(text) > MAX_CHARACTERS:
            self._doubt(f"more than {MAX_CHARACTERS:,} characters")
        else:
            self._read(text, 0)
        if self._loops and self.folders:
            self.folders.append(_UNKNOWN)
        if len(self.reads) + len(self.writes) > MAX_FILES:
            self._doubt(f"more than {MAX_FILES} files")
            del self.reads[MAX_FILES:], self.writes[MAX_FILES:]

    @property
    def only_reads(self) -> bool:
        return self.resolved and not self.redirected and all(p.harmless for p in self.parts)

    def _doubt(self, what: str) -> None:
        self.resolved = False
        self.unread = what if self.unread is None else self.unread

    def _has_room(self, depth: int) -> bool:
        self._work += 1
        if depth > MAX_NESTING:
            self._doubt(f"more than {MAX_NESTING} levels of nesting")
        elif self._work > MAX_PARTS:
            self._doubt(f"more than {MAX_PARTS} commands")
        return depth <= MAX_NESTING and self._work <= MAX_PARTS

    def _read(self, text: str, depth: int) -> None:
        if depth and not self._has_room(depth):
            return
        reader = Reader(text, lambda inner: self._read(inner, depth + 1), self._doubt)
        self._inputs += reader.inputs
        self._loops |= reader.loops
        chain = ""
        for command in reader.commands:
            self._redirects(command)
            self._run(command.words, depth)
            chain += f"\n{' '.join(each.text for each in _plainly(command.words))}\n{command.then}"
        self.chains.append(chain)

    def _redirects(self, command: Command) -> None:
        for operator, target in command.redirects:
            duplicate = operator.endswith("&") and re.fullmatch(r"\d+-?|-", target.text)
            if duplicate or operator.startswith("<<") or target.text in _STREAMS:
                continue
            self.spellings.add(f"{' '.join(w.text for w in command.words)}{operator}{target.text}")
            self.resolved &= HOLE not in target.text
            if re.search(r"/dev/(tcp|udp)/", target.text):
                self._doubt(target.raw)
            if operator.startswith("<"):
                self.reads.append(target)
            else:
                self.writes.append(target)
                self.redirected.append(target)

    def _run(self, words: list[Word], depth: int, set_before: Sequence[Word] = ()) -> None:
        if not words or not self._has_room(depth):
            return
        self._spell(words)
        self.resolved &= not any(HOLE in word.text for word in words)
        count = _assignments(words)
        names = [(re.split(r"\+?=", word.text)[0], word) for word in words[:count]]
        unsafe = [*set_before, *(w for name, w in names if name not in programs.SAFE_VARIABLES)]
        if any(name in ("HOME", "CDPATH", "BASH_ENV", "ENV", "PS4") for name, _ in names):
            self._doubt(words[0].raw)
        if count == len(words):
            self.parts.append(Part(_named(words), not unsafe))
            return
        whole, words = [*set_before, *words], words[count:]
        self._spell(words)
        self._spell(plain := _plainly(words))
        if re.search(r"[\0\s]|^\w+\[", words[0].shape):
            self._doubt(words[0].raw)
        program, arguments = plain[0].text, words[1:]
        if not self._inside(program, words, depth + 1, unsafe):
            self._files(program, arguments)
            self.parts.append(_part(whole, words, bool(unsafe)))

    def _spell(self, words: Sequence[Word]) -> None:
        self.spellings |= {" ".join(w.text for w in words), " ".join(w.raw for w in words)}
        shape = " ".join(word.shape for word in words)
        if HOLE in shape:
            # A word that is only an expansion may vanish, and its space with it.
            self.shapes.add(tuple(re.sub(r" \0+(?= |\Z)", HOLE, shape).split(HOLE)))

    def _files(self, program: str, arguments: list[Word]) -> None:
        texts = [each.text for each in arguments]
        read, written = programs.files(program, texts)
        self.reads += [arguments[place] for place in read]
        self.writes += [arguments[place] for place in written]
        self.reads += [Word.of(".")] * programs.searches_here(program, texts)
        self.reads += [Word.of(t[found.end() :]) for t in texts if (found := _FILE_OPTION.match(t))]
        if program in ("cp", "mv") and written:  # The last one may be a folder.
            folder = arguments[written[-1]]
            for source in (arguments[place] for place in read if place != written[-1]):
                name = source.text.rpartition("/")[2]
                bare = source.bare[len(source.bare) - len(name) :]
                self.writes.append(Word(f"{folder.text}/{name}", "", f"{folder.bare}/{bare}"))
        if program in ("cd", "pushd", "popd"):
            known = program != "popd" and len(texts) == 1 and not texts[0].startswith(("-", "+"))
            self.folders.append(arguments[0] if known else _UNKNOWN)

    def _inside(self, program: str, words: list[Word], depth: int, unsafe: list[Word]) -> bool:
        """Follows what the program runs. True if the program itself needs no rule."""
        arguments = words[1:]
        texts = [each.text for each in arguments]
        if program in programs.WRAPPERS and not programs.only_reads(program, texts):
            return self._wrapped(program, words, depth, unsafe)
        if program in programs.RESERVED:
            self._doubt(program)
            self._run(arguments, depth)
        elif program in programs.SHELLS or program in ("source", "."):
            self._shell(program, arguments, depth)
        elif program in ("eval", "trap"):
            texts = [each.shape for each in arguments if each.text != "--"]
            self._read(" ".join(texts if program == "eval" else texts[:1]), depth)
        elif program == "find":
            self._found(arguments, depth)
        elif _is_opaque(program, texts):
            self._doubt(" ".join(word.raw for word in words))
        elif programs.runs_an_argument(program, texts):
            self._runner(program, arguments, depth)
        return False

    def _runner(self, program: str, arguments: list[Word], depth: int) -> None:
        """Where its command begins is not known, so deny and ask rules try every place."""
        known, joins = len(self.parts), program in programs.JOINING
        for place, word in enumerate(arguments[:MAX_LEAD]):
            inner = _plainly(arguments[place:])
            self._spell(inner)
            later = [each.text for each in arguments[place + 1 : place + 4]]
            if inner and inner[0].text in programs.SHELLS and any(map(_SHELL_TEXT.match, later)):
                self._shell(inner[0].text, inner[1:], depth)
                break
            if joins and re.search(r"\s", word.text):
                self._read(word.shape, depth)
            joins |= word.text in programs.JOINING or (program, word.text) == ("npx", "-c")
        del self.parts[known:]  # An allow rule for the runner covers what it runs.

    def _wrapped(self, program: str, words: list[Word], depth: int, unsafe: list[Word]) -> bool:
        wrapper = programs.WRAPPERS[program]
        place, understood = _after_options(wrapper, words)
        own, inner = words[: place + wrapper.operands], words[place + wrapper.operands :]
        if not understood or any(HOLE in word.shape for word in own):
            self._doubt(" ".join(word.raw for word in own))
        if program == "env" and "-S" in (word.text for word in own):
            program = "watch"  # Both take their command as one text.
        if program == "flock" and inner and inner[0].text.startswith("-"):
            program, inner = "watch", inner[1:]
        if program == "watch":
            self._read(" ".join(word.shape for word in inner), depth)
            return False
        if program == "xargs" and inner:
            self._spell(_plainly(inner))
            inner = [*_filled(inner, _placeholder(own)), _UNKNOWN]
        self._run(inner, depth, unsafe)
        return bool(inner) and wrapper.transparent and words[0].text == program

    def _shell(self, program: str, arguments: list[Word], depth: int) -> None:
        texts = [each.shape for each in arguments]
        flag = next((n for n, t in enumerate(texts) if _SHELL_TEXT.fullmatch(t)), None)
        if flag is not None:
            later = texts[flag + 1 :]
            operands = [text for text in later if not text.startswith(("-", "+"))]
            exact = operands[:1] == later[:1] and not re.search("[oO]", texts[flag])
            if not exact or program in ("fish", "csh", "tcsh"):
                self._doubt(program)
            for text in operands[:1] if exact else operands:
                self._read(text, depth)
            return
        operands = [text for text in texts if not re.fullmatch(r"-[euxvn]+", text)]
        from_file = operands and not re.search(r"^[-+]|\0|(^|/)(dev|proc)/", operands[0])
        if not from_file or program in ("su", "runuser", "script"):
            self._doubt(f"the input of {program}")
            inputs, self._inputs = self._inputs, []
            for text in inputs:
                self._read(text, depth)

    def _found(self, arguments: list[Word], depth: int) -> None:
        inner: list[Word] | None = None
        for word in [*arguments, Word.of(";")]:
            if inner is None:
                inner = [] if word.text in programs.FIND_RUNS else None
            elif word.text == ";" or (word.text == "+" and inner and inner[-1].text == "{}"):
                self._run(_filled(inner, "{}"), depth)
                inner = None
            else:
                inner.append(word)


@lru_cache(maxsize=64)  # A call is judged more than once.
def script_of(text: str) -> Script:
    return Script(text)


def _assignments(words: Sequence[Word]) -> int:
    return next((n for n, w in enumerate(words) if not _ASSIGNMENT.match(w.bare)), len(words))


def _plainly(words: Sequence[Word]) -> list[Word]:
    """Without assignments, the program's folder, and the options before git's subcommand."""
    words = words[_assignments(words) :]
    if not words:
        return []
    # Some file systems ignore letter case.
    program, place = words[0].text.rpartition("/")[2].lower().removesuffix(".exe"), 1
    while program == "git" and place < len(words) and words[place].text.startswith("-"):
        place += 1 + (words[place].text in programs.GIT_VALUED)
    return [Word.of(program), *words[place:]]


def _named(words: Sequence[Word]) -> tuple[str, ...]:
    """A space inside a word must not pass for one between words."""
    unquoted = " ".join(word.text.replace(" ", "\x01") for word in words)
    return unquoted, " ".join(word.raw for word in words)


def _part(whole: list[Word], words: list[Word], unsafe: bool) -> Part:
    if unsafe:
        return Part(_named(whole), False)
    program, arguments = words[0].text, words[1:]
    texts = [each.text for each in arguments]
    # A glob may find a file whose name reads as an option.
    options = ["-o", "-v", "-exec", "--pre", "--output"]
    hidden = options * any(each.shape.startswith((HOLE, "-")) for each in _globs(arguments))
    harmless = programs.only_reads(program, texts + hidden)
    if program == "find" and "-delete" in texts:  # Only an exact rule covers it.
        return Part((), False)
    simple = all(re.fullmatch(r"-[afnprRv]+|[^-].*", text) for text in texts)
    written = programs.files(program, texts)[1] if program in programs.FILING and simple else []
    writes = tuple(arguments[place] for place in written) or None
    return Part((*_named(whole), *_named(words)), harmless, writes)


def _globs(words: Sequence[Word]) -> list[Word]:
    return [word for word in words if word.shape != word.text]


def _is_opaque(program: str, arguments: Sequence[str]) -> bool:
    if program == "git":  # Its configuration can name aliases and programs.
        options = arguments[: len(arguments) + 1 - len(_plainly(_words(["git", *arguments])))]
        settings = (each for each in options if "=" in each)
        return not all(re.match(r"(user|color|commit)\.|--git-dir|--work-t", s) for s in settings)
    if program in programs.EVALUATING:
        arithmetic = program == "[[" and {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"} & {*arguments}
        hiding = r"\w\[|^(HOME|CDPATH|BASH_ENV|ENV|PS4)\+?="
        return bool(arithmetic) or any(re.search(hiding, each) for each in arguments)
    return program in programs.OPAQUE


def _words(texts: Sequence[str]) -> list[Word]:
    return [Word.of(text) for text in texts]


def _after_options(wrapper: programs.Wrapper, words: Sequence[Word]) -> tuple[int, bool]:
    place, understood = 1, True
    while place < len(words) and (option := words[place].text).startswith("-"):
        place += 1
        if option == "--":
            break
        if rest := option[1:].lstrip(wrapper.flags):
            understood &= rest[0] in wrapper.valued
            place += len(rest) == 1 and rest in wrapper.valued
    return place, understood


def _placeholder(options: Sequence[Word]) -> str:
    found = re.search(r" -\w*?I ?(\S+)", " ".join(word.text for word in options))
    return found[1] if found else HOLE


def _filled(words: Sequence[Word], placeholder: str) -> list[Word]:
    return [
        Word.of(word.text.replace(placeholder, HOLE)) if placeholder in word.text else word
        for word in words
    ]
