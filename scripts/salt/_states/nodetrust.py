"""
Keep a minion's identity sound with ``nodetrust repair``, and a master's or CA's keys with ``nodetrust pki``.

.. code-block:: yaml

    machine identity:
      nodetrust.repaired:
        - restart: True
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from salt.exceptions import CommandExecutionError, SaltInvocationError

# Salt's loader provides these.
__salt__: Mapping[str, Callable[..., Any]]
__opts__: Mapping[str, object]

Report = dict[str, Any]


class Outcome(TypedDict):
    """What Salt expects of a state. A result of None means that a test run found something to change."""

    name: str
    result: bool | None
    changes: dict[str, object]
    comment: str


def repaired(name: str, **flags: object) -> Outcome:
    """
    Cure every fault whose remedy the evidence proves. The state fails if an error remains, or if a check could not
    run. With ``test=True`` it shows the first round of changes, and makes none.

    name
        Only a label.

    The other arguments are those of the ``nodetrust.repair`` function, such as ``live``, ``only`` and ``restart``.
    """
    return _apply("repair", name, flags)


def accepted(name: str, **flags: object) -> Outcome:
    """
    On a master or CA, let in the hosts that are vouched for. The state fails on a mismatch, but not for a host that is
    not yet here. ``name`` is only a label, and the other arguments are those of ``nodetrust.accept``.
    """
    return _apply("accept", name, flags)


def pruned(name: str, **flags: object) -> Outcome:
    """
    On a master or CA, clear out the dead. ``name`` is only a label, and the other arguments are those of
    ``nodetrust.prune``.
    """
    return _apply("prune", name, flags)


def renewed(name: str, **flags: object) -> Outcome:
    """
    On a CA, sign certificates again, as a rule with ``expiring: True``. ``name`` is only a label, and the other
    arguments are those of ``nodetrust.renew``.
    """
    return _apply("renew", name, flags)


def _apply(function: str, name: str, flags: dict[str, object]) -> Outcome:
    planning = any([__opts__["test"], flags.pop("test", False), flags.pop("check", False)])
    try:
        report: Report = __salt__[f"nodetrust.{function}"](test=planning, **flags)
    except (CommandExecutionError, SaltInvocationError) as error:
        # A test run does not install the program, so the real run may yet succeed.
        undecided = planning and isinstance(error, CommandExecutionError)
        return Outcome(name=name, result=None if undecided else False, changes={}, comment=str(error))

    changes = _changes(report)
    result = None if planning and changes and "error" not in report else report["ok"]
    return Outcome(name=name, result=result, changes=changes, comment=_comment(report))


def _changes(report: Report) -> dict[str, object]:
    result = report["result"]
    return {key: result[key] for key in ("run", "changes", "restarted") if result.get(key)}


def _comment(report: Report) -> str:
    result = report["result"]
    lines = [report.get("error", {}).get("message"), result.get("verdict")]
    lines += [f"{service['name']}: {service['state']}" for service in result.get("services", [])]
    lines += [f"{host['id']}: {host['status']}" for host in result.get("hosts", [])]
    for finding in report["findings"]:
        if not finding["caused_by"]:
            lines.append(f"{finding['severity']} {finding['id']}: {finding['message']}")
            lines.append(finding["fix"] and f"  next: {finding['fix']}")
    return "\n".join(line for line in lines if line)
