# SPDX-License-Identifier: GPL-2.0
"""A keeper of the test's own."""
import os
import subprocess
import time
from collections.abc import Sequence
from typing import Any
from unittest import mock

import tap


def start_keeper(test: tap.TestCase, *options: str, prefix: Sequence[Any] = (),
                 **popen: Any) -> "subprocess.Popen[bytes]":
    """Run "pinbuf keep" until the test ends, and point PINBUF_KEEPER at it."""
    test.enterContext(mock.patch.dict(os.environ, PINBUF_KEEPER=str(test.dir / "keeper")))
    keeper = test.enterContext(subprocess.Popen([*prefix, tap.PINBUF, "keep", *options], **popen))
    test.addCleanup(keeper.kill)
    while tap.run(tap.PINBUF, "kept", status=None).returncode:
        test.assertIsNone(keeper.poll(), "the keeper has ended")
        time.sleep(0.01)
    return keeper
