"""
Find and repair broken machine identity with the nodetrust program.

The program is looked for in its usual places and then on PATH. ``nodetrust:binary``, in the minion's settings or
its pillar, names another place.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from typing import Any

from salt.exceptions import CommandExecutionError, SaltInvocationError

# Salt's loader provides these.
__salt__: Mapping[str, Callable[..., Any]]
__context__: dict[str, object]

Report = dict[str, Any]

# Flags that choose the output are left out: the report must come back, and --out would let a caller who may only
# run doctor write any file.
_COMMON_FLAGS = [
    "offline", "live", "sign_in", "timeout", "peer", "only", "skip", "salt_version", "expires_in", "root", "os",
    "fail_on",
]
_SERVER_FLAGS = ["config_dir", "cadir", "root", "os", "fail_on", "check"]
_FLAGS = {
    "doctor": [*_COMMON_FLAGS, "list", "at"],
    "repair": [*_COMMON_FLAGS, "fingerprint", "restart", "wait", "check"],
    "accept": [*_SERVER_FLAGS, "from", "id", "fingerprint", "peer", "tool", "pki_dir", "timeout"],
    "prune": [*_SERVER_FLAGS, "unseen_for", "tool", "pki_dir", "timeout", "force"],
    "renew": [
        *_SERVER_FLAGS, "server", "certname", "expiring", "expires_in", "dns_alt_names", "valid_for", "crl", "ca",
    ],
}

# The sizes in bytes of the digests that Salt's hash_type can name, from MD5 to SHA-512.
_DIGEST_SIZES = (16, 20, 28, 32, 48, 64)


def doctor(**flags: object) -> Report:
    """
    Run every read-only check that fits the minion, and return the report, whether or not it finds a fault.

    Each keyword is a flag of ``nodetrust doctor``, with ``_`` for ``-``. A list repeats its flag.

    CLI Example:

    .. code-block:: bash

        salt '*' nodetrust.doctor --out=json | nodetrust fleet -
        salt web1 nodetrust.doctor live=True only='[pki, identity]'
    """
    report, _ = _run("doctor", flags)
    return report


def repair(test: bool = False, **flags: object) -> Report:
    """
    Cure every fault whose remedy the evidence proves, and return the report. The job fails if an error remains.

    Each keyword is a flag of ``nodetrust repair``, with ``_`` for ``-``. A list repeats its flag.
    ``test=True`` is the same as ``check=True``: it returns the plan, and changes nothing.

    CLI Example:

    .. code-block:: bash

        salt '*' nodetrust.repair test=True
        salt web1 nodetrust.repair restart=True
    """
    return _change("repair", test, flags)


def accept(test: bool = False, **flags: object) -> Report:
    """
    On a Salt master or Puppet CA, let in the waiting keys or requests that have the given ids and fingerprints.
    The job fails on a mismatch. Each keyword is a flag of ``nodetrust pki accept``.

    CLI Example:

    .. code-block:: bash

        salt hub nodetrust.accept from=/srv/new-hosts.csv
    """
    return _change("pki accept", test, flags)


def prune(test: bool = False, **flags: object) -> Report:
    """
    On a Salt master or Puppet CA, move the keys of dead minions, or expired certificates, to backups.
    Each keyword is a flag of ``nodetrust pki prune``.

    CLI Example:

    .. code-block:: bash

        salt hub nodetrust.prune unseen_for=180d test=True
    """
    return _change("pki prune", test, flags)


def renew(test: bool = False, **flags: object) -> Report:
    """
    On a Puppet CA, sign certificates or CRLs again. Each keyword is a flag of ``nodetrust pki renew``.

    CLI Example:

    .. code-block:: bash

        salt ca nodetrust.renew expiring=True expires_in=60d
    """
    return _change("pki renew", test, flags)


def _change(command: str, test: bool, flags: dict[str, object]) -> Report:
    if test:
        flags["check"] = True
    report, __context__["retcode"] = _run(command, flags)
    return report


def _run(command: str, flags: Mapping[str, object]) -> tuple[Report, int]:
    words = command.split()
    arguments = _arguments(words[-1], flags)
    binary = _binary()
    try:
        process = subprocess.run(
            [binary, *words, "--json", *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise CommandExecutionError(f"{binary} could not be started: {error}") from error
    try:
        report = json.loads(process.stdout)
    except ValueError:
        report = None
    if not isinstance(report, dict) or "ok" not in report:
        complaint = process.stderr.decode(errors="replace").strip()
        raise CommandExecutionError(f"{binary} exited with {process.returncode} and printed no report. {complaint}")
    return report, process.returncode


def _binary() -> str:
    configured = __salt__["config.get"]("nodetrust:binary")
    if configured:
        return str(configured)
    if os.name == "nt":
        places = [os.path.join(os.environ.get("ProgramW6432", r"C:\Program Files"), "nodetrust", "nodetrust.exe")]
    else:
        # The formula installs the first, which must win over an older package.
        places = ["/usr/local/bin/nodetrust", "/usr/bin/nodetrust"]
    for place in [*places, "nodetrust"]:
        found = shutil.which(place)
        # On Windows, which() also looks in the current directory, where anyone may have left a program.
        if found and os.path.isabs(found):
            return found
    raise CommandExecutionError(
        f"nodetrust is not installed: it is not at {' or '.join(places)}, and not on PATH. "
        "Apply the nodetrust formula, or set nodetrust:binary to the program's path."
    )


def _arguments(command: str, flags: Mapping[str, object]) -> list[str]:
    arguments = []
    for name, given in flags.items():
        # Salt adds facts about the job, such as __pub_jid.
        if name.startswith("__"):
            continue
        if name not in _FLAGS[command]:
            known = ", ".join(sorted(_FLAGS[command]))
            raise SaltInvocationError(f"nodetrust.{command} has no argument {name}. It takes {known}.")
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if value is True:
                arguments.append(flag)
            elif value is not None and value is not False:
                arguments.append(f"{flag}={_as_typed(name, value)}")
    return arguments


def _as_typed(name: str, value: object) -> str:
    """Return the text that the operator typed, which Salt has since read as YAML."""
    if name == "fingerprint" and str(value).isdecimal():
        value = _fingerprint_from_number(int(str(value))) or value
    if name in ("timeout", "wait") and isinstance(value, (int, float)):
        return f"{value}s"
    if not isinstance(value, str):
        # The version 3006.30 arrives as 3006.3, which is another release.
        raise SaltInvocationError(
            f"Salt read {name} as {value!r} and not as text. Put it in quotes, which on a command line is "
            f"{name}='\"...\"'."
        )
    return value


def _fingerprint_from_number(number: int) -> str | None:
    """
    YAML reads 12:34:56 as a number in base 60, and so a fingerprint that happens to have no letter. The master
    sends so large a number as its decimal digits. The first pair is from 10 to 99, so only one digest size can fit.
    """
    for size in _DIGEST_SIZES:
        first = number // 60 ** (size - 1)
        if 10 <= first <= 99:
            others = [number // 60**place % 60 for place in reversed(range(size - 1))]
            return ":".join(f"{pair:02}" for pair in [first, *others])
    return None
