"""Prints what the Salt of this interpreter does with the key files of the fixtures.

Usage: key_answers.py FIXTURES SCRATCH. Both sides of a sign-in run in this process, and no socket is opened.
"""

import asyncio
import inspect
import json
import logging
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import AsyncMock, MagicMock

import salt.cache
import salt.channel.server
import salt.config
import salt.crypt
import salt.daemons.masterapi
import salt.key
import salt.master
import salt.utils.crypt

FIXTURES, SCRATCH = map(Path, sys.argv[1:])
STORE = SCRATCH / "master"


def master_settings() -> dict[str, Any]:
    for state in ("minions", "minions_pre", "minions_rejected", "minions_denied"):
        (STORE / state).mkdir(parents=True)
    defaults = dict(salt.config.DEFAULT_MASTER_OPTS, root_dir=str(SCRATCH), id="hub", pki_dir=str(STORE))
    return dict(salt.config.master_config(str(SCRATCH / "none"), defaults=defaults), __role="master")


def master_channel(opts: dict[str, Any]) -> Any:
    secret = SimpleNamespace(value=salt.crypt.Crypticle.generate_key_string().encode())
    salt.master.SMaster.secrets["aes"] = {"secret": secret}
    channel = object.__new__(salt.channel.server.ReqServerChannel)
    channel.opts, channel.cache_cli, channel.sessions = opts, False, {}
    channel.event, channel.ckminions = MagicMock(fire_event_async=AsyncMock()), MagicMock()
    channel.master_key = salt.crypt.MasterKeys(opts)
    channel.auto_key = salt.daemons.masterapi.AutoKey(opts)
    if "keys.cache_driver" in opts:
        channel.cache = salt.cache.Cache(opts, driver=opts["keys.cache_driver"])
    Path(opts["cachedir"], "sessions").mkdir(parents=True, exist_ok=True)
    return channel


def minion_request(minion_id: str, public: Path) -> dict[str, Any]:
    auth = object.__new__(salt.crypt.AsyncAuth)
    auth.opts = dict(salt.config.DEFAULT_MINION_OPTS, id=minion_id, pki_dir=str(SCRATCH / "minion"))
    auth.pub_path, auth.mpub, auth.token = str(public), "minion_master.pub", b"token"
    return dict(auth.minion_sign_in_payload())


def sign_in(channel: Any, minion_id: str, state: str, pair: dict[str, str], untouched: bool) -> str:
    """An untouched key is sent as minions up to 3006.6 send it."""
    shutil.copy(FIXTURES / pair["stored"], STORE / state / minion_id)
    presented = FIXTURES / pair["presented"]
    try:
        request = minion_request(minion_id, presented)
    except UnicodeDecodeError:
        return "minion-error"
    if untouched:
        request["pub"] = presented.read_bytes().decode()
    try:
        reply = channel._auth(request)
        if inspect.isawaitable(reply):
            reply = LOOP.run_until_complete(reply)
    except Exception:  # noqa: BLE001 (whatever the handler raises, the minion gets no answer)
        return "master-error"
    if "aes" in reply:
        return "accepted"
    if (STORE / "minions_denied" / minion_id).exists():
        return "denied"
    return "pending" if reply["load"]["ret"] is True else "unloadable"


def loads_as_rsa(path: Path, private: bool) -> bool:
    try:
        key = salt.crypt.get_rsa_key(str(path), None) if private else salt.crypt.get_rsa_pub_key(str(path))
    except Exception:  # noqa: BLE001 (each library has its own errors)
        return False
    if private and hasattr(key, "has_private") and not key.has_private():
        return False  # pycryptodome loads a public key in its place, and fails when it is used
    return "rsa" in type(key).__name__.lower()


def describe(keys: Any, name: str) -> dict[str, Any]:
    path = FIXTURES / name
    shutil.copy(path, STORE / "minions" / "shown")
    try:
        shown = keys.finger("shown", "sha256")["minions"]["shown"]
    except (UnicodeDecodeError, TypeError, KeyError):
        shown = ""
    return {
        "finger": salt.utils.crypt.pem_finger(str(path), sum_type="sha256"),
        "shown": shown,
        "public": loads_as_rsa(path, private=False),
        "private": loads_as_rsa(path, private=True),
    }


def main() -> None:
    logging.disable()
    recorded = json.loads((FIXTURES / "expected.json").read_text())
    opts = master_settings()
    channel, keys = master_channel(opts), salt.key.Key(opts)
    files = {name: describe(keys, name) for name in recorded["files"]}
    pairs = [(pair["stored"], pair["presented"]) for pair in recorded["pairs"]]
    pairs += [(name, name) for name in recorded["files"]]
    sign_ins: list[dict[str, Any]] = []
    for stored, presented in dict.fromkeys(pairs):
        for state, untouched in (("minions", False), ("minions", True), ("minions_pre", False), ("minions_pre", True)):
            pair = {"stored": stored, "presented": presented}
            outcome = sign_in(channel, f"m{len(sign_ins)}", state, pair, untouched)
            sign_ins.append({**pair, "pending": state == "minions_pre", "untouched": untouched, "outcome": outcome})
    json.dump({"files": files, "signIns": sign_ins}, sys.stdout)


LOOP = asyncio.new_event_loop()
main()
