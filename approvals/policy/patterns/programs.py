"""What is known about common programs: which run others, which only read, which touch files."""

import re
from collections.abc import Sequence
from typing import NamedTuple


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Wrapper(NamedTuple):
    """A program that runs the command after its own options."""

    flags: str = ""  # Letters of the options without a value.
    valued: str = ""
    operands: int = 0
    transparent: bool = False  # It needs no allow rule of its own.


WRAPPERS = {
    "builtin": Wrapper(transparent=True),
    "command": Wrapper("p", transparent=True),
    "env": Wrapper("iv", "u", transparent=True),
    "nice": Wrapper("0123456789", "n", transparent=True),
    "noglob": Wrapper(transparent=True),
    "nohup": Wrapper(transparent=True),
    "stdbuf": Wrapper("", "ioe", transparent=True),
    "time": Wrapper("pv", transparent=True),
    "timeout": Wrapper("v", "ks", 1, transparent=True),
    "xargs": Wrapper("0prtx", "dEILnPs", transparent=True),
    "busybox": Wrapper(),
    "caffeinate": Wrapper("dimsu", "tw"),
    "chroot": Wrapper(operands=1),
    "chrt": Wrapper("bfior", operands=1),
    "doas": Wrapper("n", "u"),
    "exec": Wrapper("cl", "a"),
    "flock": Wrapper("nosux", "wE", 1),
    "ionice": Wrapper("t", "cn"),
    "nocorrect": Wrapper(),
    "setsid": Wrapper("cfw"),
    "strace": Wrapper("cfqtTv", "eos"),
    "sudo": Wrapper("AbEHknS", "gpu"),
    "taskset": Wrapper("ac", operands=1),
    "unbuffer": Wrapper(),
    "watch": Wrapper("bcdegtx", "n"),
}
# These too run a command, somewhere among their arguments. An allow rule for them covers it.
RUNNERS = _names("npx bunx uvx ssh parallel nsenter unshare xvfb-run")
RUNNING = _names(
    "uv poetry pipenv pdm hatch bundle npm pnpm yarn docker kubectl direnv devbox mise"
)
# With one of these words, an argument that has a space in it may be shell text.
JOINING = _names("ssh parallel foreach --call")
SHELLS = _names("sh bash dash zsh ksh ash fish csh tcsh su runuser script")
# In the place of a program, one of these means that the grammar misread the text.
RESERVED = _names("! { } if then elif else fi while until do done for case esac function coproc")
# They evaluate subscripts in their arguments, or change what a later name means.
EVALUATING = _names("[ [[ test printf read declare typeset local export readonly unset")
OPAQUE = _names("let alias hash enable fc mapfile readarray compgen shopt")
SAFE_VARIABLES = _names(
    "CI LANG LC_ALL TZ TERM NO_COLOR FORCE_COLOR NODE_ENV RUST_LOG RUST_BACKTRACE "
    "PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE GOOS GOARCH CGO_ENABLED"
)
FIND_RUNS = _names("-exec -execdir -ok -okdir")
GIT_VALUED = _names("-C -c --git-dir --work-tree --namespace --config-env --attr-source")

_HARMLESS = _names(
    "ls cat echo pwd head tail grep egrep fgrep wc which diff cmp stat du df cd true false : "
    "basename dirname realpath readlink cut tr nl tac whoami uname id sleep seq jq type"
)
# These only read, unless an argument matches.
_UNLESS = {
    "find": r"-(exec|ok|delete|fprint|fls).*",
    "rg": r"--(pre|hostname-bin).*",
    "sort": r"-\w*o.*|--(o|co).*",
    "tree": r"-\w*[oR].*",
    "printf": r"-v.*",
    "test": r"-[vR]",
    "[": r"-[vR]",
}
# These only read if their arguments, taken together, match.
_ONLY = {
    "command": r"-[vV]( \S+)+",
    "date": r"(-u ?)?(\+.*)?",
    "sed": r"-n [\d,$]+p( [^-\s]\S*)*",
    "set": r"[-+][euxv]*(o pipefail)?",
    "uniq": r"(-[cdui]+ ?)?",
}
_GIT_READS = _names("status diff log show blame rev-parse ls-files describe shortlog grep")
_GIT_SHOWS = _names("diff show blame grep")  # They print the files that they are given.
_GIT_LISTS = re.compile(
    r"(branch|remote|tag)( (-a|-r|-v|-vv|--all|--list|--show-current))*|(stash|worktree) list"
)
_GIT_ESCAPES = re.compile(r"--(ou|op|ext|textc).*|-\w*O.*", re.DOTALL)

_SEARCHERS = _names("grep egrep fgrep rg sed awk jq")  # Their first operand is no file.
_READERS = _SEARCHERS | _names(
    "cat head tail less more diff cmp cut nl tac sort uniq wc base64 xxd od strings source . cp mv"
)
FILING = _names("mkdir touch cp mv tee")  # They do nothing that an edit could not.
_WRITERS = FILING | _names("rm rmdir unlink truncate ln chmod chown shred install")


def only_reads(program: str, arguments: Sequence[str]) -> bool:
    if program in _UNLESS:
        return not any(re.fullmatch(_UNLESS[program], each, re.DOTALL) for each in arguments)
    if program in _ONLY:
        whole = " ".join(re.sub(r"\s", "_", each) for each in arguments)
        return bool(re.fullmatch(_ONLY[program], whole))
    if program == "git" and arguments:
        arguments = arguments[arguments[0] == "--no-pager" and len(arguments) > 1 :]
        reads = arguments[0] in _GIT_READS and not any(map(_GIT_ESCAPES.fullmatch, arguments))
        return reads or bool(_GIT_LISTS.fullmatch(" ".join(arguments)))
    return program in _HARMLESS


def runs_an_argument(program: str, arguments: Sequence[str]) -> bool:
    if program == "git":
        return {"submodule", "foreach"} <= {*arguments} or {"bisect", "run"} <= {*arguments}
    return program in RUNNERS or (
        program in RUNNING and bool({"run", "exec", "dlx"} & {*arguments})
    )


def searches_here(program: str, arguments: Sequence[str]) -> bool:
    """Whether it reads the working folder, having been given no other."""
    deep = program.endswith("grep") and any(re.match(r"-\w*[rR]|--(de)?re", a) for a in arguments)
    return (deep or program == "rg") and not files(program, arguments)[0]


def files(program: str, arguments: Sequence[str]) -> tuple[list[int], list[int]]:
    """The places of the arguments that it reads, and of those that it writes."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    operands = [n for n, each in enumerate(arguments) if n > end or not each.startswith("-")]
    options = [each for each in arguments[:end] if each.startswith("-")]
    if program == "git":
        action = arguments[operands[0]] if operands else ""
        return operands[1 + (action == "grep") :] if action in _GIT_SHOWS else [], []
    if program in _SEARCHERS and not any(re.match(r"-\w*[ef]|--(reg|fil|exp)", o) for o in options):
        operands = operands[1:]
    in_place = program == "sed" and any(re.match(r"-\w*i|--i", each) for each in options)
    read = operands if program in _READERS else []
    if program == "cp" and not any(re.match(r"-\w*t|--t", each) for each in options):
        return read[:-1], operands[-1:]
    return read, operands if in_place or program in _WRITERS else []
