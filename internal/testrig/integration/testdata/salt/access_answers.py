"""Prints the answers that the Salt of this interpreter gives to targets and jobs.

Standard input has rows as in fixtures/access, and the argument is a directory of trees, which is changed.
A target goes through the salt command and its client before the master sees it.
Only the password check, the group look-up and the sending of the job are replaced.
"""

import asyncio
import functools
import inspect
import json
import logging
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, MagicMock, patch

import salt.auth
import salt.cache
import salt.client
import salt.config
import salt.exceptions
import salt.master
import salt.payload
import salt.runner
import salt.utils.minions
import salt.utils.parsers

TREES = Path(sys.argv[1])
Row = dict[str, Any]


def split_cache(opts: dict[str, Any]) -> None:
    """Stores the tree's minion data again, in the banks of a Salt that has split them."""
    cache, classic = salt.cache.factory(opts), Path(opts["cachedir"], "minions")
    for file in classic.glob("*/data.p"):
        if file.stat().st_size == 0:
            cache.store("grains", file.parent.name, {})
            Path(opts["cachedir"], "grains", file.parent.name + ".p").write_bytes(b"")
            continue
        for bank, data in salt.payload.loads(file.read_bytes()).items():
            cache.store(bank, file.parent.name, data)
    shutil.rmtree(classic, ignore_errors=True)


@functools.cache
def master(tree: str) -> Any:
    defaults = dict(salt.config.DEFAULT_MASTER_OPTS, root_dir=str(TREES / tree), id="hub")
    opts = dict(salt.config.master_config(str(TREES / tree / "etc/salt/master"), defaults=defaults), __role="master")
    if "pillar.cache_driver" in opts:
        split_cache(opts)
    handlers = object.__new__(salt.master.ClearFuncs)
    handlers.opts, handlers.ckminions = opts, salt.utils.minions.CkMinions(opts)
    handlers.loadauth = salt.auth.LoadAuth(opts)
    handlers.loadauth.time_auth = lambda _: True
    handlers.event = MagicMock(fire_event_async=AsyncMock())
    handlers.wheel_ = MagicMock(call_func=lambda *_, **__: {"return": True, "success": True})
    handlers._prep_jid, handlers._prep_pub = MagicMock(return_value="1"), MagicMock(return_value={})
    handlers._send_ssh_pub = MagicMock()
    handlers._send_pub = AsyncMock() if inspect.iscoroutinefunction(handlers._send_pub) else MagicMock()
    return handlers


def as_sent(tree: str, expression: Any, kind: str) -> tuple[Any, str] | None:
    """Returns the target and its type as the master gets them, or None if the client gives up."""
    if isinstance(expression, str):
        options = MagicMock(doc=False, list=kind == "list", preview_target=False, config_dump=False, no_parse="")
        parser = MagicMock(args=[expression, "test.ping"], options=options, config={})
        salt.utils.parsers.SaltCMDOptionParser._mixin_after_parsed(parser)
        expression = parser.config["tgt"]
    elif any(" " in word for word in expression):
        return expression, kind  # No client can send such words, so this is the master's own answer.
    client = object.__new__(salt.client.LocalClient)
    client.opts, client.key, client.salt_user, client.event = master(tree).opts, "", "", None
    try:
        load = client._prep_pub(expression, "test.ping", [], kind, "", "", 5)
    except (salt.exceptions.SaltInvocationError, TypeError):
        return None
    return load["tgt"], load["tgt_type"]


def match(tree: str, expression: Any, kind: str, delimiter: str = ":") -> list[str]:
    sent = as_sent(tree, expression, kind)
    return sorted(set(master(tree).ckminions.check_minions(*sent, delimiter)["minions"])) if sent else []


def request(row: Row) -> Row:
    if row["eauth"]:
        login = {"eauth": row["eauth"], "username": row["user"], "password": "right"}
        sender = {"user": "sender"}
    else:
        login, sender = {}, {"user": row["user"], "key": "root's" if row["user"].startswith("sudo_") else "own"}
    if row["client"] != "local":
        low = {"fun": row["function"], "arg": row["args"], "kwarg": row["kwargs"], **(login or sender)}
        if row["client"] == "wheel":
            return low
        client = MagicMock(functions={row["function"]: lambda *args, **kwargs: None})
        return dict(salt.runner.RunnerClient._reformat_low(client, low))
    arguments = row["args"] + ([{"__kwarg__": True, **row["kwargs"]}] if row["kwargs"] else [])
    job = {"fun": row["function"], "arg": arguments, "tgt": row["target"], "tgt_type": row["target_type"]}
    return {**job, **sender, "kwargs": login, "jid": "", "ret": ""}


def decide(row: Row) -> Row:
    handlers = master(row["tree"])
    handlers.key = {"root": "root's", row["user"]: "own"}
    handlers.loadauth.get_groups = lambda _: row["groups"]
    handle, load = getattr(handlers, row["client"].replace("local", "publish")), request(row)
    if row["client"] == "local":
        sent = as_sent(row["tree"], row["target"], row["target_type"])
        if not sent:
            return {"decision": "deny", "minions": [], "reply": "the client gives up"}
        load["tgt"], load["tgt_type"] = sent
    with patch("salt.runner.RunnerClient", return_value=MagicMock(asynchronous=lambda *_, **__: {})):
        reply = handle(load)
        if inspect.isawaitable(reply):
            reply = LOOP.run_until_complete(reply)
    minions = match(row["tree"], row["target"], row["target_type"]) if row["client"] == "local" else []
    return {"decision": "deny" if "error" in reply else "allow", "minions": minions, "reply": str(reply)}


def main() -> None:
    logging.disable()
    rows = json.load(sys.stdin)
    targets = [match(row["tree"], row["expression"], row["type"], row.get("delimiter", ":")) for row in rows["targets"]]
    json.dump({"targets": targets, "decisions": [decide(row) for row in rows["decisions"]]}, sys.stdout)


LOOP = asyncio.new_event_loop()
main()
