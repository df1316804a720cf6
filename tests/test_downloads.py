"""What is asked of the Hugging Face hub."""

import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading

import pytest

from engines.errors import Unusable
from engines.hub import TEACHER, HubDetector
from tests import rig


def test_the_hub_is_not_asked_again_for_a_model_that_is_here():
    try:
        HubDetector(TEACHER)
    except Unusable as error:
        pytest.skip(str(error))
    load = f"from engines.hub import HubDetector; HubDetector({TEACHER!r})"
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        subprocess.run([sys.executable, "-c", load], env=env, check=True, timeout=100)
        callers, _, _ = select.select([hub], [], [], 0)
    assert not callers


def test_a_hub_that_is_out_of_reach_is_asked_once_and_logs_nothing_of_its_own(tmp_path, clip):
    calls = []

    class HangUp(socketserver.BaseRequestHandler):
        def handle(self):
            calls.append(self.request.recv(4))

    with socketserver.TCPServer(("127.0.0.1", 0), HangUp) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02]).start()
        env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_address[1]}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "10",
            "HF_HUB_OFFLINE": "0",
        }
        command = [rig.SVP, "--log-format", "json", "run", clip, "--detector", TEACHER]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        hub.shutdown()
    messages = [json.loads(line)["message"] for line in done.stderr.splitlines()]
    assert calls == [b"HEAD"] and "as a person detector" in messages[-1]


def test_usage_data_is_turned_off_before_any_library_could_send_it():
    switches = "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"
    code = (
        "import os, sys, engines;"
        f"print(*map(os.getenv, {switches}), *{{'openvino', 'huggingface_hub'}} & set(sys.modules))"
    )
    env = os.environ | dict.fromkeys(switches, "0")
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "1 1\n"


def test_a_mistyped_folder_is_refused_in_plain_words(tmp_path):
    with pytest.raises(Unusable, match="name a hub model or a folder"):
        HubDetector(str(tmp_path / "no/such/folder"))
