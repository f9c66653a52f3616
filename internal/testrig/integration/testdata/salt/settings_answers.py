"""Prints what the Salt of this interpreter makes of the settings on each disk.

Standard input has rows of a disk's directory and a role. The argument stands in for the host's name.
"""

import functools
import json
import logging
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import salt.config

ASKED = ("id", "pki_dir", "cachedir", "user", "hash_type")


def resolve(root: str, role: str) -> dict[str, Any]:
    defaults = salt.config.DEFAULT_MASTER_OPTS if role == "master" else salt.config.DEFAULT_MINION_OPTS
    load_minion = functools.partial(salt.config.minion_config, ignore_config_errors=False)  # as the daemon does
    load = salt.config.master_config if role == "master" else load_minion
    try:
        opts = load(str(Path(root, "etc/salt", role)), defaults=dict(defaults, root_dir=root, user="root"))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - Whatever it is, the daemon does not start.
        return {"failure": repr(error)}
    return {name: str(opts[name]).removeprefix(root).rstrip("/") for name in ASKED}


def main() -> None:
    logging.disable()
    with patch("salt.utils.network.generate_minion_id", return_value=sys.argv[1]):
        json.dump([resolve(row["root"], row["role"]) for row in json.load(sys.stdin)], sys.stdout)


main()
